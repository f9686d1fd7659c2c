package gateway

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// mostDownshifted bounds the conversations that a pool keeps on a smaller model.
	mostDownshifted = 100_000
	// trafficMemory is what counts as a pool's present traffic.
	trafficMemory = time.Minute
)

// pool is the live state of one model.
type pool struct {
	name       string
	estimators usage.Estimators

	// The dispatcher's lock guards the rest.
	members []*member
	// otherModels are known not to be this one, as an engine has listed them beside it.
	otherModels, shelvedOthers []string
	// configuredNames are those of all models.
	configuredNames []engine.Name

	queue   policy.Queue[*ticket]
	demands []*demand // by falling priority
	traffic map[trafficKind]*policy.Fading
	scaler  policy.Scaler

	ladder      policy.Ladder
	levelReason string
	downshifted *simplelru.LRU[cache.Conversation, string] // to which model
}

// demand is one class's use of a pool.
type demand struct {
	policy.Demand
	class    *config.Class
	queued   int
	outsized int // of those
	// lastTurn is when one of its requests was last seated or, if that is later, when they began to wait.
	lastTurn time.Time
	untold   int // arrivals that the other gateways have not heard of
}

func (of *demand) noteWaiting(now time.Time) { of.Waiting(now, of.queued > of.outsized) }

func (of *demand) starvedFor(now time.Time) time.Duration {
	if of.queued == 0 {
		return 0
	}
	return now.Sub(of.lastTurn)
}

// trafficKind is the requests that any order treats alike.
type trafficKind struct {
	team, class        string
	movable, trimmable bool
}

func (t *ticket) kindOn(p *pool) trafficKind {
	return trafficKind{t.place.Team, t.place.Class, p == t.asked.pool && len(t.fallbacks) > 0, t.trimmable}
}

func newPool(name string) *pool {
	p := &pool{name: name, traffic: map[trafficKind]*policy.Fading{}}
	p.downshifted, _ = simplelru.NewLRU[cache.Conversation, string](mostDownshifted, nil) // fails only for a size below 1
	return p
}

func (p *pool) demandNamedLocked(class string) *demand {
	for _, of := range p.demands {
		if of.class.Name == class {
			return of
		}
	}
	return nil
}

func (p *pool) demandLocked(class *config.Class) *demand {
	if of := p.demandNamedLocked(class.Name); of != nil {
		return of
	}
	of := &demand{class: class}
	p.demands = append(p.demands, of)
	p.sortDemandsLocked()
	return of
}

func (p *pool) sortDemandsLocked() {
	slices.SortFunc(p.demands, func(a, b *demand) int {
		return cmp.Or(cmp.Compare(b.class.Priority, a.class.Priority), cmp.Compare(a.class.Name, b.class.Name))
	})
}

// noteArrivalLocked counts a ticket once for each pool that it comes to.
func (p *pool) noteArrivalLocked(t *ticket, now time.Time) {
	of := p.demandLocked(t.class)
	if t.demand == of || t.arrived && p == t.asked.pool {
		t.demand = of
		return
	}
	t.demand, t.arrived = of, true
	of.untold++
	of.Arrived(now, 1)
	p.scaler.Arrived(now, 1)
	kind := t.kindOn(p)
	if p.traffic[kind] == nil {
		p.traffic[kind] = new(policy.Fading)
	}
	p.traffic[kind].Add(now, 1, trafficMemory)
}

// seatsLocked returns the seats that a class could use, and how many are free.
// Seats is 0 if one of its replicas has no limit.
func (p *pool) seatsLocked(class string, now time.Time) (seats, free int) {
	for _, m := range p.members {
		r := m.replica
		if !r.load.Usable() || !m.serves(class) {
			continue
		}
		limit := r.gate.Seats()
		if limit == 0 {
			return 0, 0
		}
		if seats, free = seats+limit, free+max(limit-r.load.InFlight(), 0); r.gate.Probing(now) {
			return 0, 0 // its limit is being tried
		}
	}
	return seats, free
}

// expectedWaitLocked estimates the wait of a ticket that is last in its flow.
func (p *pool) expectedWaitLocked(t *ticket, now time.Time) (wait time.Duration, known bool) {
	ahead := p.queue.Ahead(&t.place)
	seats, _ := p.seatsLocked(t.class.Name, now)
	// On average the turn before its own is half over. Its own size must not count against it.
	each := t.place.Service
	if t.demand.queued > 1 {
		each = ahead / (t.demand.queued - 1)
	}
	wait, known = t.demand.Wait(now, ahead+min(each, t.place.Service)/2, each, seats)
	if above := p.backlogAboveLocked(t, now); above > wait {
		return above, true
	}
	return wait, known
}

