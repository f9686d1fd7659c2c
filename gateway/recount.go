package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// restFactor is how many times longer than a sum over the ledger took it is left before it is taken again.
const restFactor = 20

// noteRecord follows the appending of a record.
func (q *quotas) noteRecord(r *meter.Record) {
	if cutoff := q.cutoff.Load(); cutoff != 0 && r.Time.UnixNano() < cutoff && r.Cost.Value.Total() > 0 {
		nudge(q.recountSoon)
	}
}

func (g *Gateway) keepRecounting() {
	repricings, _ := g.store.Reader().Repricings(g.life) // a wrong 0 only costs a recount
	for tick := time.Tick(repricingCheckEvery); ; {
		select {
		case <-g.life.Done():
			return
		case <-tick:
			repricings = g.followRepricing(repricings)
			if g.redis != nil || g.store.Shared() { // the ledger can gain records that this gateway never saw
				nudge(g.quotas.recountSoon)
			}
			continue
		case <-g.quotas.recountSoon:
		}
		began := time.Now()
		rest := ledgerWait
		if g.recount(g.life) != nil {
			nudge(g.quotas.recountSoon)
		} else {
			rest = min(max(rest, restFactor*time.Since(began)), time.Minute)
		}
		select {
		case <-g.life.Done():
			return
		case <-time.After(rest):
		}
	}
}

// recount tells each budget what has been spent in its period: by the ledger, or failing that by the data directory.
func (g *Gateway) recount(ctx context.Context) error {
	err := g.recountFromLedger(ctx)
	g.recallSpending()
	return err
}

// recountFromLedger also hears a ledger that is behind the journal, though that is an error.
func (g *Gateway) recountFromLedger(ctx context.Context) error {
	spans := map[string]policy.Period{}
	accounts := g.quotas.accounts.Load()
	if accounts == nil {
		return nil
	}
	for name, account := range *accounts {
		if span, ok := account.ToRecount(time.Now()); ok {
			spans[name] = span
		}
	}
	if len(spans) == 0 {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, 2*ledgerWait)
	defer cancel()
	behind := g.store.CatchUp(patience)
	alerted, err := ledger.BudgetAlerts.All(ctx, g.store.Reader())
	if err != nil {
		return errors.Join(behind, err)
	}
	common := policy.Count{Whole: behind == nil, Shared: g.store.Shared(), Taken: time.Now()}
	common.RecentFrom = sharedquota.RecentFrom(common.Taken)
	if common.Repricings, err = g.store.Reader().Repricings(ctx); err != nil {
		return errors.Join(behind, err)
	}
	bySpan := map[[2]int64][]ledger.Group{}
	for name, span := range spans {
		key := [2]int64{span.Start.Unix(), span.End.Unix()}
		if _, read := bySpan[key]; !read {
			if bySpan[key], err = g.store.Reader().Groups(ctx, spendingIn(span, common.RecentFrom)); err != nil {
				return errors.Join(behind, err)
			}
			bySpan[key] = append(bySpan[key], g.store.LostSpending(span)...)
		}
		count := common
		count.Span, count.Alerted = span, alerted[name]
		addSpending(&count, name, bySpan[key])
		(*accounts)[name].Recount(time.Now(), count)
		g.alert(name, (*accounts)[name])
	}
	return behind
}

// spendingIn keeps teams apart, and the slots from recentFrom on.
func spendingIn(span policy.Period, recentFrom time.Time) ledger.Grouping {
	return ledger.Grouping{By: []ledger.Dimension{ledger.Team}, From: span.Start, To: span.End, Period: func(t time.Time) (start, end time.Time) {
		if t.Before(recentFrom) {
			return span.Start, recentFrom
		}
		start = t.Truncate(policy.Slot)
		return start, start.Add(policy.Slot)
	}}
}

func addSpending(count *policy.Count, team string, groups []ledger.Group) {
	count.Recent = map[int64]meter.USD{}
	for _, group := range groups {
		if group.Labels[ledger.Team] != team {
			continue
		}
		count.Spent += group.Cost
		if !group.Start.Before(count.RecentFrom) {
			count.Recent[group.Start.Unix()] += group.Cost
		}
	}
}
