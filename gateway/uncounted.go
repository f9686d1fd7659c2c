package gateway

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// uncounted follows the budgets whose earlier spending the ledger has not given.
type uncounted struct {
	unknown atomic.Pointer[map[string]bool] // the teams of which the data directory knows nothing either; nil if none

	mu       sync.Mutex
	recalled map[account]policy.Period
}

// recallSpending has each budget that the ledger has not counted go by the data directory.
func (g *Gateway) recallSpending() {
	u, accounts := &g.uncounted, g.quotas.accounts.Load()
	if accounts == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	recalled, unknown := map[account]policy.Period{}, map[string]bool{}
	bySpan := map[policy.Period]*ledger.Recalled{} // so that the journal is read once for many teams
	for team, account := range *accounts {
		budget := account.Standing(time.Now()).Budget
		switch {
		case budget.Terms == nil || budget.Counted:
		case u.recalled[account].Equal(budget.Period) || g.recallTeam(team, account, bySpan):
			recalled[account] = budget.Period
		default:
			unknown[team] = true
		}
	}
	if u.recalled = recalled; len(unknown) > 0 {
		u.unknown.Store(&unknown)
	} else {
		u.unknown.Store(nil)
	}
}

func (g *Gateway) recallTeam(team string, account account, bySpan map[policy.Period]*ledger.Recalled) (known bool) {
	now := time.Now()
	account.Doubt(now) // costs may have been restated since, so the ledger is to have the last word
	span, _ := account.ToRecount(now)
	recalled, read := bySpan[span]
	if !read {
		if found, err := g.store.RecallSpending(span); err == nil {
			recalled = &found
		}
		bySpan[span] = recalled
	}
	if recalled == nil {
		return false
	}
	count := policy.Count{
		Span: span, Alerted: recalled.Alerted[team],
		Taken: recalled.Taken, Repricings: recalled.Repricings, RecentFrom: sharedquota.RecentFrom(now),
	}
	addSpending(&count, team, recalled.Groups)
	account.Recount(now, count)
	return true
}

// checkSpendingIsKnown refuses a team whose budget may be spent already, for all that the gateway can tell.
func (x *exchange) checkSpendingIsKnown() *wire.Error {
	team := x.caller.Team
	if unknown := x.g.uncounted.unknown.Load(); unknown == nil || !(*unknown)[team.Name] || team.Budget == nil {
		return nil
	}
	if shared, ok := x.account().(*sharedquota.Account); ok && shared.HasHeardACount() || x.account().Standing(time.Now()).Budget.Counted {
		return nil
	}
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeLimitsDown,
		"The gateway has not been able to read what team %s has spent yet. Try again after the time in Retry-After.", team.Name).After(ledgerWait)
}
