package spending

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// Lost returns what teams spent in a period that the ledger no longer has, as after
// a backup has been restored. Its groups are by team and start, with only the cost.
func (t *Tracker) Lost(period calendar.Period) (groups []rollup.Group) {
	for _, lost := range t.lostSoFar() {
		if within(period, lost.Start) {
			groups = append(groups, lost.group())
		}
	}
	return groups
}

func (t *Tracker) lostSoFar() []spend {
	if lost := t.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

// findLost compares the ledger with the last run's checkpoint, once the ledger has the journal up to drained.
func (t *Tracker) findLost(ctx context.Context, drained journal.Position) error {
	if t.inherited == nil {
		return nil
	}
	short, err := t.shortfall(ctx, t.inherited, drained)
	if err != nil {
		return err
	}
	if len(short) > 0 {
		t.Log.Warn("the ledger lacks spending that it once had, as after a restore; budgets still count it", "noted_in", t.Dir.Path(checkpointFile.Name))
	}
	t.lost.Store(new(slices.Concat(t.inherited.Lost, short)))
	t.inherited = nil
	return nil
}

// shortfall returns what a checkpoint and the journal after it have, and the ledger has not.
func (t *Tracker) shortfall(ctx context.Context, earlier *checkpoint, drained journal.Position) (short []spend, err error) {
	present := &checkpoint{Starts: earlier.Starts}
	if err := t.fill(ctx, present); err != nil {
		return nil, err
	}
	if present.Repricings > earlier.Repricings { // costs may rightly have fallen
		return nil, nil
	}
	missing := map[spendKey]meter.USD{}
	for _, spent := range earlier.Spent {
		missing[spendKey{spent.Team, sqldb.Nanos(spent.Start)}] += spent.Cost
	}
	err = journal.ReplayBetween(t.Dir.Path(datadir.JournalDir), earlier.Journal, drained, func(batch journal.Batch, _ []meter.Outcome) error {
		for r := range batch {
			if start, _ := earlier.intervalOf(r.Time); !start.Before(earlier.Starts[0]) {
				missing[spendKey{r.Team, sqldb.Nanos(start)}] += r.Cost.Value.Total()
			}
		}
		return nil
	})
	for _, spent := range present.Spent {
		missing[spendKey{spent.Team, sqldb.Nanos(spent.Start)}] -= spent.Cost
	}
	for key, cost := range missing {
		if cost > 0 {
			short = append(short, spend{time.Unix(0, key.start).UTC(), key.team, cost})
		}
	}
	return short, err
}
