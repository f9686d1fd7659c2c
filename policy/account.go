package policy

import (
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// Account keeps one team within its limits and its budget. A request takes a
// hold before dispatch, may replace it while it runs, and settles it afterwards.
// Each step is atomic, and is keyed by the request's id, so repeating it changes nothing.
//
// The zero Account allows everything. It is safe for concurrent use.
type Account struct {
	mu               sync.Mutex
	concurrency      int
	requests, tokens bucket
	budget           budget
	holds            holdTable

	// These are learned from the requests that were served.
	answers   AnswerLengths
	usualTime time.Duration
}

// State is what a team has left.
type State struct {
	Requests, Tokens RateState
	Concurrency      int // the limit on open requests, or 0
	Budget           BudgetState
	Load
	Answers AnswerLengths
	// Alone says that the shared store does not answer, so these figures are one gateway's share.
	Alone bool
	// StoreLate says, while Alone is set, that the store may only be slow, and about to answer.
	StoreLate bool
}

// AnswerLengths is how long a team's recent answers were, in tokens for each choice.
type AnswerLengths struct{ Usual, Longest float64 }

// Cause is why a hold was refused. The script in redisquota uses the same numbers.
type Cause uint8

// The causes. All but BudgetSpent pass by themselves within moments.
const (
	Granted Cause = iota
	TooManyRequests
	TooManyTokens
	TooManyOpen
	BudgetHeld // what is left of the budget is held for open requests
	BudgetSpent
	OverdraftTaken // another request has the overdraft
	StoreDown      // the shared store does not answer, and the gateway may not go on alone
)

// Decision is an account's answer to a request for a hold.
type Decision struct {
	Cause      Cause
	RetryAfter time.Duration
	// StoreWait is the hold's StoreWait, plus the time that this decision took in a shared store.
	StoreWait time.Duration
	// State is that of the account after the decision.
	State
}

// Usage is what a request that had a hold really used.
type Usage struct {
	ID      string
	Arrival time.Time // decides the budget's period, as it does in the ledger
	// Counts says that the request counts towards the limit on requests. If not, the team gets it back.
	Counts         bool
	Prompt, Output int64 // tokens
	Choices        int64 // how many answers Output is the sum of
	Cost           money.USD
}

// Configure puts a team's limits and budget into force, and keeps what it has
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

// Take sets aside all of a hold, or nothing. If the request already has a hold,
// the new one replaces it. If the new one is refused, the old one stands.
func (a *Account) Take(now time.Time, h Hold) Decision {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	var d Decision
	change := a.holds.change(&h)
	d.Cause, d.RetryAfter = a.judgeLocked(now, &change)
	if d.Cause == Granted {
		if !change.Replaces {
			a.requests.take(1)
		}
		a.tokens.take(change.MoreTokens)
		a.holds.grant(now, &change, Fills{a.requests.fills, a.tokens.fills})
	}
	d.State = a.stateLocked()
	return d
}

// judgeLocked must agree with the function judge in redisquota's script.
func (a *Account) judgeLocked(now time.Time, c *HoldChange) (Cause, time.Duration) {
	if c.Covered {
		return Granted, 0
	}
	s := a.stateLocked()
	free := s.Budget.free(c.Downshifted)
	var kept Amount
	if !c.Replaces {
		kept = s.keptForGrowth(free)
	}
	cause := s.Budget.judge(c, free-kept.Cost)
	if cause == Granted && c.MoreLoad.Overdrafts > 0 && s.Overdrafts > 0 {
		cause = OverdraftTaken
	}
	wait := a.retryAfterLocked(now, cause)
	if cause == BudgetSpent {
		return cause, wait
	}
	if !c.Replaces || c.MoreTokens > 0 {
		if tokenWait := a.tokens.wait(c.MoreTokens + kept.Tokens); tokenWait > wait {
			cause, wait = TooManyTokens, tokenWait
		}
	}
	if !c.Replaces {
		// A request is refused at once for these two limits, so they outrank the causes that it would wait out.
		if requestWait := a.requests.wait(1); requestWait > 0 {
			return TooManyRequests, max(wait, requestWait)
		}
		if a.concurrency > 0 && s.Open >= a.concurrency {
			return TooManyOpen, max(wait, a.retryAfterLocked(now, TooManyOpen))
		}
	}
	return cause, wait
}

// keptForGrowth returns what new requests must leave free, so that they do not
// starve the streams that are under way.
func (s *State) keptForGrowth(freeBudget money.USD) Amount {
	return Amount{min(s.Growth.Tokens, s.Tokens.Limit/4), min(s.Growth.Cost, max(freeBudget+s.Slack.Cost, 0)/2)}
}

// retryAfterLocked returns how long a refusal will last, for the causes other than a rate limit.
func (a *Account) retryAfterLocked(now time.Time, cause Cause) time.Duration {
	switch {
	case cause == Granted:
		return 0
	case cause == BudgetSpent:
		return a.budget.period.End.Sub(now)
	case a.usualTime == 0:
		return time.Second
	}
	untilOneEnds := a.usualTime / time.Duration(max(a.holds.load.Open, 1))
	return min(max(untilOneEnds, 100*time.Millisecond), time.Minute)
}

// Renew puts off the expiry of a request's hold.
func (a *Account) Renew(id string, expires time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holds.renew(id, expires)
}

// Settle replaces a hold with what its request used. It must come before the
// request's record can be in the ledger, or a recount could count it twice.
func (a *Account) Settle(now time.Time, u Usage) State {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	if held, ok := a.holds.remove(u.ID); ok {
		a.tokens.correct(held.tokens, u.Prompt+u.Output)
		a.budget.spend(u.Arrival, u.Cost)
		if u.Counts {
			a.learnLocked(now.Sub(held.taken), u.Output, u.Choices)
		} else {
			a.requests.correct(held.request, 0)
		}
	}
	return a.stateLocked()
}

func (a *Account) learnLocked(took time.Duration, output, choices int64) {
	a.usualTime = movingMean(a.usualTime, took)
	if output > 0 && choices > 0 {
		const fade = 255.0 / 256
		length := float64(output) / float64(choices)
		a.answers = AnswerLengths{Usual: movingMean(a.answers.Usual, length), Longest: max(length, a.answers.Longest*fade)}
	}
}

// movingMean moves a mean towards a new sample. A mean of 0 has had no samples yet.
func movingMean[T float64 | time.Duration](mean, sample T) T {
	const memory = 8
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/memory
}

// State returns what the team has left.
func (a *Account) State(now time.Time) State {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	return a.stateLocked()
}

func (a *Account) stateLocked() State {
	s := State{
		Requests: a.requests.state(), Tokens: a.tokens.state(), Concurrency: a.concurrency,
		Budget: a.budget.state(), Load: a.holds.load, Answers: a.answers,
	}
	if s.Budget.Terms != nil {
		s.Budget.Held = a.holds.load.Held
	}
	return s
}

// Alerts returns the budget's alerts, as shares of it, that spending has passed
// since the last call. It also returns the budget's state, and the value to store.
func (a *Account) Alerts(now time.Time) ([]float64, BudgetState, Alerted) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	b := &a.budget
	due := b.dueAlerts()
	if len(due) > 0 {
		b.alerted = Alerted{Period: b.period, USD: b.terms.USD, Share: due[len(due)-1]}
	}
	return due, b.state(), b.alerted
}

// advanceLocked brings the account up to now.
func (a *Account) advanceLocked(now time.Time) {
	a.requests.refill(now)
	a.tokens.refill(now)
	a.budget.roll(now)
	if !now.Before(a.holds.nextSweep) {
		a.holds.sweep(now)
	}
}
