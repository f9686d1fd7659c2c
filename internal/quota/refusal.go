package quota

import (
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// Refusal says why a request was given no hold.
type Refusal struct {
	// Err is what the client is told.
	Err *wire.Error
	// Downshift says that the budget is spent, but lets the request go to a cheaper model instead.
	Downshift bool

	asked     *config.Model
	atCeiling bool
}

// Allows reports whether a request that may be downshifted can go to a model. That must
// cost no more than the one that was asked for, and nothing at all once the ceiling is reached.
func (r *Refusal) Allows(m *config.Model) bool {
	free := m.Price == nil || m.Price.Rates == meter.Rates{}
	return !costsMore(m, r.asked) && (free || !r.atCeiling)
}

func newRefusal(r *Request, e *policy.Estimate, d *policy.Decision) *Refusal {
	cause := d.Cause
	if cause == policy.OverdraftTaken { // the client is told of the limit that it would have passed
		cause = policy.TooManyTokens
		if e.ShortOfMoney(&d.State) {
			cause = policy.BudgetHeld
		}
	}
	refusal := &Refusal{Err: errRefused(r.Team.Name, cause, &d.State).After(d.RetryAfter), asked: r.Asked}
	if budget := r.Team.Budget; cause == policy.BudgetSpent && budget != nil && budget.WhenSpent == config.SpentDownshift && r.Model == r.Asked {
		refusal.Downshift, refusal.atCeiling = true, d.Budget.Spent >= d.Budget.Limit(true)
	}
	return refusal
}

func errRefused(team string, cause policy.Cause, s *policy.State) *wire.Error {
	rateLimit := func(format string, args ...any) *wire.Error {
		if s.Alone {
			format += " That goes by this gateway's share, while it can't reach the others."
		}
		return wire.Errorf(http.StatusTooManyRequests, wire.CodeRateLimit,
			"Team %s "+format+" Try again after the time in Retry-After.", append([]any{team}, args...)...)
	}
	switch cause {
	case policy.StoreDown:
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeLimitsDown,
			"The gateway can't check the limits of team %s just now. Try again after the time in Retry-After.", team)
	case policy.TooManyRequests:
		return rateLimit("has reached its limit of %d requests a minute.", s.Requests.Limit)
	case policy.TooManyTokens:
		return rateLimit("has %d of its %d tokens a minute left, which is too few for this request.", s.Tokens.Remaining, s.Tokens.Limit)
	case policy.TooManyOpen:
		return rateLimit("has %d requests open, which is its limit.", s.Open)
	case policy.BudgetHeld:
		return rateLimit("has $%s of its budget left, all held for its open requests. A lower max_tokens holds less.", s.Budget.Remaining())
	}
	return errBudgetSpent(team, &s.Budget)
}

func errBudgetSpent(team string, budget *policy.BudgetState) *wire.Error {
	terms, ceiling := budget.Terms, ""
	if terms.Ceiling > 0 && budget.Spent >= terms.Ceiling {
		ceiling = ", and has reached the ceiling of $" + terms.Ceiling.String() + " for smaller models"
	}
	err := wire.Errorf(http.StatusTooManyRequests, wire.CodeBudgetSpent,
		"Team %s has spent its budget of $%s a %s%s. It resets at %s. To go on sooner, ask the gateway's operator to raise it.",
		team, terms.USD, terms.Per, ceiling, budget.Period.End.Format(time.RFC3339))
	err.Permanent = true
	return err
}

func errSpendingUnknown(team string) *wire.Error {
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeLimitsDown,
		"The gateway has not been able to read what team %s has spent yet. Try again after the time in Retry-After.", team).After(ledgerWait)
}

// errAnswerCut ends a stream for which the team has too little left.
func errAnswerCut(team string, byBudget bool) *wire.Error {
	if byBudget {
		return wire.Errorf(http.StatusTooManyRequests, wire.CodeBudgetSpent,
			"The answer was cut short, because team %s's budget is spent or held for its other requests. GET /v1/usage shows what is left.", team)
	}
	return wire.Errorf(http.StatusTooManyRequests, wire.CodeRateLimit,
		"The answer was cut short, because team %s has reached its limit of tokens a minute. Send fewer requests at once.", team)
}
