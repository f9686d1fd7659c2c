package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// The ways in which a ticket can fail to get a seat.
var (
	errNoReplica  = errors.New("no usable replica")
	errQueueFull  = errors.New("the queue is full")
	errWaitedOut  = errors.New("waited too long")
	errReconsider = errors.New("the choice of model may have changed")
)

// dispatcher joins policy's order with router's choice. Admitting a request,
// picking its replica and counting it there are one step under one lock, which
// covers all pools because they can share replicas.
//
// A request waits only while no replica that it could use has room.
type dispatcher struct {
	mu    sync.Mutex
	pools []*pool
	// Scratch space for one pick.
	candidates []router.Candidate
	members    []*member
}

// ticket is a request's application for a seat in a pool.
type ticket struct {
	pool         *pool
	place        policy.Place
	deadline     time.Time // for waiting
	prompt       *cache.Fingerprint
	conversation cache.Conversation
	streamed     bool
	movable      bool      // it may go to a smaller model
	standBy      []*pool   // smaller models that it would have gone to if they had had room
	home         string    // the only backend that will do, if there is one
	tried        []*member // which will not do again
	// tooShort is the last to have refused the prompt for its length.
	tooShort *member

	answer chan admission // made when the ticket first waits
}

type admission struct {
	seat seat
	err  error
}

// Place implements policy.Waiter.
func (t *ticket) Place() policy.Place { return t.place }

// accepts needs the dispatcher's lock.
func (t *ticket) accepts(m *member) bool {
	if short := t.tooShort; short != nil && short.pool == m.pool && m.contextLocked() != 0 && m.contextLocked() <= short.contextLocked() {
		return false
	}
	return (t.home == "" || t.home == m.Name) &&
		!slices.ContainsFunc(t.tried, func(tried *member) bool { return tried.pool == m.pool && tried.replica == m.replica })
}

// seat is a request's place on a replica. The zero seat is none.
type seat struct {
	*member
	output int // the answer's tokens, once it is whole

	lease   *router.Lease
	taken   time.Time
	cached  int // the prompt's tokens that the replica should hold, estimated
	receipt cache.Receipt
	// outcome says how the replica's cache works, and what the others held.
	outcome cache.Outcome
}

// admit returns a seat for the ticket, waiting for one if it must. The seat must be released.
func (d *dispatcher) admit(ctx context.Context, t *ticket) (seat, error) {
	d.mu.Lock()
	if s := d.seatLocked(t); s.member != nil {
		d.mu.Unlock()
		return s, nil
	}
	if !t.worthWaitingLocked() {
		d.mu.Unlock()
		return seat{}, errNoReplica
	}
	if t.answer == nil {
		t.answer = make(chan admission, 1)
	}
	for _, refused := range t.pool.queue.Push(t) {
		refused.answer <- admission{err: errQueueFull}
	}
	d.mu.Unlock()
	return d.wait(ctx, t)
}

func (d *dispatcher) wait(ctx context.Context, t *ticket) (seat, error) {
	patience := time.NewTimer(time.Until(t.deadline))
	defer patience.Stop()
	var err error
	select {
	case a := <-t.answer:
		return a.seat, a.err
	case <-patience.C:
		err = errWaitedOut
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	d.mu.Lock()
	left := t.pool.queue.Remove(t)
	d.mu.Unlock()
	if left {
		return seat{}, err
	}
	a := <-t.answer // it was answered in the same instant
	return a.seat, a.err
}

func (t *ticket) worthWaitingLocked() bool {
	return slices.ContainsFunc(t.pool.members, func(m *member) bool { return m.replica.load.Usable() && t.accepts(m) })
}

// seatLocked seats the ticket on the best replica that has room, if one has.
func (d *dispatcher) seatLocked(t *ticket) seat {
	d.candidates, d.members = d.candidates[:0], d.members[:0]
	passedOver := 0
	for _, m := range t.pool.members {
		switch cached := m.replica.index.Match(t.prompt.Blocks); {
		case m.replica.load.HasRoom() && t.accepts(m):
			d.candidates = append(d.candidates, router.Candidate{Replica: m.replica.load, Cached: cached})
			d.members = append(d.members, m)
		case m.replica.load.Up():
			passedOver = max(passedOver, cached)
		default:
			passedOver = t.prompt.Tokens() // it may have held all of it
		}
	}
	if len(d.members) == 0 {
		return seat{}
	}
	now, tokens := time.Now(), t.prompt.Tokens()
	best := router.Pick(now, d.candidates, tokens, t.prompt.Opening())
	s := seat{member: d.members[best], taken: now, cached: d.candidates[best].Cached}
	s.lease = s.replica.load.Lease(now, tokens, s.cached, t.streamed)
	s.receipt = s.replica.index.Add(t.prompt.Blocks)
	s.outcome.Block, s.outcome.Shortest = s.cacheGrainLocked()
	s.outcome.Elsewhere = passedOver
	for i, c := range d.candidates {
		if i != best {
			s.outcome.Elsewhere = max(s.outcome.Elsewhere, c.Cached)
		}
	}
	return s
}

// correct tells a seat's index how much of the prompt's estimated tokens the replica held.
func (d *dispatcher) correct(s seat, cached int, evicted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.replica.index.Correct(s.receipt, cached, evicted)
}

// retract tells a seat's index that the replica never got to the prompt.
func (d *dispatcher) retract(s seat, prompt *cache.Fingerprint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.replica.index.Retract(prompt.Blocks, s.receipt)
}

// refusedAsTooLong notes the context length that a member has stated, if it did,
// and reports whether another may have a longer one.
func (d *dispatcher) refusedAsTooLong(t *ticket, by *member, limit int) (worthTrying bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	by.replica.refusedAbove, t.tooShort = cmp.Or(limit, by.replica.refusedAbove), by
	return t.worthWaitingLocked()
}

// firstToken notes that a seat's prefill is over.
func (d *dispatcher) firstToken(s seat) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.lease.FirstToken(time.Now())
	d.fillLocked(s.replica) // a breaker's trial may just have succeeded
}

