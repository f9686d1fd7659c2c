package dispatch

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy/admit"
)

const (
	// mostDownshifted bounds the conversations that a pool keeps on a smaller model.
	mostDownshifted = 100_000
	// trafficMemory is the time over which a pool's traffic is counted.
	trafficMemory = time.Minute
)

// Model joins a model's configuration to its live state. A reload makes new Models,
// which share that state with the old ones. Its methods take no lock.
type Model struct {
	*config.Model
	QuotedName jsonscan.Value
	Smaller    []*Model // the models that DegradeTo names

	pool *pool
}

// Endpoints returns the model's replicas as they are now. The caller must not change the slice.
func (m *Model) Endpoints() []*Endpoint { return *m.pool.published.Load() }

// Estimator returns what has been learned of one team's text on the model.
func (m *Model) Estimator(team string) *meter.Estimator { return m.pool.estimators.Of(team) }

// pool is the live state of one model.
type pool struct {
	name       string
	estimators usage.Estimators
	published  atomic.Pointer[[]*Endpoint]  // endpoints, for readers that take no lock
	layout     atomic.Pointer[cache.Layout] // what those endpoints have in common

	// The Dispatcher's lock guards the rest.
	endpoints []*Endpoint // replaced whole, and never changed once published
	naming    naming
	// gated is set if the configuration calls for admission. Otherwise a request goes to any replica that is up and below its limit.
	gated bool

	queue   admit.Queue[*Request]
	demands admit.Demands
	traffic map[trafficKind]*admit.FadingSum
	scaler  admit.Scaler

	ladder      admit.Ladder
	levelReason string
	downshifted *simplelru.LRU[cache.Conversation, string] // the smaller model that each conversation was sent to
}

func newPool(name string) *pool {
	p := &pool{name: name, traffic: map[trafficKind]*admit.FadingSum{}}
	p.downshifted, _ = simplelru.NewLRU[cache.Conversation, string](mostDownshifted, nil) // fails only for a size below 1
	p.publish(nil)
	return p
}

func (p *pool) publish(endpoints []*Endpoint) {
	p.endpoints = endpoints
	p.layout.Store(new(commonLayout(endpoints)))
	p.published.Store(&endpoints)
}

// endpointOn returns the pool's endpoint on a replica, or nil.
func (p *pool) endpointOn(replica *Replica) *Endpoint {
	if i := slices.IndexFunc(p.endpoints, func(e *Endpoint) bool { return e.Replica == replica }); i >= 0 {
		return p.endpoints[i]
	}
	return nil
}

// trafficKind groups the requests that any order treats alike.
type trafficKind struct {
	team, class        string
	movable, trimmable bool
}

func (p *pool) kindOf(r *Request) trafficKind {
	return trafficKind{r.Team, r.Class.Name, p == r.Asked.pool && len(r.Fallbacks) > 0, r.Trimmable}
}

// noteArrival ties a request to its class's demand on the pool. It counts the request,
// and reports true, unless the request has been counted here before.
func (p *pool) noteArrival(r *Request, now time.Time) (counted bool) {
	before := r.demand
	r.demand = p.demands.Of(r.Class)
	if before == r.demand || before != nil && p == r.Asked.pool {
		return false
	}
	p.countArrivals(r.demand, 1, now)
	kind := p.kindOf(r)
	if p.traffic[kind] == nil {
		p.traffic[kind] = new(admit.FadingSum)
	}
	p.traffic[kind].Add(now, 1, trafficMemory)
	return true
}

func (p *pool) countArrivals(demand *admit.Demand, n int, now time.Time) {
	demand.Arrived(now, n)
	p.scaler.Arrived(now, n)
}

// mostCached returns the most of a prompt that any replica should hold.
func (p *pool) mostCached(prompt *cache.Fingerprint) (tokens int) {
	for _, e := range p.endpoints {
		tokens = max(tokens, e.Replica.index.Match(prompt.Blocks))
	}
	return tokens
}

// slots returns how many slots a class could use, and how many of them are free. Both are
// 0 if one of the class's replicas has no limit, or is being tried beyond its limit.
func (p *pool) slots(class string, now time.Time) (slots, free int) {
	for _, e := range p.endpoints {
		if !e.usable(now) || !e.TakesClass(class) {
			continue
		}
		limit := e.Replica.gate.Slots()
		if limit == 0 || e.Replica.gate.Probing(now) {
			return 0, 0
		}
		slots += limit
		free += max(limit-e.Replica.load.InFlight(), 0)
	}
	return slots, free
}

// waiters returns the queued requests that pass a test.
func (p *pool) waiters(test func(*Request) bool) (found []*Request) {
	for waiters := range p.queue.Flows() {
		for _, r := range waiters {
			if test(r) {
				found = append(found, r)
			}
		}
	}
	return found
}

// waitsFor says what a queued request waits for. One that has had no turn yet waits for the same as those ahead.
func (p *pool) waitsFor(r *Request) admit.Reason {
	reason := r.shortOf
	for waiters := range p.queue.Flows() {
		if reason = cmp.Or(reason, waiters[0].shortOf); reason != "" {
			return reason
		}
	}
	return admit.NoSlot
}

// expectedWait estimates the wait of a request that is last in its flow.
func (p *pool) expectedWait(r *Request, now time.Time) (wait time.Duration, known bool) {
	ahead := p.queue.Ahead(&r.entry)
	slots, _ := p.slots(r.Class.Name, now)
	each := r.entry.Service
	if others := r.demand.Queued() - 1; others > 0 {
		each = ahead / others
	}
	// On average the turn before the request's own is half over. Its own size must not count against it.
	wait, known = r.demand.Wait(now, ahead+min(each, r.entry.Service)/2, each, slots)
	if above := p.backlogAbove(r, now); above > wait {
		return above, true
	}
	return wait, known
}

// backlogAbove estimates how long the waiting requests of higher classes will keep a request from all its replicas.
func (p *pool) backlogAbove(r *Request, now time.Time) (wait time.Duration) {
	for waiters := range p.queue.Flows() {
		head := waiters[0]
		if head.Class.Priority <= r.Class.Priority {
			break
		}
		outOfTheirReach := func(e *Endpoint) bool { return e.TakesClass(r.Class.Name) && !e.TakesClass(head.Class.Name) }
		if slices.ContainsFunc(p.endpoints, outOfTheirReach) {
			continue
		}
		service := p.queue.Backlog(&head.entry)
		slots, _ := p.slots(head.Class.Name, now)
		more, _ := head.demand.Wait(now, service, service/len(waiters), slots)
		wait += more
	}
	return wait
}

// longestWait returns the longest wait so far in a class.
func (p *pool) longestWait(of *admit.Demand, now time.Time) (longest time.Duration) {
	for waiters := range p.queue.Flows() {
		if waiters[0].demand == of {
			longest = max(longest, waiters[0].waited(now))
		}
	}
	return longest
}

// signals sums up the pool's queue and load.
func (p *pool) signals(now time.Time) (s audit.Signals) {
	s.Queued = p.queue.Len()
	for waiters := range p.queue.Flows() {
		s.QueueAgeMS = max(s.QueueAgeMS, millis(waiters[0].waited(now)))
		for _, r := range waiters {
			s.PendingTokens += r.Prompt.Tokens()
		}
	}
	for _, e := range p.endpoints {
		if load := e.Replica.load; load.Usable(now) {
			s.Replicas++
			s.InFlight += load.InFlight()
			s.PendingTokens += load.Pending(now)
		}
	}
	return s
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
