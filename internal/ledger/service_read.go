package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

// ServiceQuery selects calls by when they ended, in whole minutes: From is
// rounded down, and To up.
type ServiceQuery struct {
	From, To time.Time
	Model    string                                   // empty for all
	Period   func(t time.Time) (start, end time.Time) // as in [Grouping]
}

// Service visits the service of each period that has any, earliest first.
func (r *Reader) Service(ctx context.Context, q ServiceQuery, visit func(start time.Time, services Services)) error {
	return r.read(ctx, "read how calls were served", func(tx *txn) error {
		rest := spanOf(q.From, q.To)
		for rest = (span{floorTo(rest.from, minuteWidth), ceilTo(rest.to, minuteWidth)}); ; {
			period, start := rest, time.Time{}
			if q.Period != nil {
				next, err := serviceTable.nextInUse(ctx, tx, rest.from)
				if err != nil || !next.Valid || next.Int64 >= rest.to {
					return err
				}
				var end time.Time
				start, end = q.Period(time.Unix(0, next.Int64))
				period.to = min(ceilTo(max(nanos(end), next.Int64+1), minuteWidth), rest.to)
			}
			services := Services{}
			if err := serviceTable.read(ctx, tx, period, true, services.adder(q.Model)); err != nil {
				return err
			}
			if len(services) > 0 {
				visit(start, services)
			}
			if rest.from = period.to; rest.from >= rest.to {
				return nil
			}
		}
	})
}

// Histories returns the counts of each class, and of each team in it, in the
// windows up to longest. A window ends at end and is widened to whole minutes.
// The cost depends on the number of teams, and not on that of calls.
func (r *Reader) Histories(ctx context.Context, end time.Time, longest slo.Window) (map[slo.Series]*slo.History, error) {
	return r.HistoriesOf(ctx, "", end, longest)
}

// HistoriesOf is [Reader.Histories] of one model's calls, or with "", of all.
func (r *Reader) HistoriesOf(ctx context.Context, model string, end time.Time, longest slo.Window) (map[slo.Series]*slo.History, error) {
	histories := map[slo.Series]*slo.History{}
	add := func(series slo.Series, w slo.Window, counts slo.Counts) {
		if histories[series] == nil {
			histories[series] = new(slo.History)
		}
		histories[series][w].Add(counts)
	}
	return histories, r.read(ctx, "read how calls were served", func(tx *txn) error {
		// Each window is the one before it, and an earlier stretch.
		services, to := Services{}, ceilTo(nanos(end), minuteWidth)
		for w := range longest + 1 {
			from := floorTo(nanos(end.Add(-w.Length())), minuteWidth)
			if err := serviceTable.read(ctx, tx, span{from, to}, false, services.adder(model)); err != nil {
				return err
			}
			for series, s := range services {
				add(slo.Series{Class: series.Class}, w, s.Counts)
				if series.Team != "" {
					add(series, w, s.Counts)
				}
			}
			to = from
		}
		return nil
	})
}
