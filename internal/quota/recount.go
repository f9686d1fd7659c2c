package quota

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/spending"
	"github.com/sluice-gateway/sluice/internal/quota/redisquota"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// checkEvery is how often the ledger is checked for changes that this gateway did not make.
const checkEvery = 2 * time.Second

// restAfter returns how long to wait before repeating a sum over the ledger that took
// so long. A slow sum is repeated less often, so that it can't keep the ledger busy.
func restAfter(took time.Duration) time.Duration { return min(20*took, time.Minute) }

// recounter tells each budget what has been spent in its period. It goes by the
// ledger, or by the data directory while the ledger can't be read.
type recounter struct {
	clock    clock.Clock
	ledger   *ledger.Store
	accounts func() Accounts
	// othersSpend says that there is spending which this gateway never sees, so recounts must be regular.
	othersSpend bool

	// An account may have missed a request that arrived before the cutoff, so the record
	// of one calls for a recount. It is in Unix nanoseconds, and 0 if none was missed.
	cutoff atomic.Int64
	wanted chan struct{} // has a value while a recount is wanted

	mu sync.Mutex
	// fromDataDir has the accounts that go by the data directory, and the period that was read for each.
	fromDataDir map[*Account]calendar.Period
}

func (r *recounter) recountSoon() {
	select {
	case r.wanted <- struct{}{}:
	default:
	}
}

func (r *recounter) noteRecord(record *meter.Record) {
	if cutoff := r.cutoff.Load(); cutoff != 0 && record.Time.UnixNano() < cutoff && record.Cost.Value.Total() > 0 {
		r.recountSoon()
	}
}

// countNewBudgets recounts at once, for budgets that were configured at a given time.
// If that fails, it goes on trying in the background.
func (r *recounter) countNewBudgets(ctx context.Context, configured time.Time, starting bool) error {
	r.cutoff.Store(policy.Cutoff(configured).UnixNano())
	ctx, cancel := context.WithTimeout(ctx, 3*ledgerWait)
	defer cancel()
	if err := r.recount(ctx); err != nil {
		r.recountSoon()
		return err
	}
	if starting {
		r.cutoff.Store(0) // no request has been served, so none was missed
	}
	return nil
}

// run recounts whenever that is wanted, until ctx ends.
func (r *recounter) run(ctx context.Context) {
	repricings, _ := r.ledger.Reader().Repricings(ctx) // a wrong 0 only costs a recount
	tick := time.Tick(checkEvery)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-tick:
			repricings = r.followRepricing(ctx, repricings)
			if r.othersSpend {
				r.recountSoon()
			}
		case <-r.wanted:
			began, rest := time.Now(), ledgerWait
			if r.recount(ctx) != nil {
				r.recountSoon()
			} else {
				rest = max(rest, restAfter(time.Since(began)))
			}
			clock.Sleep(ctx, rest)
		}
	}
}

// followRepricing has budgets recounted if the ledger's number of repricings is no longer the
// one that was last seen, and returns it. It asks the ledger, since another process may have repriced.
func (r *recounter) followRepricing(ctx context.Context, seen int64) int64 {
	repricings, err := r.ledger.Reader().Repricings(ctx)
	if err != nil || repricings == seen {
		return seen
	}
	now := r.clock.Now()
	for _, account := range r.accounts() {
		if account.limits.MarkStale(now) {
			r.cutoff.Store(policy.Cutoff(now).UnixNano())
			r.recountSoon()
		}
	}
	return repricings
}

func (r *recounter) recount(ctx context.Context) error {
	err := r.countFromLedger(ctx)
	r.countFromDataDir()
	return err
}

