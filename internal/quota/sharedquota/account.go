package sharedquota

import (
	"errors"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

// Account is a [policy.Account] that gateways share. It is safe for concurrent use.
type Account struct {
	keeper *Keeper
	key    string

	mu      sync.Mutex
	branch  policy.Branch
	book    book
	lane    *lane
	leftAt  time.Time // when it last went on alone
	retired bool      // the team has no limits any more
	// tight says that a request may be refused for what another has not given back yet.
	tight bool

	next, sent *exchange     // each may be nil
	number     int64         // of the last message
	sentPeriod policy.Period // that it was about
	inStep     bool          // Redis has had it
	compare    bool          // the next one is to compare books
}

// Configure is [policy.Account.Configure].
func (a *Account) Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.retired = terms == nil && limits == config.TeamLimits{}
	a.tight = terms != nil || limits.Concurrency > 0
	recount = a.branch.Configure(now, limits, terms, zone)
	if known := a.branch.Standing(now).Budget.Spent; recount && known > 0 {
		// A longer period starts with the shorter one's spending, as a count that any real one replaces.
		a.turnBookLocked(now)
		a.book.recount(&policy.Count{Spent: known, Taken: time.UnixMilli(1), Repricings: unknownPricing})
	}
	return recount
}

// Hold is [policy.Account.Hold]. It takes one round trip, which concurrent
// claims share, or none while Redis is down.
func (a *Account) Hold(now time.Time, c policy.Claim) policy.Verdict {
	began, p := time.Now(), &plea{claim: c}
	a.mu.Lock()
	defer a.mu.Unlock()
	var e *exchange
	if !a.branch.Alone() {
		e = a.nextLocked()
		e.pleas = append(e.pleas, p)
		a.mu.Unlock()
		await(e.done, a.keeper.link.Settings.Timeout-c.Waited)
		a.mu.Lock()
		now = a.keeper.now()
	}
	if !p.decided {
		a.leaveLocked(now, errSlow)
		a.decideAloneLocked(now, p)
	}
	p.verdict.Waited = c.Waited
	if e != nil {
		p.verdict.Waited += time.Since(began)
	}
	return p.verdict
}

func (a *Account) decideAloneLocked(now time.Time, p *plea) {
	p.decided = true
	if a.keeper.link.Settings.WhenDown == config.DownRefuse && !a.branch.Bid(p.claim).Again {
		p.verdict = policy.Verdict{Cause: policy.StoreDown, RetryAfter: beatEvery, Standing: a.branch.Standing(now)}
		return
	}
	p.verdict = a.branch.HoldAlone(now, p.claim, p.sent)
}

// leaveLocked opens the breaker, and lets go of everyone who waits.
func (a *Account) leaveLocked(now time.Time, cause error) {
	if !a.branch.Alone() {
		a.branch.Leave(now, a.keeper.link.Gateways())
		a.leftAt = time.Now()
		a.keeper.noteAlone(cause)
	}
	if !errors.Is(cause, errSlow) {
		a.branch.GiveUp()
	}
	for _, e := range []*exchange{a.sent, a.next} {
		if e != nil {
			for _, p := range e.pleas {
				if !p.decided {
					a.decideAloneLocked(now, p)
				}
			}
			e.release()
		}
	}
}

// Settle is [policy.Account.Settle]. It waits for nothing, and [Account.Flush] should follow.
func (a *Account) Settle(now time.Time, o policy.Outcome) policy.Standing {
	a.mu.Lock()
	defer a.mu.Unlock()
	if charged := a.branch.Settle(now, o); charged > 0 {
		a.turnBookLocked(now)
		a.book.charge(o.Arrival, charged)
	}
	return a.branch.Standing(now)
}

// Flush tells Redis what has been settled. If another gateway could refuse the
// caller's next request for not knowing it, Flush waits for that, with what
// patience the request has left.
func (a *Account) Flush(waited time.Duration) { a.exchange(waited, false) }

// Refresh brings the standing up to the moment, if Redis answers in time.
func (a *Account) Refresh() { a.exchange(0, true) }

func (a *Account) exchange(waited time.Duration, always bool) {
	a.mu.Lock()
	if a.branch.Alone() {
		a.mu.Unlock()
		return
	}
	done, wait := a.nextLocked().done, always || a.tight
	a.mu.Unlock()
	if wait {
		await(done, a.keeper.link.Settings.Timeout-waited)
	}
}

// await waits in short steps. One that overruns counts for little: it is then
// the process that has stalled, and Redis's reply may be waiting to be read.
func await(done <-chan struct{}, patience time.Duration) {
	const step = 5 * time.Millisecond
	for patience > 0 {
		began := time.Now()
		select {
		case <-done:
			return
		case <-time.After(min(step, patience)):
			patience -= min(time.Since(began), 2*step)
		}
	}
}

// Line is [policy.Account.Line]. Each gateway has its own.
func (a *Account) Line() *policy.Line { return a.branch.Line() }

// Renew is [policy.Account.Renew].
func (a *Account) Renew(id string, expires time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.branch.Renew(id, expires)
}

// Standing is [policy.Account.Standing]. What other gateways did in the last second may be missing.
func (a *Account) Standing(now time.Time) policy.Standing {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.branch.Standing(now)
}

// Alerts is [policy.Account.Alerts].
func (a *Account) Alerts(now time.Time) ([]float64, policy.Balance, policy.Alerted) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.branch.Alerts(now)
}

// ToRecount is [policy.Account.ToRecount].
func (a *Account) ToRecount(now time.Time) (span policy.Period, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.branch.ToRecount(now)
}

// Doubt is [policy.Account.Doubt]. It has nothing to note, since a count says which prices it is at.
func (a *Account) Doubt(now time.Time) (recount bool) {
	_, recount = a.ToRecount(now)
	return recount
}

// Recount is [policy.Account.Recount]. The count goes to Redis with the next message.
func (a *Account) Recount(now time.Time, c policy.Count) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.branch.Recount(now, c) {
		a.turnBookLocked(now)
		a.book.recount(&c)
		a.compare = true
	}
}

func (a *Account) turnBookLocked(now time.Time) {
	period, _ := a.branch.ToRecount(now)
	a.book.turnTo(period)
}
