package gateway

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// An error does not say whose fault it is: any caller can send a request that
// fails on every replica, and a broken replica can blame every request. So an
// error only raises suspicion. A replica is taken out when others are seen to do
// better (this file), or when it fails a canary (watchdog.go).
const (
	// mostFailures is how many errors in a row call for a canary, and how many strikes open the breaker.
	mostFailures = 5
	// lately is how long a replica's sign of life stands as a sign that the pool can serve.
	lately = 30 * time.Second
)

// failedAttempt is an attempt that may come to count against its replica.
type failedAttempt struct {
	canary // the route that it took
	team   string
	// answers is the replica's count of them then. One since has cleared it.
	answers uint64
}

// failed notes that an attempt has ended in an error, or with no reply at all.
func (d *dispatcher) failed(route canary, team string, blame wire.Blame) failedAttempt {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, r := time.Now(), route.to.replica
	evidence := &r.load.Evidence
	attempt := failedAttempt{route, team, evidence.Answers}
	switch blame {
	case wire.BlameRequest:
		evidence.Refusals, evidence.RefusedAt = evidence.Refusals+1, now
	case wire.BlameUnreachable: // no request can bring that about
		evidence.SeveralTeams = true
		d.strikeLocked(attempt, false, now)
	case wire.BlameTimeout:
		evidence.Unanswered++
		fallthrough
	default:
		evidence.Failures++
	}
	r.watch.failing = route
	d.suspectLocked(r, now)
	return attempt
}

// answeredElsewhere counts a request's failed attempts against their replicas, now that another has taken the same request.
func (d *dispatcher) answeredElsewhere(attempts []failedAttempt, by *member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, attempt := range attempts {
		if attempt.to.pool == by.pool && attempt.to.replica != by.replica {
			d.strikeLocked(attempt, true, time.Now())
		}
	}
}

// failedForGood takes an attempt that can't be repeated, such as a stream that broke.
// All that it can be compared with is how the rest of the pool is doing.
func (d *dispatcher) failedForGood(attempt failedAttempt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failedForGoodLocked(attempt, time.Now())
}

func (d *dispatcher) failedForGoodLocked(attempt failedAttempt, now time.Time) {
	if attempt.to.replica.peerAliveLocked(now.Add(-lately)) {
		// A provider gets no canary, so this is all the proof that there will be.
		d.strikeLocked(attempt, attempt.to.isProvider(), now)
	}
}

// strikeLocked opens the breaker after enough strikes. One team's may come of what it
// sends, so they are enough only if they are proven and nobody else could need the replica.
func (d *dispatcher) strikeLocked(attempt failedAttempt, proven bool, now time.Time) {
	r := attempt.to.replica
	evidence := &r.load.Evidence
	if evidence.Answers != attempt.answers {
		return
	}
	evidence.Strike(attempt.team)
	if evidence.Strikes >= mostFailures && (evidence.SeveralTeams || proven && !d.othersMayNeedLocked(attempt, now)) {
		r.load.Trip(now)
		d.changedLocked(r, now)
	}
	d.suspectLocked(r, now)
}

func (d *dispatcher) othersMayNeedLocked(attempt failedAttempt, now time.Time) bool {
	r, team := attempt.to.replica, attempt.team
	if !attempt.to.isProvider() && (d.severalTeams || len(r.pools) > 1) {
		return true // and a canary can decide
	}
	const recentRequest = 0.1 // what is left of one after a little over two minutes
	for _, p := range r.pools {
		for kind, traffic := range p.traffic {
			if kind.team != team && traffic.Sum(now, trafficMemory) > recentRequest {
				return true
			}
		}
	}
	return false
}

// peerLocked returns a usable member that shares a pool with the replica and is as described, or nil.
func (r *replica) peerLocked(is func(*member) bool) *member {
	for _, p := range r.pools {
		if i := slices.IndexFunc(p.members, func(m *member) bool { return m.replica != r && m.replica.load.Usable() && is(m) }); i >= 0 {
			return p.members[i]
		}
	}
	return nil
}

func (r *replica) peerAliveLocked(since time.Time) bool {
	return nil != r.peerLocked(func(m *member) bool {
		return m.replica.load.AliveAt().After(since) && m.replica.load.Evidence.Failures == 0
	})
}

// doubtsRefusal reports whether a request that has been called invalid should be
// shown to another replica. Of the replicas that have refused it, the last is the newest.
//
// A refusal is believed unless its replica refused the request before it too, or
// has been found wrong. Once a replica that is known to work agrees, none is in doubt.
func (d *dispatcher) doubtsRefusal(t *ticket, refusals []failedAttempt) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := &refusals[len(refusals)-1].to.replica.load.Evidence
	if len(refusals) > 1 && last.Answers > 0 && last.Strikes == 0 {
		for _, refusal := range refusals {
			refusal.to.replica.load.Evidence.Refusals = 0
		}
		return false
	}
	if len(refusals) == mostDeliveries || len(refusals) == 1 && last.Refusals <= 1 && last.Strikes == 0 {
		return false
	}
	now := time.Now()
	for _, m := range t.pool().members {
		if !m.replica.mayJudgeLocked(now) {
			t.tried = append(t.tried, m)
		}
	}
	return t.worthWaitingLocked()
}

// mayJudgeLocked keeps replicas that refuse everything from confirming each other's refusals.
func (r *replica) mayJudgeLocked(now time.Time) bool {
	const forgetRefusals = 5 * time.Second
	e := &r.load.Evidence
	answersLately := e.Answers > 0 && now.Sub(r.load.AliveAt()) < lately
	return e.Strikes == 0 && (e.Refusals == 0 || answersLately || now.Sub(e.RefusedAt) > forgetRefusals)
}