// backlogAboveLocked estimates how long the waiting requests of higher classes will keep a ticket from all its replicas.
func (p *pool) backlogAboveLocked(t *ticket, now time.Time) (wait time.Duration) {
	for waiters := range p.queue.Flows() {
		head := waiters[0]
		if head.place.Priority <= t.place.Priority {
			break
		}
		if slices.ContainsFunc(p.members, func(m *member) bool { return m.serves(t.class.Name) && !m.serves(head.class.Name) }) {
			continue
		}
		service := p.queue.Backlog(&head.place)
		seats, _ := p.seatsLocked(head.class.Name, now)
		more, _ := head.demand.Wait(now, service, service/len(waiters), seats)
		wait += more
	}
	return wait
}

// oldestLocked returns the longest wait in a class.
func (p *pool) oldestLocked(of *demand, now time.Time) (oldest time.Duration) {
	for waiters := range p.queue.Flows() {
		if waiters[0].demand == of {
			oldest = max(oldest, now.Sub(waiters[0].place.Arrival))
		}
	}
	return oldest
}

// waitingFromLocked reports whether any request of at least a priority waits.
func (p *pool) waitingFromLocked(priority int) bool {
	return slices.ContainsFunc(p.demands, func(of *demand) bool { return of.queued > 0 && of.class.Priority >= priority })
}

func (p *pool) sheddingAboveLocked(priority int, now time.Time) bool {
	return slices.ContainsFunc(p.demands, func(of *demand) bool { return of.class.Priority > priority && of.Shedding(now) })
}

func (p *pool) signalsLocked(now time.Time) (s audit.Signals) {
	s.Queued = p.queue.Len()
	for waiters := range p.queue.Flows() {
		s.QueueAgeMS = max(s.QueueAgeMS, millis(now.Sub(waiters[0].place.Arrival)))
		for _, t := range waiters {
			s.PendingTokens += t.prompt.Tokens()
		}
	}
	for _, m := range p.members {
		if r := m.replica.load; r.Usable() {
			s.Replicas, s.InFlight, s.PendingTokens = s.Replicas+1, s.InFlight+r.InFlight(), s.PendingTokens+r.Pending(now)
		}
	}
	return s
}

// configure gives each pool its backends, classes and bounds, and empties the pools that are gone.
func (d *dispatcher) configure(cfg *config.Config, pools map[string]*pool, replicas map[config.URL]*replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, before := time.Now(), d.pools
	for _, p := range before {
		for _, m := range p.members {
			m.replica.pools = nil
		}
		p.members = nil
	}
	d.pools, d.holdsBack, d.switchboard.Spared = nil, cfg.Admits, highestClasses(cfg)
	d.named, d.severalTeams = map[string]*replica{}, len(cfg.Teams) > 1
	for _, m := range cfg.Models {
		p := pools[m.Name]
		d.pools = append(d.pools, p)
		p.queue.MaxLen, p.queue.MaxBytes = cfg.Limits.Queue, cfg.Limits.QueueBytes
		for _, class := range cfg.Classes {
			p.demandLocked(class).class = class
		}
		p.sortDemandsLocked()
		for _, backend := range m.Backends {
			r := replicas[backend.URL]
			d.named[backend.Name] = r
			d.limitLocked(r)
			r.load.SetDrained(d.drains[backend.Name].Drained)
			r.sizeIndexLocked()
			r.pools, p.members = append(r.pools, p), append(p.members, newMember(p, r, backend))
		}
	}
	names := engine.NamesIn(cfg)
	for _, p := range d.pools {
		p.configuredNames = names
		p.nameMembersLocked()
	}
	for _, p := range before {
		d.dismissLocked(p, now, func(t *ticket) bool { return !t.worthWaitingLocked() })
	}
	d.fillLocked(now)
}

// highestClasses returns those of the highest priority that any team may use.
func highestClasses(cfg *config.Config) (highest []string) {
	for name, class := range cfg.Classes {
		switch {
		case len(cfg.Teams) > 0 && !slices.ContainsFunc(cfg.Teams, func(t *config.Team) bool { return slices.Contains(t.Classes, name) }):
		case len(highest) == 0 || class.Priority > cfg.Classes[highest[0]].Priority:
			highest = []string{name}
		case class.Priority == cfg.Classes[highest[0]].Priority:
			highest = append(highest, name)
		}
	}
	return highest
}

// replicasOf sums up a pool's replicas, for a hold that must do for any of them.
func (d *dispatcher) replicasOf(p *pool) (r quota.Replicas) {
	unknown := false
	d.any(p, func(m *member) bool {
		if context := int64(m.contextLocked()); context > 0 {
			r.LongestContext, r.ShortestContext = max(r.LongestContext, context), min(cmp.Or(r.ShortestContext, context), context)
		} else {
			unknown = true
		}
		r.Hosted = r.Hosted || m.kind.Hosted
		return false
	})
	if unknown {
		r.LongestContext = 0
	}
	return r
}
