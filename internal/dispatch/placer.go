package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy/admit"
	"github.com/sluice-gateway/sluice/router"
)

// placer chooses the replica for one request. If none can take the request now,
// it reserves those that the request waits for.
type placer struct {
	pick    PickFunc
	mirrors *mirrors
	outbox  *outbox

	// round counts the passes through the queues. A reservation lasts for one.
	round   uint64
	choices choices // scratch space for place
}

func (p *placer) newRound() { p.round++ }

// place assigns the request to the best replica that has capacity for it. If there
// is none, or a better one is worth waiting for, it returns the zero Assignment.
func (p *placer) place(r *Request, now time.Time) Assignment {
	c, tokens := &p.choices, r.Prompt.Tokens()
	elsewhere := c.gather(r, tokens, now)
	if r.pool().gated && !c.empty() {
		c.leaveHeadroom(r, now)
		p.mirrors.yield(r, c, now)
	}
	if c.empty() {
		r.shortOf = admit.NoSlot
		p.reserveAll(r, admit.Shortage{Reason: admit.NoSlot}, now)
		return Assignment{}
	}
	chosen := p.best(r, tokens, now)
	if short := p.shortage(r, chosen, tokens, now); short.Reason != "" {
		r.shortOf = short.Reason
		wanted := chosen
		if chosen = p.secondChoice(r, wanted, short, tokens, now); chosen.Endpoint == nil {
			return Assignment{}
		}
		if chosen != wanted {
			elsewhere = max(elsewhere, wanted.cached)
		}
	}
	a := assign(r, chosen, tokens, p.outbox, now)
	a.CachedElsewhere, a.Route = max(elsewhere, c.mostCachedBesides(chosen.Endpoint)), c.route(r, chosen.cached)
	return a
}

// secondChoice chooses for a request whose best replica has a shortage. The request can go to
// another replica, or go to that one regardless, or wait. For a wait it returns the zero choice.
func (p *placer) secondChoice(r *Request, wanted choice, short admit.Shortage, tokens int, now time.Time) choice {
	slack := r.slack() // as it is on the wanted replica; checking the others changes it
	p.choices.keep(func(c choice) bool {
		return !p.reserved(c.Replica, r) && c.shortage(r, r.demand, tokens, c.cached, now).Reason == ""
	})
	if p.choices.empty() {
		p.reserveAll(r, short, now)
		return choice{}
	}
	other := p.best(r, tokens, now)
	saved := wanted.cached - other.cached
	saving := seconds(float64(saved) / other.Replica.load.Forecast(now, 0, 0).PrefillRate)
	if admit.WaitsForCache(r.waited(now)+short.For, saving, slack) {
		p.reserve(wanted.Replica, r, short, now)
		return choice{}
	}
	// A shortage is never overridden at a higher class's expense, nor in lasting overload, when every request would do it.
	if short.Overridable(saved, tokens-wanted.cached) && !r.Class.Background && !r.yields(now) && !r.demand.Shedding(now) {
		return wanted
	}
	return other
}

func (p *placer) best(r *Request, tokens int, now time.Time) choice {
	return p.choices.at(p.pick(now, p.choices.candidates, tokens, r.Prompt.Opening()))
}

// shortage is the endpoint's shortage, except that a replica has no slot while it is reserved for another request.
func (p *placer) shortage(r *Request, c choice, tokens int, now time.Time) admit.Shortage {
	short := c.shortage(r, r.demand, tokens, c.cached, now)
	if p.reserved(c.Replica, r) {
		short.Reason = cmp.Or(short.Reason, admit.NoSlot)
	}
	return short
}

func (p *placer) reserve(replica *Replica, r *Request, short admit.Shortage, now time.Time) {
	replica.reservation.Reserve(p.round, admit.Contender{Uncached: r.uncached, Priority: r.Class.Priority, Overdue: r.overdue(now)}, short)
}

// reserveAll reserves every replica that the request could use.
func (p *placer) reserveAll(r *Request, short admit.Shortage, now time.Time) {
	for _, e := range r.pool().endpoints {
		if r.accepts(e) {
			p.reserve(e.Replica, r, short, now)
		}
	}
}

// reserved reports whether a replica is being kept from the request.
func (p *placer) reserved(replica *Replica, r *Request) bool {
	return replica.reservation.Excludes(p.round, r.uncached, r.Class.Priority)
}

// openTo reports whether any replica for the request's class is not being kept from it.
func (p *placer) openTo(r *Request, now time.Time) bool {
	return slices.ContainsFunc(r.pool().endpoints, func(e *Endpoint) bool {
		return !p.reserved(e.Replica, r) && e.usable(now) && e.TakesClass(r.Class.Name)
	})
}

