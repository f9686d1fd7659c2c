package redisquota

import (
	"errors"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

// Account is a [policy.Account] that gateways share. It is safe for concurrent use.
type Account struct {
	store *Store
	key   string

	mu         sync.Mutex
	local      policy.LocalAccount
	spending   spending
	sender     *sender
	aloneSince time.Time // in real time
	retired    bool      // the team has no limits any more
	// flushWaits says that one request can be refused for what another has not given back yet.
	flushWaits bool

	// One call is under way at a time, and the next gathers what happens meanwhile. Each may be nil.
	sent, next *call
	number     int64           // the number of the last message
	sentPeriod calendar.Period // the budget's period in that message
	inSync     bool            // Redis has had that message, so the next may build on it
	merge      bool            // the next message is to merge the spending with Redis's
}

// Configure is [policy.Account.Configure].
func (a *Account) Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.retired = terms == nil && limits == config.TeamLimits{}
	a.flushWaits = terms != nil || limits.Concurrency > 0
	recount = a.local.Configure(now, limits, terms, zone)
	if known := a.local.State(now).Budget.Spent; recount && known > 0 {
		// A longer period starts with the shorter one's spending, as a count so old that any real one replaces it.
		a.followPeriodLocked(now)
		a.spending.recount(&policy.Count{Spent: known, Taken: time.UnixMilli(1), Repricings: unknownPricing})
	}
	return recount
}

// Take is [policy.Account.Take]. It makes one round trip, which concurrent
// requests share, or none while Redis is down.
func (a *Account) Take(now time.Time, h policy.Hold) policy.Decision {
	began, p := time.Now(), &pendingHold{hold: h}
	a.mu.Lock()
	defer a.mu.Unlock()
	asksRedis := !a.local.Alone()
	if asksRedis {
		c := a.nextCallLocked()
		c.holds = append(c.holds, p)
		a.mu.Unlock()
		await(c.done, a.store.link.Settings.Timeout-h.StoreWait)
		a.mu.Lock()
		now = a.store.clock.Now()
	}
	if !p.decided {
		a.goAloneLocked(now, errSlow)
		a.decideAloneLocked(now, p)
	}
	p.decision.StoreWait = h.StoreWait
	if asksRedis {
		p.decision.StoreWait += time.Since(began)
	}
	return p.decision
}

func (a *Account) decideAloneLocked(now time.Time, p *pendingHold) {
	p.decided = true
	if a.store.link.Settings.WhenDown == config.DownRefuse && !a.local.Change(p.hold).Replaces {
		p.decision = policy.Decision{Cause: policy.StoreDown, RetryAfter: heartbeatEvery, State: a.local.State(now)}
		return
	}
	p.decision = a.local.TakeAlone(now, p.hold, p.sent)
}

// goAloneLocked stops requests from asking Redis, and decides for all that are waiting for it.
func (a *Account) goAloneLocked(now time.Time, cause error) {
	if !a.local.Alone() {
		a.local.GoAlone(now, a.store.link.Gateways())
		a.aloneSince = time.Now()
		a.store.noteAlone(cause)
	}
	if !errors.Is(cause, errSlow) {
		a.local.GiveUpOnStore()
	}
	for _, c := range []*call{a.sent, a.next} {
		if c != nil {
			for _, p := range c.holds {
				if !p.decided {
					a.decideAloneLocked(now, p)
				}
			}
			c.release()
		}
	}
}

// Settle is [policy.Account.Settle]. It does not call Redis, so [Account.Flush] should follow.
func (a *Account) Settle(now time.Time, u policy.Usage) policy.State {
	a.mu.Lock()
	defer a.mu.Unlock()
	if charged := a.local.Settle(now, u); charged > 0 {
		a.followPeriodLocked(now)
		a.spending.charge(u.Arrival, charged)
	}
	return a.local.State(now)
}

// Flush tells Redis what has been settled. It waits for the answer if another gateway could
// otherwise refuse the client's next request. The time that this request has already waited
// for Redis counts towards the timeout.
func (a *Account) Flush(waited time.Duration) { a.report(waited, false) }

// Refresh brings the account's state up to date, if Redis answers in time.
func (a *Account) Refresh() { a.report(0, true) }

func (a *Account) report(waited time.Duration, alwaysWait bool) {
	a.mu.Lock()
	if a.local.Alone() {
		a.mu.Unlock()
		return
	}
	done, wait := a.nextCallLocked().done, alwaysWait || a.flushWaits
	a.mu.Unlock()
	if wait {
		await(done, a.store.link.Settings.Timeout-waited)
	}
}

// heartbeat returns a call that merges the account's spending with Redis's.
func (a *Account) heartbeat() *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.merge = true
	return a.nextCallLocked()
}

// await waits in short steps. A step that overruns counts for little, because it is
// then this process that has stalled, and Redis's reply may be waiting to be read.
func await(done <-chan struct{}, timeout time.Duration) {
	const step = 5 * time.Millisecond
	for timeout > 0 {
		began := time.Now()
		select {
		case <-done:
			return
		case <-time.After(min(step, timeout)):
			timeout -= min(time.Since(began), 2*step)
		}
	}
}

// Renew is [policy.Account.Renew].
func (a *Account) Renew(id string, expires time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.local.Renew(id, expires)
}

// State is [policy.Account.State]. What other gateways did in the last second may be missing.
func (a *Account) State(now time.Time) policy.State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.local.State(now)
}

// Alerts is [policy.Account.Alerts].
func (a *Account) Alerts(now time.Time) ([]float64, policy.BudgetState, policy.Alerted) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.local.Alerts(now)
}

// PeriodToRecount is [policy.Account.PeriodToRecount].
func (a *Account) PeriodToRecount(now time.Time) (period calendar.Period, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.local.PeriodToRecount(now)
}

// MarkStale is [policy.Account.MarkStale]. It has nothing to mark, since each count says which prices it is at.
func (a *Account) MarkStale(now time.Time) (recount bool) {
	_, recount = a.PeriodToRecount(now)
	return recount
}

// Recount is [policy.Account.Recount]. The count goes to Redis with the next message.
func (a *Account) Recount(now time.Time, c policy.Count) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.local.Recount(now, c) {
		a.followPeriodLocked(now)
		a.spending.recount(&c)
		a.merge = true
	}
}

// HasCountFromRedis reports whether Redis has sent a count of the ledger that this run did
// not make itself. The team's spending is then known, even if the ledger can't be read.
func (a *Account) HasCountFromRedis() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	count := a.spending.inRedis[a.spending.countField()]
	return count != "" && count != a.spending.count
}

func (a *Account) followPeriodLocked(now time.Time) {
	period, _ := a.local.PeriodToRecount(now)
	a.spending.setPeriod(period)
}
