package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/money"
)

// Amount is a part of a team's tokens a minute and of its budget.
type Amount struct {
	Tokens int64
	Cost   money.USD
}

func (a Amount) plus(b Amount) Amount  { return Amount{a.Tokens + b.Tokens, a.Cost + b.Cost} }
func (a Amount) minus(b Amount) Amount { return Amount{a.Tokens - b.Tokens, a.Cost - b.Cost} }

// Claim is what a request asks of its team's account.
type Claim struct {
	ID      string
	Expires time.Time // when the hold lapses, unless it is renewed

	// Hold is the most that the request will use without asking again.
	Hold Amount
	// Slack is the part of Hold that may well come back.
	Slack Amount
	// Growth is what a stream may soon ask for besides. New requests leave room for it.
	Growth Amount

	// Overdraft asks to run to the end, whatever that takes. One request of a team
	// can have it at a time, which is why a limit is passed by one request at most.
	Overdraft bool
	// Downshifted judges the claim by the budget's ceiling.
	Downshifted bool

	// Waited is how long the request has already waited for a shared store.
	Waited time.Duration
}

// Load is the sum of open requests' claims.
type Load struct {
	Open, Overdrafts int
	Held             money.USD // tokens are not here, since a hold takes them out of the bucket
	Slack, Growth    Amount
}

func (l Load) plus(m Load) Load {
	return Load{l.Open + m.Open, l.Overdrafts + m.Overdrafts, l.Held + m.Held, l.Slack.plus(m.Slack), l.Growth.plus(m.Growth)}
}

func (l Load) minus(m Load) Load {
	return Load{l.Open - m.Open, l.Overdrafts - m.Overdrafts, l.Held - m.Held, l.Slack.minus(m.Slack), l.Growth.minus(m.Growth)}
}

// Outcome is what became of a request that had a hold.
type Outcome struct {
	ID      string
	Arrival time.Time // decides the budget's period, as it does in the ledger
	Counts  bool      // false gives back the request itself
	Prompt  int64
	Output  int64
	Choices int64 // that the output is the sum of
	Cost    money.USD
}

// Cause is why a claim was refused.
type Cause uint8

// The causes. All but BudgetSpent pass by themselves within moments.
const (
	Granted Cause = iota
	TooManyRequests
	TooManyTokens
	TooManyOpen
	BudgetHeld // what is left is held for open requests
	BudgetSpent
	OverdraftTaken // another request has it
	StoreDown      // the shared store does not answer, and the gateway may not go on alone
)

// Verdict is the answer to a claim.
type Verdict struct {
	Cause      Cause
	RetryAfter time.Duration
	Waited     time.Duration // the claim's, and what this verdict took
	Standing
}

// Standing is what a team has left.
type Standing struct {
	Requests, Tokens Allowance
	Concurrency      int // the limit, or 0
	Budget           Balance
	Load
	Answers Answers
	// Alone says that a shared store does not answer, so this is one gateway's share.
	Alone bool
	// Late says, with Alone, that the store may be about to answer.
	Late bool
}

// Answers is how long a team's recent answers were, in tokens for each choice.
type Answers struct{ Usual, Longest float64 }

func (a *Answers) learn(tokens float64) {
	const fade = 255.0 / 256
	a.Usual, a.Longest = towards(a.Usual, tokens), max(tokens, a.Longest*fade)
}

// towards moves a mean, which starts at its first sample.
func towards[T float64 | time.Duration](mean, sample T) T {
	const memory = 8
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/memory
}
