package gateway

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/policy"
)

// reservation keeps a replica for the first request that waits for it, for one
// pass through the queues, so that none behind takes the room that it gathers.
//
// A request that waits only because it is large lets much smaller ones by, as a
// batch scheduler backfills. That ends at half its max_wait, so it is not starved.
type reservation struct {
	round uint64
	// A request may pass if it has fewer tokens to prefill than this, and at least this priority.
	tokens, priority int
	// untilIdle is set if the first request to wait for it needs it idle.
	untilIdle bool
}

// reserveLocked keeps a replica for a ticket that waits for this reason.
func (d *dispatcher) reserveLocked(r *replica, t *ticket, hold policy.Hold, now time.Time) {
	next := reservation{round: d.round, untilIdle: hold.UntilIdle}
	switch {
	case now.Sub(t.place.Arrival) > t.class.MaxWait/2 && !hold.UntilIdle:
	case hold.UntilIdle:
		// A higher class keeps the replica from idling, so to keep others off it gains nothing.
		next.tokens = t.uncached * 3 / 4
	case hold.Reason == policy.NoPrefill || hold.Reason == policy.NoPace || hold.Reason == policy.NoMemory:
		next.tokens, next.priority = t.uncached/8, t.class.Priority
	}
	if earlier := r.reservation; earlier.round == d.round {
		next.tokens, next.priority = min(next.tokens, earlier.tokens), max(next.priority, earlier.priority)
		next.untilIdle = earlier.untilIdle
	}
	r.reservation = next
}

// reserveAllLocked keeps every replica that the ticket could use.
func (d *dispatcher) reserveAllLocked(t *ticket, hold policy.Hold, now time.Time) {
	for _, m := range t.pool().members {
		if t.accepts(m) {
			d.reserveLocked(m.replica, t, hold, now)
		}
	}
}

// reservedLocked reports whether a replica is being kept from the ticket.
func (d *dispatcher) reservedLocked(r *replica, t *ticket) bool {
	kept := r.reservation
	return kept.round == d.round && (t.uncached >= kept.tokens || t.class.Priority < kept.priority)
}

// fullyReservedLocked reports whether a replica is being kept from every ticket.
func (d *dispatcher) fullyReservedLocked(r *replica) bool {
	return r.reservation.round == d.round && r.reservation.tokens == 0
}

// noteOutsizedLocked marks a ticket that has just queued only because it is large, or behind
// one that is. Its wait is no sign of overload, and no lesson in how fast its class's queue moves.
func (d *dispatcher) noteOutsizedLocked(t *ticket, now time.Time) {
	t.outsized = slices.ContainsFunc(t.pool().members, func(m *member) bool {
		return t.accepts(m) && d.reservedLocked(m.replica, t) && m.replica.reservation.untilIdle &&
			d.checkLocked(t, t.demand, m, t.prompt.Tokens(), t.prompt.Tokens()-t.uncached, now).UntilIdle
	})
	if t.outsized {
		t.demand.outsized++
		t.demand.noteWaiting(now)
	}
}
