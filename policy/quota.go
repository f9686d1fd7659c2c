package policy

import (
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// Account holds one team to its limits and its budget. A request takes a hold
// before dispatch, may change it while it runs, and settles it afterwards. Each
// is one atomic step, keyed by the request's id so that repeating it changes
// nothing, and gives back the team's standing. [Need] says how large a hold
// should be. For several gateways there is [Branch].
//
// The zero Account allows everything. It is safe for concurrent use.
type Account struct {
	mu               sync.Mutex
	concurrency      int
	requests, tokens bucket
	budget           budget

	holds     map[string]hold
	load      Load      // of the holds that have not expired
	nextSweep time.Time // no hold expires before it

	// These are learned from the requests that were served.
	answers   Answers
	usualTime time.Duration

	line Line
}

// Line returns the line in which the team's requests wait for room.
func (a *Account) Line() *Line { return &a.line }

// Configure puts a team's limits and budget into force, keeping what it has
// used. It reports whether the budget now covers time that the account has not
// been counting, which calls for [Account.Recount].
func (a *Account) Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	a.concurrency = limits.Concurrency
	a.requests.resize(now, limits.RequestsPerMinute)
	a.tokens.resize(now, limits.TokensPerMinute)
	return a.budget.configure(now, terms, zone)
}

// Hold takes all that a claim needs, or nothing. A claim whose id has a hold
// already replaces that hold; if it is refused, the old hold stands.
func (a *Account) Hold(now time.Time, c Claim) Verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	var v Verdict
	bid := a.bidLocked(&c)
	if v.Cause, v.RetryAfter = a.judgeLocked(now, &bid); v.Cause == Granted {
		if !bid.Again {
			a.requests.take(1)
		}
		a.tokens.take(bid.Tokens)
		a.grantLocked(now, &bid, Fills{a.requests.fills, a.tokens.fills})
	}
	v.Standing = a.standingLocked()
	return v
}

// judgeLocked has a twin in sharedquota's script.
func (a *Account) judgeLocked(now time.Time, b *Bid) (Cause, time.Duration) {
	if b.Covered {
		return Granted, 0
	}
	s := a.standingLocked()
	free := s.Budget.free(b.Downshifted)
	var kept Amount
	if !b.Again {
		kept = s.keptForGrowth(free)
	}
	cause := s.Budget.judge(b, free-kept.Cost)
	if cause == Granted && b.Change.Overdrafts > 0 && s.Overdrafts > 0 {
		cause = OverdraftTaken
	}
	wait := a.waitForLocked(now, cause)
	if cause == BudgetSpent {
		return cause, wait
	}
	if !b.Again || b.Tokens > 0 {
		if tokenWait := a.tokens.wait(b.Tokens + kept.Tokens); tokenWait > wait {
			cause, wait = TooManyTokens, tokenWait
		}
	}
	if !b.Again {
		// No settling makes room under these, so they outrank the causes that are worth waiting out.
		if requestWait := a.requests.wait(1); requestWait > 0 {
			return TooManyRequests, max(wait, requestWait)
		}
		if a.concurrency > 0 && s.Open >= a.concurrency {
			return TooManyOpen, max(wait, a.waitForLocked(now, TooManyOpen))
		}
	}
	return cause, wait
}

// keptForGrowth returns what new requests must leave, so that they do not starve
// the streams under way. Free is the budget's.
func (s *Standing) keptForGrowth(free money.USD) Amount {
	return Amount{min(s.Growth.Tokens, s.Tokens.Limit/4), min(s.Growth.Cost, max(free+s.Slack.Cost, 0)/2)}
}

// waitForLocked returns how long a refusal that is not a rate's will last.
func (a *Account) waitForLocked(now time.Time, cause Cause) time.Duration {
	switch {
	case cause == Granted:
		return 0
	case cause == BudgetSpent:
		return a.budget.period.End.Sub(now)
	case a.usualTime == 0:
		return time.Second
	}
	// This is how often one of the open requests ends.
	return min(max(a.usualTime/time.Duration(max(a.load.Open, 1)), 100*time.Millisecond), time.Minute)
}

// Renew keeps a hold until later.
func (a *Account) Renew(id string, expires time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h, ok := a.holds[id]; ok {
		h.open, h.expires = true, expires
		a.keepLocked(id, h)
	}
}

// Settle replaces a hold with what its request used. It must come before the
// request's record can be in the ledger, or a recount could count it twice.
func (a *Account) Settle(now time.Time, o Outcome) Standing {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	if h, ok := a.holds[o.ID]; ok {
		delete(a.holds, o.ID)
		a.load = a.load.minus(h.load())
		if !o.Counts {
			a.requests.correct(h.request, 0)
		}
		a.tokens.correct(h.tokens, o.Prompt+o.Output)
		a.budget.spend(o.Arrival, o.Cost)
		if o.Counts {
			a.learnLocked(now.Sub(h.taken), o.Output, o.Choices)
		}
	}
	return a.standingLocked()
}

func (a *Account) learnLocked(took time.Duration, output, choices int64) {
	a.usualTime = towards(a.usualTime, took)
	if output > 0 && choices > 0 {
		a.answers.learn(float64(output) / float64(choices))
	}
}

// Standing returns what the team has left.
func (a *Account) Standing(now time.Time) Standing {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	return a.standingLocked()
}

func (a *Account) standingLocked() Standing {
	s := Standing{
		Requests: a.requests.allowance(), Tokens: a.tokens.allowance(), Concurrency: a.concurrency,
		Budget: a.budget.balance(), Load: a.load, Answers: a.answers,
	}
	if s.Budget.Terms != nil {
		s.Budget.Held = a.load.Held
	}
	return s
}

// advanceLocked brings the account up to now.
func (a *Account) advanceLocked(now time.Time) {
	a.requests.refill(now)
	a.tokens.refill(now)
	a.budget.roll(now)
	if !now.Before(a.nextSweep) {
		a.sweepLocked(now)
	}
}
