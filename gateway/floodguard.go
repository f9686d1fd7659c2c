package gateway

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	// A team's outcomes may come this fast, which leaves the ledger time for everyone's records.
	outcomesPerSecond = 1000
	// Each answer earns a team so many outcomes. Beyond those it gets only a
	// few a minute, since outcomes for tasks that never ran still take disk.
	outcomesPerAnswer         = 4
	unearnedOutcomesPerMinute = 1000
	unearnedOutcomesAtOnce    = 2 * mostOutcomes

	// A refusal costs its client nothing and the ledger a record. Beyond this rate each is held back a while.
	refusalsPerSecond, refusalsAtOnce = 200, 2000
	refusalDelay                      = 250 * time.Millisecond
)

// floodGuard bounds what one team can write to the ledger without any engine's work, whatever its limits.
type floodGuard struct {
	refusals *rate.Limiter
	earned   atomic.Int64 // outcomes

	mu                 sync.Mutex
	outcomes, unearned *rate.Limiter
}

func (g *Gateway) floodGuardOf(team string) *floodGuard {
	guard, ok := g.floodGuards.Load(team)
	if !ok {
		guard, _ = g.floodGuards.LoadOrStore(team, &floodGuard{
			refusals: rate.NewLimiter(refusalsPerSecond, refusalsAtOnce),
			outcomes: rate.NewLimiter(outcomesPerSecond, mostOutcomes),
			unearned: rate.NewLimiter(unearnedOutcomesPerMinute/60.0, unearnedOutcomesAtOnce),
		})
	}
	return guard.(*floodGuard)
}

// takeOutcomes counts n outcomes, or returns how long it is until they can be.
func (f *floodGuard) takeOutcomes(now time.Time, n int) (wait time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earned := int(min(f.earned.Load(), int64(n)))
	paced, unearned := f.outcomes.ReserveN(now, n), f.unearned.ReserveN(now, n-earned)
	if wait = max(paced.DelayFrom(now), unearned.DelayFrom(now)); wait > 0 {
		paced.CancelAt(now)
		unearned.CancelAt(now)
		return wait
	}
	f.earned.Add(-int64(earned))
	return 0
}

func (x *exchange) admitOutcomes(n int) *wire.Error {
	team := x.caller.Team.Name
	wait := x.g.floodGuardOf(team).takeOutcomes(time.Now(), n)
	if wait == 0 {
		return nil
	}
	sleep(x.client.Context(), refusalDelay, nil) // reading them was not free either
	return wire.Errorf(http.StatusTooManyRequests, wire.CodeRateLimit,
		"Team %s has sent too many outcomes, and none of these was stored. It may send %d for each answer and %d a minute more, at %d a second at most. "+
			"Try again after the time in Retry-After.", team, outcomesPerAnswer, unearnedOutcomesPerMinute, outcomesPerSecond).After(wait)
}

// guardAgainstFloods follows a request's record.
func (x *exchange) guardAgainstFloods() {
	guard := x.g.floodGuardOf(x.record.Team)
	switch r := &x.record; {
	case r.Result == meter.Answered:
		guard.earned.Add(outcomesPerAnswer)
	case r.Status >= http.StatusBadRequest && r.Result != meter.Cancelled && !guard.refusals.Allow():
		x.dropDraft()
		sleep(x.client.Context(), refusalDelay, nil)
	}
}
