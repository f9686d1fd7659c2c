package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// LocalAccount is one gateway's copy of an account that several share through a
// store. It knows its own holds by their ids, and the other gateways' as the totals
// that the store last sent. The store is told only totals too, so a report that is
// lost or repeated leaves no hold behind.
//
// While the store answers, each hold is judged there, as a [HoldChange]. Between
// [LocalAccount.GoAlone] and [LocalAccount.Rejoin] the gateway judges holds itself,
// against its share of the limits and the budget.
//
// The zero LocalAccount allows everything. It is not safe for concurrent use.
type LocalAccount struct {
	account       Account // its load includes the other gateways'
	limits        config.TeamLimits
	others        Load
	othersLongest float64 // the longest recent answer on the other gateways

	// The store has not been told of these yet.
	period           calendar.Period
	spent            money.USD
	requests, tokens []Correction

	share *share // nil unless the gateway is alone
}

// Correction gives an amount back to a bucket, or takes more if it is negative.
// Fills dates the debit: nothing is given back if the bucket has been full since.
type Correction struct {
	Amount int64
	Fills  uint64
}

// Report is what a gateway tells the store.
type Report struct {
	Limits config.TeamLimits
	Terms  *config.Budget
	Period calendar.Period

	Load      Load
	Longest   float64 // the longest recent answer
	UsualTime time.Duration
	// A store that has lost its buckets starts again from these.
	RequestsLeft, TokensLeft float64

	// These are what has changed since the last report.
	Spent            money.USD
	Requests, Tokens []Correction
}

// Totals are the store's answer to a report.
type Totals struct {
	Period           calendar.Period
	Requests, Tokens BucketLevel
	Others           Load
	OthersLongest    float64
	Spent            money.USD
}

// BucketLevel is what is left in one of the store's buckets, and how often that has become full.
type BucketLevel struct {
	Left  float64
	Fills uint64
}

// Configure is [Account.Configure].
func (l *LocalAccount) Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool) {
	l.limits = limits
	if l.share != nil {
		limits = l.share.of(limits)
	}
	recount = l.account.Configure(now, limits, terms, zone)
	l.advance(now)
	return recount
}

func (l *LocalAccount) advance(now time.Time) {
	l.account.advanceLocked(now)
	if period := l.account.budget.period; !period.Equal(l.period) {
		l.period, l.spent = period, 0
		if l.share != nil {
			l.share.spent = 0
		}
	}
	l.divideBudget()
}

// Report returns the gateway's totals, and what has changed since the last call.
func (l *LocalAccount) Report(now time.Time) Report {
	l.advance(now)
	a := &l.account
	r := Report{
		Limits: l.limits, Terms: a.budget.terms, Period: l.period,
		Load: a.holds.load.minus(l.others), Longest: a.answers.Longest, UsualTime: a.usualTime,
		RequestsLeft: a.requests.level, TokensLeft: a.tokens.level,
		Spent: l.spent, Requests: l.requests, Tokens: l.tokens,
	}
	if l.share != nil { // the buckets are only a share; Rejoin will take off what was used
		r.RequestsLeft, r.TokensLeft = float64(l.limits.RequestsPerMinute), float64(l.limits.TokensPerMinute)
	}
	l.spent, l.requests, l.tokens = 0, nil, nil
	return r
}

// Change prepares a hold for the store to judge, along with the report that was just made.
func (l *LocalAccount) Change(h Hold) HoldChange { return l.account.holds.change(&h) }

// Grant keeps a hold that the store has granted.
func (l *LocalAccount) Grant(now time.Time, c *HoldChange, fills Fills) {
	l.account.holds.grant(now, c, fills)
}

// Update takes in the store's totals.
func (l *LocalAccount) Update(now time.Time, t Totals) {
	l.advance(now)
	a := &l.account
	a.requests.level, a.requests.fills = min(t.Requests.Left, a.requests.size), t.Requests.Fills
	a.tokens.level, a.tokens.fills = min(t.Tokens.Left, a.tokens.size), t.Tokens.Fills
	l.setOthers(t.Others)
	l.othersLongest = t.OthersLongest
	if t.Period.Equal(l.period) {
		a.budget.spent = addCosts(t.Spent, l.spent)
	}
}

func (l *LocalAccount) setOthers(others Load) {
	holds := &l.account.holds
	holds.load = holds.load.minus(l.others).plus(others)
	l.others = others
}

// Settle is [Account.Settle], but returns what the budget's present period was charged.
func (l *LocalAccount) Settle(now time.Time, u Usage) (charged money.USD) {
	l.advance(now)
	held, ok := l.account.holds.byID[u.ID]
	if !ok {
		return 0
	}
	var requestsBack int64
	if !u.Counts {
		requestsBack = held.request.amount
	}
	tokensBack := held.tokens.amount - u.Prompt - u.Output
	before := l.account.budget.spent
	charged = l.account.Settle(now, u).Budget.Spent - before
	l.spent = addCosts(l.spent, charged)
	if l.share != nil {
		l.share.requests -= requestsBack
		l.share.tokens -= tokensBack
		l.share.spent = addCosts(l.share.spent, charged)
	} else {
		l.requests = appendCorrection(l.requests, requestsBack, held.request)
		l.tokens = appendCorrection(l.tokens, tokensBack, held.tokens)
	}
	return charged
}

func appendCorrection(list []Correction, amount int64, of debit) []Correction {
	if amount == 0 {
		return list
	}
	return append(list, Correction{amount, of.fills})
}

// Renew is [Account.Renew].
func (l *LocalAccount) Renew(id string, expires time.Time) { l.account.Renew(id, expires) }

// Alerts is [Account.Alerts].
func (l *LocalAccount) Alerts(now time.Time) ([]float64, BudgetState, Alerted) {
	return l.account.Alerts(now)
}

// State is [Account.State].
func (l *LocalAccount) State(now time.Time) State {
	l.advance(now)
	s := l.account.stateLocked()
	s.Alone = l.share != nil
	s.StoreLate = s.Alone && !l.share.storeGone
	s.Answers.Longest = max(s.Answers.Longest, l.othersLongest)
	return s
}

// PeriodToRecount returns the budget's whole period, since one gateway never sees every request.
func (l *LocalAccount) PeriodToRecount(now time.Time) (period calendar.Period, ok bool) {
	l.advance(now)
	return l.period, l.account.budget.terms != nil
}

// Recount takes in a count, if it is of the present period. The store adds up
// all the gateways' counts, and this one serves until it has.
func (l *LocalAccount) Recount(now time.Time, c Count) (taken bool) {
	if period, ok := l.PeriodToRecount(now); !ok || !period.Equal(c.Period) {
		return false
	}
	budget := &l.account.budget
	if more := c.Spent - budget.spent; more > 0 {
		budget.spent = c.Spent
		if l.share != nil { // the other gateways have spent it, out of their shares
			others := &budget.othersShare
			*others = othersShare{max(others.ofBudget-more, 0), max(others.ofCeiling-max(more-others.ofBudget, 0), 0)}
		}
	}
	budget.counted = budget.counted || c.Complete
	budget.restoreAlerted(c.Alerted)
	return true
}
