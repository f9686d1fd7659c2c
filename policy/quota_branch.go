package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// Branch is one gateway's part of an account that several share through a
// store. It knows its own holds by their ids, and the rest as the store last
// told it. The store hears only totals, so a report that is lost or repeated
// leaves no hold behind.
//
// While the store answers, a claim becomes a [Bid] and is judged there.
// Between [Branch.Leave] and [Branch.Rejoin] the branch decides alone.
//
// The zero Branch allows everything. It is not safe for concurrent use.
type Branch struct {
	account       Account // whose load includes the others'
	limits        config.TeamLimits
	others        Load
	othersLongest float64 // answer

	// What the store has yet to hear.
	period           Period
	spent            money.USD
	requests, tokens []Correction

	share *share // nil unless alone
}

// Correction gives back to a bucket, or takes more from it if it is negative.
// Nothing is given back if the bucket has been full since it had so many Fills.
type Correction struct {
	Amount int64
	Fills  uint64
}

// Bucket is the state of a bucket.
type Bucket struct {
	Left  float64
	Fills uint64
}

// Report is what a branch tells the store.
type Report struct {
	Limits config.TeamLimits
	Terms  *config.Budget
	Period Period

	Load      Load
	Longest   float64 // of its recent answers
	UsualTime time.Duration
	// RequestsLeft and TokensLeft are for a store that has lost its own.
	RequestsLeft, TokensLeft float64

	// Since the last report.
	Spent            money.USD
	Requests, Tokens []Correction
}

// Fills says how often each bucket has come to be full.
type Fills struct{ Requests, Tokens uint64 }

// Totals are the store's answer to a report.
type Totals struct {
	Period           Period
	Requests, Tokens Bucket
	Others           Load
	OthersLongest    float64
	Spent            money.USD
}

// Configure is [Account.Configure].
func (b *Branch) Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool) {
	b.limits = limits
	if b.share != nil {
		limits = b.share.of(limits)
	}
	recount = b.account.Configure(now, limits, terms, zone)
	b.advance(now)
	return recount
}

func (b *Branch) advance(now time.Time) {
	b.account.advanceLocked(now)
	if period := b.account.budget.period; !period.Equal(b.period) {
		if b.period, b.spent = period, 0; b.share != nil {
			b.share.spent = 0
		}
	}
	b.divideBudget()
}

// Report returns the branch's totals, and what has changed since the last call.
func (b *Branch) Report(now time.Time) Report {
	b.advance(now)
	a := &b.account
	r := Report{
		Limits: b.limits, Terms: a.budget.terms, Period: b.period,
		Load: a.load.minus(b.others), Longest: a.answers.Longest, UsualTime: a.usualTime,
		RequestsLeft: a.requests.level, TokensLeft: a.tokens.level,
		Spent: b.spent, Requests: b.requests, Tokens: b.tokens,
	}
	if b.share != nil { // Rejoin takes off what was used
		r.RequestsLeft, r.TokensLeft = float64(b.limits.RequestsPerMinute), float64(b.limits.TokensPerMinute)
	}
	b.spent, b.requests, b.tokens = 0, nil, nil
	return r
}

// Bid prepares a claim to go with the report that was just made.
func (b *Branch) Bid(c Claim) Bid { return b.account.bidLocked(&c) }

// Accept keeps the hold that a bid has won.
func (b *Branch) Accept(now time.Time, bid *Bid, from Fills) { b.account.grantLocked(now, bid, from) }

// Follow takes in the store's totals.
func (b *Branch) Follow(now time.Time, t Totals) {
	b.advance(now)
	a := &b.account
	a.requests.follow(t.Requests)
	a.tokens.follow(t.Tokens)
	b.setOthers(t.Others)
	b.othersLongest = t.OthersLongest
	if t.Period.Equal(b.period) {
		a.budget.spent = plus(t.Spent, b.spent)
	}
}

func (b *bucket) follow(l Bucket) { b.level, b.fills = min(l.Left, b.size), l.Fills }

func (b *Branch) setOthers(others Load) {
	b.account.load, b.others = b.account.load.minus(b.others).plus(others), others
}

// Settle is [Account.Settle]. It also returns what the budget's period was charged.
func (b *Branch) Settle(now time.Time, o Outcome) (charged money.USD) {
	b.advance(now)
	h, open := b.account.holds[o.ID]
	if !open {
		return 0
	}
	var requests int64
	if !o.Counts {
		requests = h.request.amount
	}
	tokens := h.tokens.amount - o.Prompt - o.Output
	if b.share != nil {
		b.share.requests, b.share.tokens = b.share.requests-requests, b.share.tokens-tokens
	} else {
		b.requests, b.tokens = corrected(b.requests, requests, h.request), corrected(b.tokens, tokens, h.tokens)
	}
	before := b.account.budget.spent
	charged = b.account.Settle(now, o).Budget.Spent - before
	if b.spent = plus(b.spent, charged); b.share != nil {
		b.share.spent = plus(b.share.spent, charged)
	}
	return charged
}

func corrected(list []Correction, amount int64, of debit) []Correction {
	if amount == 0 {
		return list
	}
	return append(list, Correction{amount, of.fills})
}

// Line is [Account.Line]. It needs no lock.
func (b *Branch) Line() *Line { return b.account.Line() }

// Renew is [Account.Renew].
func (b *Branch) Renew(id string, expires time.Time) { b.account.Renew(id, expires) }

// Alerts is [Account.Alerts].
func (b *Branch) Alerts(now time.Time) ([]float64, Balance, Alerted) { return b.account.Alerts(now) }

// Standing is [Account.Standing].
func (b *Branch) Standing(now time.Time) Standing {
	b.advance(now)
	s := b.account.standingLocked()
	s.Alone, s.Late = b.share != nil, b.share != nil && !b.share.givenUp
	s.Answers.Longest = max(s.Answers.Longest, b.othersLongest)
	return s
}
