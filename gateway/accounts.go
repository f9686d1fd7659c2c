package gateway

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/policy"
)

// account is a [policy.Account], or with Redis a [sharedquota.Account].
type account interface {
	Configure(now time.Time, limits config.TeamLimits, terms *config.Budget, zone *time.Location) (recount bool)
	Hold(now time.Time, c policy.Claim) policy.Verdict
	Line() *policy.Line
	Renew(id string, expires time.Time)
	Settle(now time.Time, o policy.Outcome) policy.Standing
	Standing(now time.Time) policy.Standing
	Alerts(now time.Time) ([]float64, policy.Balance, policy.Alerted)

	ToRecount(now time.Time) (span policy.Period, ok bool)
	Recount(now time.Time, c policy.Count)
	Doubt(now time.Time) (recount bool)
}

// quotas keeps the teams' accounts from one configuration to the next, and in line with the ledger.
type quotas struct {
	keeper   *sharedquota.Keeper // nil without Redis
	accounts atomic.Pointer[map[string]account]
	// An account may have missed a request that arrived before the cutoff, in
	// Unix nanoseconds, so the record of one asks for a recount.
	cutoff      atomic.Int64
	recountSoon chan struct{}
	alerting    sync.Mutex // keeps alerts, and what is stored of them, in order
}

// openAccounts returns the accounts of a configuration's teams. It waits a
// little for the ledger if a budget is new; after that, requests go by the data directory.
func (g *Gateway) openAccounts(cfg *config.Config) map[string]account {
	q, now := &g.quotas, time.Now()
	var old map[string]account
	last := q.accounts.Load()
	if last != nil {
		old = *last
	} else {
		q.recountSoon = make(chan struct{}, 1)
		q.keeper = g.newKeeper(cfg.DataDir)
		g.background(g.life, "budget recounts", func(context.Context) { g.keepRecounting() })
	}
	accounts, recount := map[string]account{}, false
	for _, team := range cfg.Teams {
		if !team.HasQuota() {
			continue
		}
		account := old[team.Name]
		if account == nil {
			account = q.open(team.Name)
		}
		accounts[team.Name] = account
		recount = account.Configure(now, team.Limits, team.Budget, cfg.Timezone) || recount
	}
	for name, account := range old {
		if accounts[name] == nil {
			account.Configure(now, config.TeamLimits{}, nil, cfg.Timezone) // for the requests that still have it
		}
	}
	q.accounts.Store(&accounts)

	if recount {
		q.cutoff.Store(policy.Cutoff(now).UnixNano())
		ctx, cancel := context.WithTimeout(g.life, 3*ledgerWait)
		defer cancel()
		if err := g.recount(ctx); err != nil {
			g.log.Warn("can't count what teams have spent yet, so budgets go by the data directory, and their teams wait if it has no sum", "error", err)
			nudge(q.recountSoon)
		} else if last == nil {
			q.cutoff.Store(0) // no request has been served, so none was missed
		}
	}
	if q.keeper != nil && (last == nil || recount) {
		q.keeper.Sync(ledgerWait)
	}
	for name, account := range accounts {
		g.alert(name, account)
	}
	return accounts
}

func (q *quotas) open(team string) account {
	if q.keeper != nil {
		return q.keeper.Open(team)
	}
	return new(policy.Account)
}

// newKeeper returns nil without Redis.
func (g *Gateway) newKeeper(dataDir string) *sharedquota.Keeper {
	if g.redis == nil {
		return nil
	}
	if g.store.Shared() {
		return sharedquota.NewKeeper(g.redis, sharedquota.SharedLedger, g.log)
	}
	id, err := sharedquota.LedgerID(dataDir)
	if err != nil {
		g.log.Warn("after a restart, budgets will count this gateway's spending twice", "error", err)
	}
	return sharedquota.NewKeeper(g.redis, id, g.log)
}

// alert puts on record each share of a team's budget that it has newly passed.
func (g *Gateway) alert(team string, account account) {
	g.quotas.alerting.Lock()
	defer g.quotas.alerting.Unlock()
	now := time.Now()
	shares, balance, alerted := account.Alerts(now)
	if len(shares) == 0 {
		return
	}
	ledger.BudgetAlerts.Put(g.store, team, alerted)
	for _, share := range shares {
		text := fmt.Sprintf("Team %s has reached %v%% of its budget: it has spent $%s of $%s for the %s, which ends at %s.",
			team, math.Round(share*1e6)/1e4, balance.Spent, balance.Terms.USD, balance.Terms.Per, balance.Period.End.Format(time.RFC3339))
		switch {
		case share < 1:
		case balance.Terms.WhenSpent == config.SpentDownshift:
			text += fmt.Sprintf(" Until then its requests are downshifted, up to $%s in all, or refused if they can't be.", balance.Terms.Ceiling)
		default:
			text += " Until then its requests are refused."
		}
		g.audit(audit.Entry{Time: now.UTC(), Kind: audit.Budget, By: audit.Automatic, Team: team, Text: text,
			Once: fmt.Sprint(team, " ", share, balance.Terms.USD, balance.Period.End.Unix())})
	}
}