// release frees a seat. A replica that asked for a pause gets one.
func (d *dispatcher) release(s seat, verdict router.Verdict, pause time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if verdict == router.Worked {
		s.lease.Answered(now, s.output)
	}
	s.lease.Release(now, verdict)
	if pause > 0 {
		s.replica.load.BackOff(now.Add(pause))
	}
	if verdict == router.Worked {
		const memory = 8
		s.pool.seatTime += (now.Sub(s.taken) - s.pool.seatTime) / memory
	}
	d.changedLocked(s.replica)
}

// changedLocked brings the queues into line with a replica's new state.
func (d *dispatcher) changedLocked(r *replica) {
	if r.load.Usable() {
		d.fillLocked(r)
		return
	}
	for _, p := range r.pools {
		p.dismissLocked(func(t *ticket) bool { return !t.worthWaitingLocked() })
	}
}

// fillLocked gives the room on a replica to those whose turn it is, in any of its pools.
func (d *dispatcher) fillLocked(r *replica) {
	for r.load.HasRoom() {
		var next *ticket
		for _, p := range r.pools {
			if t := p.firstForLocked(r); t != nil && (next == nil || t.place.Compare(next.place) < 0) {
				next = t
			}
		}
		if next == nil {
			d.callStandByLocked(r)
			return
		}
		next.pool.queue.Remove(next)
		next.answer <- admission{seat: d.seatLocked(next)}
	}
}

// callStandByLocked offers a replica's spare room to the first request that waits for a larger model only for want of it.
func (d *dispatcher) callStandByLocked(r *replica) {
	for _, p := range d.pools {
		for t := range p.queue.All() {
			if slices.ContainsFunc(t.standBy, func(smaller *pool) bool { return slices.Contains(r.pools, smaller) }) {
				p.queue.Remove(t)
				t.answer <- admission{err: errReconsider}
				return
			}
		}
	}
}

func (p *pool) firstForLocked(r *replica) *ticket {
	if p.queue.Len() == 0 {
		return nil
	}
	m := p.members[slices.IndexFunc(p.members, func(m *member) bool { return m.replica == r })]
	for t := range p.queue.All() {
		if t.accepts(m) {
			return t
		}
	}
	return nil
}

// dismissLocked sends waiting requests back to choose their model again. Those
// that return keep their turn.
func (p *pool) dismissLocked(which func(*ticket) bool) {
	for _, t := range slices.Collect(p.queue.All()) {
		if which(t) {
			p.queue.Remove(t)
			t.answer <- admission{err: errReconsider}
		}
	}
}

// reconsider lets the pool's waiting requests follow a change of level.
func (d *dispatcher) reconsider(p *pool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.dismissLocked(func(t *ticket) bool { return t.movable })
}

// any reports whether one of the pool's members is as described. The
// description is called under the lock.
func (d *dispatcher) any(p *pool, is func(*member) bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(p.members, is)
}

// expectedWait estimates how long the pool needs to work off its queue.
func (d *dispatcher) expectedWait(p *pool) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	seats := 0
	for _, m := range p.members {
		seats += m.replica.load.InFlight()
	}
	return p.seatTime * time.Duration(p.queue.Len()+1) / time.Duration(max(seats, 1))
}

// configure gives a pool its backends and bounds.
func (d *dispatcher) configure(p *pool, backends []*config.Backend, replicas map[config.URL]*replica, limits config.Limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.leaveReplicasLocked()
	if !slices.Contains(d.pools, p) {
		d.pools = append(d.pools, p)
	}
	p.queue.MaxLen, p.queue.MaxBytes = limits.Queue, limits.QueueBytes
	for _, backend := range backends {
		r := replicas[backend.URL]
		r.load.Limit = backend.MaxConcurrency
		r.sizeIndexLocked()
		r.pools = append(r.pools, p)
		p.members = append(p.members, newMember(p, r, backend))
	}
	for _, m := range p.members {
		d.fillLocked(m.replica)
	}
	p.dismissLocked(func(t *ticket) bool { return !t.worthWaitingLocked() })
}

// retire empties a pool that is no longer configured.
func (d *dispatcher) retire(p *pool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.leaveReplicasLocked()
	d.pools = slices.DeleteFunc(d.pools, func(other *pool) bool { return other == p })
	p.dismissLocked(func(*ticket) bool { return true })
}

func (p *pool) leaveReplicasLocked() {
	for _, m := range p.members {
		m.replica.pools = slices.DeleteFunc(m.replica.pools, func(other *pool) bool { return other == p })
	}
	p.members = nil
}
