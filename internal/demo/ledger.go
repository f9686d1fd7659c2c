package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// prepareLedger generates a history up to now, unless the ledger has records, and sets the budgets to fit what it has.
func (e *environment) prepareLedger(ctx context.Context, length time.Duration, now time.Time, out io.Writer) (err error) {
	ctx = context.WithoutCancel(ctx) // half a history would stay in a data directory for good
	cfg, err := e.Load()
	if err != nil {
		return err
	}
	store, err := ledger.Location{DataDir: cfg.DataDir, Clock: clock.StartingAt(now)}.Open(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	if err := store.CatchUp(ctx); err != nil {
		return err
	}
	// The oldest record says whether an earlier run generated a history.
	start, err := store.Reader().Tail(ctx, ledger.Query{Limit: 1})
	if err != nil {
		return err
	}
	switch {
	case len(start.Data) > 0:
		e.Generated = start.Data[0].Gateway == historyGateway
		if length > 0 {
			fmt.Fprintf(out, "The ledger in %s has records, so no history is generated.\n\n", cfg.DataDir)
		}
	case length > 0:
		fmt.Fprintf(out, "Generating history from %s…\n\n", now.Add(-length).Format("2 January 2006"))
		if err := newHistory(cfg, e.Teams, length, now).write(ctx, store); err != nil {
			return fmt.Errorf("generate the history: %w", err)
		}
		e.Generated = true
	}
	return e.setBudgets(ctx, store.Reader(), now)
}

// setBudgets fits the budgets to the spending so far. On any day of the month, a team
// whose headroom is under 1 is then on course to run out.
// Only teams that can be downshifted have one, so that live traffic is never refused.
func (e *environment) setBudgets(ctx context.Context, reader *ledger.Reader, now time.Time) error {
	const week, step = 7 * day, 5 // dollars
	start, end := calendar.Month(now)
	spent, err := costsSince(ctx, reader, start)
	if err != nil {
		return err
	}
	lately, err := costsSince(ctx, reader, now.Add(-week))
	if err != nil {
		return err
	}
	for _, t := range e.Teams {
		if t.headroom == 0 {
			continue
		}
		likely := lately[t.Name] * float64(end.Sub(now)) / float64(week)
		budget := spent[t.Name] + max(t.headroom*likely, step)
		if t.headroom > 1 {
			budget = max(budget, 1.5*spent[t.Name]) + 10*step // well clear of spent, with a day of live traffic
		}
		t.Budget = step * int(math.Ceil(budget/step))
	}
	return nil
}

// costsSince returns each team's dollars.
func costsSince(ctx context.Context, reader *ledger.Reader, from time.Time) (map[string]float64, error) {
	const dollar = 1e9
	costs := map[string]float64{}
	return costs, reader.EachGroup(ctx, rollup.Grouping{By: []meter.Dimension{meter.DimTeam}, From: from}, func(g *rollup.Group) error {
		costs[g.Labels[meter.DimTeam]] += float64(g.Cost) / dollar
		return nil
	})
}