// countFromLedger uses a ledger that is behind the journal too, but then returns an error.
func (r *recounter) countFromLedger(ctx context.Context) error {
	periods := map[*Account]calendar.Period{}
	for _, account := range r.accounts() {
		if period, ok := account.limits.PeriodToRecount(r.clock.Now()); ok {
			periods[account] = period
		}
	}
	if len(periods) == 0 {
		return nil
	}
	catchingUp, cancel := context.WithTimeout(ctx, 2*ledgerWait)
	defer cancel()
	behind := r.ledger.CatchUp(catchingUp)
	alerted, err := spending.Alerts.All(ctx, r.ledger.KV())
	if err != nil {
		return errors.Join(behind, err)
	}
	common := policy.Count{Complete: behind == nil, Shared: r.ledger.Shared(), Taken: r.clock.Now()}
	common.RecentFrom = redisquota.RecentFrom(common.Taken)
	if common.Repricings, err = r.ledger.Reader().Repricings(ctx); err != nil {
		return errors.Join(behind, err)
	}
	sums := map[[2]int64][]rollup.Group{} // teams with the same period share one query
	for account, period := range periods {
		key := [2]int64{period.Start.Unix(), period.End.Unix()}
		if _, read := sums[key]; !read {
			groups, err := r.ledger.Reader().Groups(ctx, spendingIn(period, common.RecentFrom))
			if err != nil {
				return errors.Join(behind, err)
			}
			sums[key] = append(groups, r.ledger.Spending().Lost(period)...)
		}
		count := common
		count.Period, count.Alerted = period, policy.Alerted(alerted[account.team])
		addSpending(&count, account.team, sums[key])
		account.limits.Recount(r.clock.Now(), count)
		account.raiseAlerts()
	}
	return behind
}

// spendingIn asks for each team's spending in a period: as one sum before recentFrom, and by interval after it.
func spendingIn(period calendar.Period, recentFrom time.Time) rollup.Grouping {
	bounds := func(t time.Time) (start, end time.Time) {
		if t.Before(recentFrom) {
			return period.Start, recentFrom
		}
		start = t.Truncate(policy.CountInterval)
		return start, start.Add(policy.CountInterval)
	}
	return rollup.Grouping{By: []meter.Dimension{meter.DimTeam}, From: period.Start, To: period.End, Period: bounds}
}

func addSpending(count *policy.Count, team string, groups []rollup.Group) {
	count.Recent = map[int64]meter.USD{}
	for _, group := range groups {
		if group.Labels[meter.DimTeam] != team {
			continue
		}
		count.Spent += group.Cost
		if !group.Start.Before(count.RecentFrom) {
			count.Recent[group.Start.Unix()] += group.Cost
		}
	}
}

// countFromDataDir has each budget that the ledger has not counted go by the data
// directory. If that has no sum either, the team's requests are refused for now.
func (r *recounter) countFromDataDir() {
	r.mu.Lock()
	defer r.mu.Unlock()
	counted := map[*Account]calendar.Period{}
	sums := map[calendar.Period]*spending.Saved{} // so that the journal is read once for many teams
	for _, account := range r.accounts() {
		budget, unknown := account.state().Budget, false
		switch {
		case budget.Terms == nil || budget.Counted:
		case r.fromDataDir[account].Equal(budget.Period) || r.countTeamFromDataDir(account, sums):
			counted[account] = budget.Period
		default:
			unknown = true
		}
		account.spendingUnknown.Store(unknown)
	}
	r.fromDataDir = counted
}

func (r *recounter) countTeamFromDataDir(account *Account, sums map[calendar.Period]*spending.Saved) (ok bool) {
	now := r.clock.Now()
	account.limits.MarkStale(now) // costs may have been repriced since, so the ledger's count is to replace this one
	period, _ := account.limits.PeriodToRecount(now)
	saved, read := sums[period]
	if !read {
		if found, err := r.ledger.Spending().Saved(period); err == nil {
			saved = &found
		}
		sums[period] = saved
	}
	if saved == nil {
		return false
	}
	count := policy.Count{
		Period: period, Alerted: policy.Alerted(saved.Alerted[account.team]),
		Taken: saved.Taken, Repricings: saved.Repricings, RecentFrom: redisquota.RecentFrom(now),
	}
	addSpending(&count, account.team, saved.Groups)
	account.limits.Recount(now, count)
	return true
}
