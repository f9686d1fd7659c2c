package spending

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

const (
	// checkpointEvery is the least time between two checkpoints.
	checkpointEvery = 5 * time.Second
	// restFactor times the time that a checkpoint took is also waited, so that a large ledger is not summed all the time.
	restFactor = 20
)

// Tracker keeps a checkpoint in the data directory while any team has a budget.
// Resume and Checkpoint belong to the goroutine that drains the journal.
// The other methods are safe for concurrent use.
type Tracker struct {
	Dir     *datadir.Dir
	Journal *journal.Journal
	DB      *sqldb.DB
	// EachGroup sums the ledger's records.
	EachGroup func(context.Context, *sqldb.Tx, rollup.Grouping, func(*rollup.Group) error) error
	Shared    bool // other gateways add to the ledger too
	Clock     clock.Clock
	Log       *slog.Logger

	wanted atomic.Pointer[settings] // nil until Track is called
	last   atomic.Pointer[checkpoint]
	lost   atomic.Pointer[[]spend]

	inherited *checkpoint // the last run's, until the ledger has been compared with it
	applied   *settings   // those that Checkpoint last acted on
	due       time.Time   // of the next checkpoint, by the system's clock
}

type settings struct{ zone *time.Location }

// Track starts to keep what teams spend in each day, week and month of a zone. A nil zone stops that.
func (t *Tracker) Track(zone *time.Location) { t.wanted.Store(&settings{zone}) }

// Resume reads the last run's checkpoint. It must come before any use of the journal.
func (t *Tracker) Resume() error {
	last, trust, err := checkpointFile.Load(t.Dir)
	if trust != datadir.Foreign && len(last.Starts) > 0 { // even an outdated one is the least that was spent
		t.inherited = last
		t.lost.Store(&last.Lost)
	}
	if trust == datadir.Current {
		t.last.Store(last)
		t.Journal.KeepFrom(&last.Journal)
	}
	return err
}

// Checkpoint writes a checkpoint if one is due, or if the gateway is closing. It must
// follow a whole drain of the journal, with no write to the ledger in between.
func (t *Tracker) Checkpoint(ctx context.Context, closing bool) error {
	wanted, drained := t.wanted.Load(), t.Journal.Drained()
	switch {
	case wanted == nil:
		return nil
	case wanted.zone == nil:
		return t.stop(wanted)
	case wanted == t.applied && !t.isDue(drained, closing):
		return nil
	}
	began, now := time.Now(), t.Clock.Now()
	if err := t.findLost(ctx, drained); err != nil {
		return err
	}
	next := &checkpoint{Taken: now.UTC(), Journal: drained, Starts: intervalStarts(now.In(wanted.zone))}
	next.Lost = slices.DeleteFunc(slices.Clone(t.lostSoFar()), func(lost spend) bool { return lost.Start.Before(next.Starts[0]) })
	if err := t.fill(ctx, next); err != nil {
		return err
	}
	if err := checkpointFile.Save(t.Dir, *next); err != nil {
		return err
	}
	t.applied, t.due = wanted, time.Now().Add(max(checkpointEvery, restFactor*time.Since(began)))
	t.last.Store(next)
	t.Journal.KeepFrom(&next.Journal)
	return nil
}

func (t *Tracker) isDue(drained journal.Position, closing bool) bool {
	last := t.last.Load()
	changed := t.Shared || last == nil || last.Journal != drained
	return changed && (closing || !time.Now().Before(t.due))
}

// stop removes the checkpoint, and lets the journal delete what it kept for it.
func (t *Tracker) stop(wanted *settings) error {
	if wanted == t.applied {
		return nil
	}
	if err := checkpointFile.Remove(t.Dir); err != nil {
		return err
	}
	t.applied, t.inherited = wanted, nil
	t.last.Store(nil)
	t.lost.Store(nil)
	t.Journal.KeepFrom(nil)
	return nil
}

// fill gives a checkpoint what one state of the ledger has for its Starts.
func (t *Tracker) fill(ctx context.Context, c *checkpoint) error {
	err := t.DB.Read(ctx, func(tx *sqldb.Tx) error {
		h, err := history.Load(ctx, tx)
		if err != nil {
			return err
		}
		c.Repricings = h.Repricings
		if c.Alerted, err = Alerts.All(ctx, tx); err != nil {
			return err
		}
		byTeam := rollup.Grouping{By: []meter.Dimension{meter.DimTeam}, From: c.Starts[0], Period: c.intervalOf}
		return t.EachGroup(ctx, tx, byTeam, func(g *rollup.Group) error {
			c.Spent = append(c.Spent, spend{g.Start.UTC(), g.Labels[meter.DimTeam], g.Cost})
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("sum spending: %w", err)
	}
	return nil
}

// Saved is what the data directory knows of teams' spending. It lacks only
// what other gateways have added to the ledger since it was Taken.
type Saved struct {
	Taken      time.Time
	Repricings int64
	Alerted    map[string]Alert
	Groups     []rollup.Group // by team and start, with only the cost
}

// Saved sums the costs of the calls that arrived in a period, without the ledger.
func (t *Tracker) Saved(period calendar.Period) (Saved, error) {
	c := t.last.Load()
	if c == nil || !period.Start.After(c.Taken) && !slices.ContainsFunc(c.Starts, period.Start.Equal) {
		return Saved{}, errors.New("the data directory has no sum of the period's spending")
	}
	costs := map[spendKey]int64{}
	add := func(team string, at time.Time, cost meter.USD) {
		if within(period, at) {
			key := spendKey{team, rollup.BucketStart(sqldb.Nanos(at))}
			costs[key] = rollup.Plus(costs[key], int64(cost))
		}
	}
	for _, spent := range slices.Concat(c.Spent, c.Lost) {
		add(spent.Team, spent.Start, spent.Cost)
	}
	err := journal.ReplayBetween(t.Dir.Path(datadir.JournalDir), c.Journal, journal.End, func(batch journal.Batch, _ []meter.Outcome) error {
		for r := range batch {
			add(r.Team, r.Time, r.Cost.Value.Total())
		}
		return nil
	})
	saved := Saved{Taken: c.Taken, Repricings: c.Repricings, Alerted: c.Alerted}
	for key, cost := range costs {
		saved.Groups = append(saved.Groups, spend{time.Unix(0, key.start), key.team, meter.USD(cost)}.group())
	}
	return saved, err
}
