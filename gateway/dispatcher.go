package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/policy"
)

// tick is how often the queues are gone through while any request waits. Room
// comes with time as well as with the end of a request.
const tick = 5 * time.Millisecond

// dispatcher joins policy's order with router's choice. Admitting a request,
// picking its replica and counting it there are one step under one lock, which
// covers all pools because they can share replicas.
//
// This file has the waiting. room.go says who fits where, seating.go who goes
// where, and steering.go who is degraded or refused. seat.go follows a seat until
// it is released. outbox.go and mirror.go join the dispatcher to other gateways.
type dispatcher struct {
	audit     audit.Recorder
	supervise supervisor

	mu           sync.Mutex
	pools        []*pool
	named        map[string]*replica
	switchboard  policy.Switchboard
	drains       drains
	severalTeams bool
	holdsBack    bool // it gates the replicas, as the configuration calls for admission

	waiting int
	ticker  *time.Timer
	ticking bool
	// round counts the passes through the queues. In each, a request that has to
	// wait reserves its replicas.
	round uint64

	inquiries []*inquiry    // that the watchdog has yet to begin
	suspicion chan struct{} // wakes it for them
	watched   time.Time     // when it last looked at every replica

	outbox  *outbox
	mirrors map[peers.ID]*mirror
	// unheardShare is the share of the gateways whose load is not known.
	unheardShare float64

	seating
}

// admit returns a seat for the ticket, waiting for one if it must. The seat must be released.
func (d *dispatcher) admit(ctx context.Context, t *ticket) (seat, error) {
	answered := false
	defer func() {
		if !answered {
			d.withdraw(t)
		}
	}()
	a, atOnce := d.arrive(t)
	if !atOnce {
		a = d.wait(ctx, t)
	}
	answered = true
	if other, ok := errors.AsType[detour](a.err); ok {
		t.form, a.err = form{model: other.to}, errReconsider
	}
	return a.seat, a.err
}

// withdraw takes back a ticket whose admission has panicked, before its memory goes to another request.
func (d *dispatcher) withdraw(t *ticket) {
	d.unqueue(t)
	if len(t.answer) > 0 {
		if a := <-t.answer; a.seat.member != nil {
			d.release(&a.seat, ending{})
		}
	}
}

func (d *dispatcher) unqueue(t *ticket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.pool().queue.Remove(t) {
		d.countWaitingLocked(t, time.Now(), -1)
	}
}

// arrive answers the ticket at once, or else queues it.
func (d *dispatcher) arrive(t *ticket) (a admission, answered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	t.pool().noteArrivalLocked(t, now)
	if err := d.steerLocked(t, now); err != nil {
		return admission{err: err}, true
	}
	if d.round++; d.waiting == 0 && !d.delayedLocked(t, now) {
		if s := d.seatLocked(t, now); s.member != nil {
			return admission{seat: s}, true
		}
	}
	queue := &t.pool().queue
	d.enqueueLocked(t, now)
	if d.fillLocked(now); len(t.answer) == 0 {
		d.noteOutsizedLocked(t, now)
		if err := d.judgeArrivalLocked(t, now); err != nil {
			d.answerLocked(t, now, admission{err: err})
		}
	}
	for queue.Len() > 0 {
		last, over := queue.Overflow(t)
		if !over {
			break
		}
		d.answerLocked(last, now, admission{err: d.overloadLocked(last, now, "its queue is full")})
	}
	if len(t.answer) == 0 && !d.delayedLocked(t, now) {
		t.noteWaitLocked()
	}
	return admission{}, false
}

func (d *dispatcher) wait(ctx context.Context, t *ticket) admission {
	deadline := t.place.Arrival.Add(t.class.MaxWait)
	wake := time.NewTimer(min(time.Until(deadline), upstream.WakeEvery))
	defer wake.Stop()
	for waits := true; waits; {
		select {
		case a := <-t.answer:
			return a
		case <-ctx.Done():
			waits = false
		case now := <-wake.C:
			if waits = now.Before(deadline); waits && t.waiter != nil {
				_ = t.waiter.Wake(now) // which fails only a request that has a replica
			}
			wake.Reset(min(time.Until(deadline), upstream.WakeEvery))
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); len(t.answer) == 0 { // else it was answered in the same instant
		err := context.Cause(ctx)
		if err == nil {
			err = d.overloadLocked(t, now, "no replica came free within "+t.class.MaxWait.String())
		}
		d.answerLocked(t, now, admission{err: err})
	}
	return <-t.answer
}

func (d *dispatcher) enqueueLocked(t *ticket, now time.Time) {
	if t.answer == nil {
		t.answer = make(chan admission, 1)
	}
	p, cached := t.pool(), 0
	for _, m := range p.members {
		cached = max(cached, m.replica.index.Match(t.prompt.Blocks))
	}
	output, _ := t.demand.Output(t.maxTokens)
	t.uncached = t.prompt.Tokens() - cached
	t.place.Service = policy.Service(t.uncached, output)
	p.queue.Push(t)
	d.countWaitingLocked(t, now, 1)
	if d.ticking {
		return
	}
	if d.ticking = true; d.ticker == nil {
		d.ticker = time.AfterFunc(tick, func() { d.supervise("queue timer", d.onTick) })
	} else {
		d.ticker.Reset(tick)
	}
}

// answerLocked ends a ticket's wait. From then on it is its request's again.
func (d *dispatcher) answerLocked(t *ticket, now time.Time, a admission) {
	t.pool().queue.Remove(t)
	d.countWaitingLocked(t, now, -1)
	t.answer <- a
}

func (d *dispatcher) countWaitingLocked(t *ticket, now time.Time, n int) {
	if t.demand.queued == 0 {
		t.demand.lastTurn = now
	}
	d.outbox.wake()
	d.waiting, t.demand.queued = d.waiting+n, t.demand.queued+n
	if t.outsized {
		t.outsized = false
		t.demand.outsized--
	}
	t.demand.noteWaiting(now)
}

func (d *dispatcher) onTick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	d.fillLocked(now)
	for _, p := range d.pools {
		d.reviewLocked(p, now)
	}
	if d.ticking = d.waiting > 0; d.ticking {
		d.ticker.Reset(tick)
	}
}