// openToAny reports whether any of a pool's replicas could still take some request in this round.
func (p *placer) openToAny(of *pool, now time.Time) bool {
	return slices.ContainsFunc(of.endpoints, func(e *Endpoint) bool {
		return !e.Replica.reservation.ExcludesAll(p.round) && e.usable(now)
	})
}

// isOutsized reports whether a request has queued only because it is large, or is behind
// one that is. Such a wait is no sign of overload.
func (p *placer) isOutsized(r *Request, now time.Time) bool {
	tokens := r.Prompt.Tokens()
	return slices.ContainsFunc(r.pool().endpoints, func(e *Endpoint) bool {
		return r.accepts(e) && p.reserved(e.Replica, r) && e.Replica.reservation.UntilIdle() &&
			e.shortage(r, r.demand, tokens, tokens-r.uncached, now).UntilIdle
	})
}

// choice is an endpoint that a request could go to, and how much of the prompt it should hold.
type choice struct {
	*Endpoint
	cached int
}

// choices are the endpoints that are still in the running for one request.
type choices struct {
	endpoints  []*Endpoint
	candidates []router.Candidate // the same, in the router's form

	// These are the least and the most of the prompt held by any replica that takes the request's class.
	leastCached, mostCached int
}

func (c *choices) empty() bool { return len(c.endpoints) == 0 }

func (c *choices) at(i int) choice { return choice{c.endpoints[i], c.candidates[i].Cached} }

// gather lists the endpoints that could take the request now. It returns the most
// of the prompt that any of the other endpoints holds.
func (c *choices) gather(r *Request, tokens int, now time.Time) (elsewhere int) {
	*c = choices{endpoints: c.endpoints[:0], candidates: c.candidates[:0], leastCached: math.MaxInt}
	// A context that is plainly too short is passed over if there is a longer one. A prompt is never refused on an estimate.
	tooShort := func(e *Endpoint) bool {
		length := e.ContextLength()
		return length != 0 && length < tokens*2/3
	}
	all := r.pool().endpoints
	anyLong := slices.ContainsFunc(all, func(e *Endpoint) bool { return !tooShort(e) && e.usable(now) && r.accepts(e) })
	for _, e := range all {
		load, cached := e.Replica.load, e.Replica.index.Match(r.Prompt.Blocks)
		if e.TakesClass(r.Class.Name) {
			c.leastCached, c.mostCached = min(c.leastCached, cached), max(c.mostCached, cached)
		}
		switch {
		case load.HasCapacity(now) && r.accepts(e) && (!anyLong || !tooShort(e)):
			c.endpoints, c.candidates = append(c.endpoints, e), append(c.candidates, router.Candidate{Replica: load, Cached: cached})
		case load.Up():
			elsewhere = max(elsewhere, cached)
		default:
			elsewhere = tokens // before it went down, it may have held the whole prompt
		}
	}
	return elsewhere
}

// keep drops the choices that fail a test.
func (c *choices) keep(test func(choice) bool) {
	kept := 0
	for i := range c.endpoints {
		if test(c.at(i)) {
			c.endpoints[kept], c.candidates[kept] = c.endpoints[i], c.candidates[i]
			kept++
		}
	}
	c.endpoints, c.candidates = c.endpoints[:kept], c.candidates[:kept]
}

// leaveHeadroom drops the choices whose slots a higher class needs. Slots that it
// does not need now are lent, and come back as requests end.
func (c *choices) leaveHeadroom(r *Request, now time.Time) {
	p, kept := r.pool(), 0
	for _, higher := range p.demands.Above(r.Class.Priority) {
		if !higher.Active(now) {
			continue
		}
		slots, free := p.slots(higher.Class.Name, now)
		if slots == 0 {
			continue
		}
		kept += higher.SlotsToKeep(now, slots, p.demands.Turnover())
		if free <= kept {
			// An idle replica takes anything, and so does one that the higher class can't use.
			c.keep(func(c choice) bool { return c.Replica.load.InFlight() == 0 || !c.TakesClass(higher.Class.Name) })
		}
	}
}

func (c *choices) mostCachedBesides(chosen *Endpoint) (most int) {
	for i, e := range c.endpoints {
		if e != chosen {
			most = max(most, c.candidates[i].Cached)
		}
	}
	return most
}

// route says why the request went to a replica that holds so much of its prompt.
func (c *choices) route(r *Request, cached int) meter.Route {
	switch {
	case r.Home != "":
		return meter.RouteStored
	case cached < c.mostCached:
		return meter.RouteHolderBusy
	case cached > c.leastCached:
		return meter.RoutePrefix
	case len(c.endpoints) == 1:
		return meter.RouteOnly
	}
	return meter.RouteLoad
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
