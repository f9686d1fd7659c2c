package ledger

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// LostSpending returns what teams spent in a period that the ledger no longer has,
// as after the restoring of a backup. Its groups are by team and start, with only the cost.
func (s *Store) LostSpending(period policy.Period) (groups []Group) {
	for _, lost := range s.spending.lostSoFar() {
		if !lost.Start.Before(period.Start) && lost.Start.Before(period.End) {
			groups = append(groups, Group{Start: lost.Start, Labels: Labels{Team: lost.Team}, Sums: Sums{Cost: lost.Cost}})
		}
	}
	return groups
}

func (w *spendingWatch) lostSoFar() []teamsSpend {
	if lost := w.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

// findLostSpending holds the ledger to the last run's checkpoint, once it has the journal up to drained.
func (s *Store) findLostSpending(ctx context.Context, drained meter.Position) error {
	w := &s.spending
	if w.inherited == nil {
		return nil
	}
	short, err := s.shortfall(ctx, w.inherited, drained)
	if err != nil {
		return err
	}
	if len(short) > 0 {
		s.log.Warn("the ledger lacks spending that it once had, as after a restore; budgets still count it", "noted_in", checkpoints.path(s))
	}
	w.lost.Store(new(slices.Concat(w.inherited.Lost, short)))
	w.inherited = nil
	return nil
}

// shortfall is what a checkpoint and the journal after it have, and the ledger has not.
func (s *Store) shortfall(ctx context.Context, earlier *checkpoint, drained meter.Position) (short []teamsSpend, err error) {
	present := &checkpoint{Starts: earlier.Starts}
	if err := s.reader.read(ctx, "sum spending", func(tx *txn) error { return present.fill(ctx, tx) }); err != nil {
		return nil, err
	}
	if present.Repricings > earlier.Repricings { // costs may rightly have fallen
		return nil, nil
	}
	owed := map[teamsStretch]meter.USD{}
	for _, spent := range earlier.Spent {
		owed[teamsStretch{spent.Team, nanos(spent.Start)}] += spent.Cost
	}
	err = meter.ReplayJournalBetween(filepath.Join(s.site.dataDir, journalName), earlier.Journal, drained, func(batch recordBatch, _ []meter.Outcome) error {
		for r := range batch {
			if start, _ := earlier.stretchOf(r.Time); !start.Before(earlier.Starts[0]) {
				owed[teamsStretch{r.Team, nanos(start)}] += r.Cost.Value.Total()
			}
		}
		return nil
	})
	for _, spent := range present.Spent {
		owed[teamsStretch{spent.Team, nanos(spent.Start)}] -= spent.Cost
	}
	for stretch, cost := range owed {
		if cost > 0 {
			short = append(short, teamsSpend{time.Unix(0, stretch.start).UTC(), stretch.team, cost})
		}
	}
	return short, err
}
