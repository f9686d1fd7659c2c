package quota

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/spending"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/quota/redisquota"
	"github.com/sluice-gateway/sluice/policy"
)

// limiter is a [policy.Account], or with Redis a [redisquota.Account].
type limiter interface {
	Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool)
	Take(now time.Time, h policy.Hold) policy.Decision
	Renew(id string, expires time.Time)
	Settle(now time.Time, u policy.Usage) policy.State
	State(now time.Time) policy.State
	Alerts(now time.Time) ([]float64, policy.BudgetState, policy.Alerted)

	PeriodToRecount(now time.Time) (period calendar.Period, ok bool)
	Recount(now time.Time, c policy.Count)
	MarkStale(now time.Time) (recount bool)
}

// Account is one team's limits and budget on this gateway. Requests use it through a [Hold].
type Account struct {
	service *Service
	team    string
	limits  limiter
	inRedis *redisquota.Account // the same as limits, or nil without Redis
	waiting *waitList

	// spendingUnknown is set while neither the ledger nor the data directory has said what the team has spent.
	spendingUnknown atomic.Bool
	alerting        sync.Mutex // keeps alerts, and what is stored of them, in order
}

func (a *Account) now() time.Time { return a.service.opts.Clock.Now() }

func (a *Account) state() policy.State { return a.limits.State(a.now()) }

// knowsSpending reports false while the budget may be spent already, for all that the gateway can tell.
func (a *Account) knowsSpending() bool {
	return !a.spendingUnknown.Load() || a.inRedis != nil && a.inRedis.HasCountFromRedis() || a.state().Budget.Counted
}

// raiseAlerts audits each of the budget's alerts that spending has newly passed.
func (a *Account) raiseAlerts() {
	a.alerting.Lock()
	defer a.alerting.Unlock()
	now, opts := a.now(), &a.service.opts
	shares, budget, alerted := a.limits.Alerts(now)
	if len(shares) == 0 {
		return
	}
	spending.Alerts.Put(opts.Ledger.KV(), a.team, spending.Alert(alerted))
	for _, share := range shares {
		opts.Audit(audit.Entry{
			Time: now.UTC(), Kind: audit.Budget, By: audit.Automatic, Team: a.team, Text: alertText(a.team, share, &budget),
			Once: fmt.Sprint(a.team, " ", share, budget.Terms.USD, budget.Period.End.Unix()),
		})
	}
}

func alertText(team string, share float64, budget *policy.BudgetState) string {
	terms := budget.Terms
	text := fmt.Sprintf("Team %s has reached %v%% of its budget: it has spent $%s of $%s for the %s, which ends at %s.",
		team, math.Round(share*1e6)/1e4, budget.Spent, terms.USD, terms.Per, budget.Period.End.Format(time.RFC3339))
	switch {
	case share < 1:
		return text
	case terms.WhenSpent == config.SpentDownshift:
		return text + fmt.Sprintf(" Until then its requests are downshifted, up to $%s in all, or refused if they can't be.", terms.Ceiling)
	}
	return text + " Until then its requests are refused."
}
