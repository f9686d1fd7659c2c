package dispatch

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/router"
)

const (
	// MostDeliveries bounds how many engines one request is sent to, and so how many it can bring down.
	MostDeliveries = 3
	// mostFailures is how many errors in a row call for a canary, and how many strikes open the breaker.
	mostFailures = 5
	// lately is how long a replica's sign of life counts as a sign that the pool can serve.
	lately = 30 * time.Second
)

// Failure is a failed attempt, which may come to count against its replica.
type Failure struct {
	route Canary // a canary that would take the same route
	team  string
	// answers is how many answers the replica had given by then. A later answer clears the failure.
	answers uint64
}

func (f Failure) replica() *Replica { return f.route.To.Replica }

// blame decides which failures count against a replica.
//
// An error does not say whose fault it is: any caller can send a request that
// fails on every replica, and a broken replica can blame every request. So an
// error only raises suspicion. It becomes a strike when other replicas are seen to
// do better. A replica is taken out after enough strikes, or when it fails a canary.
type blame struct {
	fleet     *fleet
	scheduler *scheduler
	watchdog  *watchdog
}

func (b *blame) failed(f Failure, blamed wire.Blame, now time.Time) {
	replica := f.replica()
	evidence := &replica.load.Evidence
	switch blamed {
	case wire.BlameRequest:
		evidence.Refusals++
		evidence.RefusedAt = now
	case wire.BlameUnreachable:
		// No request can make a replica unreachable, so one team's word is as good as several.
		evidence.SeveralTeams = true
		b.strike(f, false, now)
	case wire.BlameTimeout:
		evidence.Unanswered++
		evidence.Failures++
	default:
		evidence.Failures++
	}
	replica.watch.lastFailure = f.route
	b.watchdog.examine(replica, now)
}

// notRetried judges a failure that no other replica gets to try. It can only be
// compared with how the rest of the pool is doing.
func (b *blame) notRetried(f Failure, now time.Time) {
	if f.replica().siblingAliveSince(now.Add(-lately), now) {
		// A provider gets no canary, so this is all the proof that there will be.
		b.strike(f, f.route.To.provider, now)
	}
}

// abandoned takes in a request whose client left after so long with no output. It
// returns a channel that closes when the test for a hang ends, or nil if there is none.
func (b *blame) abandoned(f Failure, waited time.Duration, now time.Time) <-chan struct{} {
	replica := f.replica()
	load, w := replica.load, &replica.watch
	load.Evidence.Unanswered++
	if load.Hung() {
		w.restUntil = now // this request's long answer may be all that kept the canaries waiting
	}
	b.watchdog.examine(replica, now)
	if f.route.To.provider && min(waited, load.Silence(now)) > silenceAfterTwo {
		b.notRetried(f, now)
	}
	if w.test == nil || !load.Suspended && !load.Hung() {
		return nil
	}
	return w.test.ended
}

// strike counts a failure against its replica, and opens the breaker after enough of them.
// Strikes from a single team may come of what that team sends. They are enough only
// if the failure is proven to be the replica's, and nobody else could need the replica.
func (b *blame) strike(f Failure, proven bool, now time.Time) {
	replica := f.replica()
	evidence := &replica.load.Evidence
	if evidence.Answers != f.answers {
		return
	}
	evidence.Strike(f.team)
	if evidence.Strikes >= mostFailures && (evidence.SeveralTeams || proven && !b.othersMayNeed(f, now)) {
		replica.load.Trip(now)
		b.scheduler.replicaChanged(replica, now)
	}
	b.watchdog.examine(replica, now)
}

// othersMayNeed reports whether another team or model may need the replica that failed.
func (b *blame) othersMayNeed(f Failure, now time.Time) bool {
	replica := f.replica()
	if !f.route.To.provider && (len(b.fleet.config.Teams) > 1 || len(replica.pools) > 1) {
		return true // a canary can decide instead
	}
	const recentRequest = 0.1 // what one request has faded to after a little over two minutes
	for _, p := range replica.pools {
		for kind, traffic := range p.traffic {
			if kind.team != f.team && traffic.Sum(now, trafficMemory) > recentRequest {
				return true
			}
		}
	}
	return false
}

// doubtsRefusal reports whether a request that was called invalid deserves a second opinion.
//
// A refusal is believed unless its replica refused the request before it too, or has
// strikes against it. Once a replica that is known to work agrees, none is in doubt.
func doubtsRefusal(r *Request, refusals []Failure, now time.Time) bool {
	last := &refusals[len(refusals)-1].replica().load.Evidence
	if len(refusals) > 1 && last.Answers > 0 && last.Strikes == 0 {
		for _, refusal := range refusals {
			refusal.replica().load.Evidence.Refusals = 0
		}
		return false
	}
	if len(refusals) == MostDeliveries || len(refusals) == 1 && last.Refusals <= 1 && last.Strikes == 0 {
		return false
	}
	for _, e := range r.pool().endpoints {
		if !mayGiveSecondOpinion(e.Replica.load, now) {
			r.Exclude(e)
		}
	}
	return !r.stranded(now)
}

// mayGiveSecondOpinion keeps replicas that refuse everything from confirming each other's refusals.
func mayGiveSecondOpinion(load *router.Replica, now time.Time) bool {
	const forgetRefusals = 5 * time.Second
	e := &load.Evidence
	answersLately := e.Answers > 0 && now.Sub(load.AliveAt()) < lately
	return e.Strikes == 0 && (e.Refusals == 0 || answersLately || now.Sub(e.RefusedAt) > forgetRefusals)
}