// fillLocked seats waiting requests, in their turns, until none fits.
func (d *dispatcher) fillLocked(now time.Time) {
	for d.waiting > 0 {
		t, s := d.nextLocked(now)
		if t == nil {
			return
		}
		if !t.outsized {
			t.demand.Served(now, t.place.Service)
		}
		d.answerLocked(t, now, admission{seat: s})
	}
}

// nextLocked seats the first request that fits. Of pools that share a replica,
// the one with the more urgent request has the first claim.
func (d *dispatcher) nextLocked(now time.Time) (*ticket, seat) {
	d.round++
	d.heads = d.heads[:0]
	for _, p := range d.pools {
		for waiters := range p.queue.Flows() {
			d.heads = append(d.heads, waiters[0])
			break
		}
	}
	slices.SortFunc(d.heads, func(a, b *ticket) int {
		return cmp.Or(cmp.Compare(b.place.Priority, a.place.Priority), a.place.Arrival.Compare(b.place.Arrival))
	})
	defer clear(d.heads)
	for _, head := range d.heads {
		if t, s := d.nextInLocked(head.pool(), now); t != nil {
			return t, s
		}
	}
	return nil, seat{}
}

func (d *dispatcher) nextInLocked(p *pool, now time.Time) (*ticket, seat) {
	openTo := func(t *ticket) bool {
		return slices.ContainsFunc(p.members, func(m *member) bool {
			return !d.reservedLocked(m.replica, t) && m.replica.load.Usable() && m.serves(t.class.Name)
		})
	}
	openToSome := func(m *member) bool { return !d.fullyReservedLocked(m.replica) && m.replica.load.Usable() }
	for waiters := range p.queue.Flows() {
		if d.delayedLocked(waiters[0], now) {
			continue
		}
		// One that waits for a certain replica lets those behind it try the others.
		for _, t := range waiters[:min(len(waiters), lookBehind)] {
			if !openTo(t) {
				break
			}
			if s := d.seatLocked(t, now); s.member != nil {
				return t, s
			}
		}
		if !slices.ContainsFunc(p.members, openToSome) {
			break
		}
	}
	return nil, seat{}
}

// lookBehind is how many of one team's requests in a class can be passed over.
const lookBehind = 32

// dismissLocked sends some of a pool's waiting requests back to be admitted
// again. Those that return keep their turn.
func (d *dispatcher) dismissLocked(p *pool, now time.Time, which func(*ticket) bool) {
	var dismissed []*ticket
	for waiters := range p.queue.Flows() {
		for _, t := range waiters {
			if which(t) {
				dismissed = append(dismissed, t)
			}
		}
	}
	for _, t := range dismissed {
		d.answerLocked(t, now, admission{err: errReconsider})
	}
}

// changedLocked brings the queues into line with a replica's new state.
func (d *dispatcher) changedLocked(r *replica, now time.Time) {
	if !r.load.Usable() {
		for _, p := range r.pools {
			d.dismissLocked(p, now, func(t *ticket) bool { return !t.worthWaitingLocked() })
		}
	}
	d.fillLocked(now)
}

// refusedAsTooLong notes the context length that a member has stated, if it did,
// and reports whether another may have a longer one.
func (d *dispatcher) refusedAsTooLong(t *ticket, by *member, limit int) (worthTrying bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	by.replica.refusedAbove, t.tooShort = cmp.Or(limit, by.replica.refusedAbove), by
	return t.worthWaitingLocked()
}

// any reports whether one of the pool's members is as described. The
// description is called under the lock.
func (d *dispatcher) any(p *pool, is func(*member) bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(p.members, is)
}
