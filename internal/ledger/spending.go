package ledger

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// checkpointEvery is the least time between two checkpoints. The journal keeps what came since the last.
	checkpointEvery = 5 * time.Second
	// checkpointRest is how many times longer than a checkpoint took it is until the next.
	checkpointRest = 20
	// checkpointDetail is how far back a checkpoint has each bucket apart, for gateways that pool their counts.
	checkpointDetail = time.Hour
)

var checkpoints = Note[checkpoint]{"spending.json"}

// checkpoint is what teams had spent by the ledger, when that had the journal up to a place and no further.
// So it and the rest of the journal count each of the gateway's records once.
type checkpoint struct {
	Taken      time.Time                 `json:"taken"`
	Journal    meter.Position            `json:"journal"`
	Repricings int64                     `json:"repricings"`
	Alerted    map[string]policy.Alerted `json:"alerted"`
	// Starts divide time into stretches: those of the month, the week and the day, and the latest buckets.
	Starts []time.Time  `json:"starts"`
	Spent  []teamsSpend `json:"spent"`
	// Lost was spent too, but the ledger no longer has it.
	Lost []teamsSpend `json:"lost,omitempty"`
}

type teamsStretch struct {
	team  string
	start int64
}

type teamsSpend struct {
	Start time.Time `json:"start"` // of a stretch
	Team  string    `json:"team"`
	Cost  meter.USD `json:"cost_usd"`
}

// spendingWatch keeps a checkpoint in the data directory, while any team has a budget.
type spendingWatch struct {
	wanted atomic.Pointer[checkpointTerms] // nil until the store is told
	last   atomic.Pointer[checkpoint]
	lost   atomic.Pointer[[]teamsSpend]

	// Only the ingest loop uses these.
	inherited *checkpoint // the last run's, until the ledger has been held to it
	served    *checkpointTerms
	next      time.Time
}

type checkpointTerms struct{ zone *time.Location }

// TrackSpending has what teams spend in each day, week and month of a zone kept
// in the data directory, for [Store.RecallSpending]. A nil zone ends that.
func (s *Store) TrackSpending(zone *time.Location) { s.spending.wanted.Store(&checkpointTerms{zone}) }

// takeUpCheckpoint must precede any use of the journal.
func (s *Store) takeUpCheckpoint() error {
	last, trust, err := checkpoints.Load(s)
	if trust != Foreign && len(last.Starts) > 0 { // an outdated one is still the least that was spent
		s.spending.inherited = last
		s.spending.lost.Store(&last.Lost)
	}
	if trust == Current {
		s.spending.last.Store(last)
		s.journal.KeepFrom(&last.Journal)
	}
	return err
}

// keepCheckpoint must follow a whole drain of the journal, with no write between.
func (s *Store) keepCheckpoint(ctx context.Context, closing bool) error {
	w, now := &s.spending, time.Now()
	terms, last, drained := w.wanted.Load(), w.last.Load(), s.journal.Drained()
	news := s.Shared() || last == nil || last.Journal != drained
	if terms == nil || terms == w.served && (terms.zone == nil || !news || !closing && now.Before(w.next)) {
		return nil
	}
	if terms.zone == nil {
		if err := checkpoints.Remove(s); err != nil {
			return err
		}
		w.served, w.inherited = terms, nil
		w.last.Store(nil)
		w.lost.Store(nil)
		s.journal.KeepFrom(nil)
		return nil
	}
	if err := s.findLostSpending(ctx, drained); err != nil {
		return err
	}
	next := &checkpoint{Taken: now.UTC(), Journal: drained, Starts: stretchStarts(now.In(terms.zone))}
	next.Lost = slices.DeleteFunc(slices.Clone(w.lostSoFar()), func(lost teamsSpend) bool { return lost.Start.Before(next.Starts[0]) })
	if err := s.reader.read(ctx, "sum spending", func(tx *txn) error { return next.fill(ctx, tx) }); err != nil {
		return err
	}
	if err := checkpoints.Save(s, *next); err != nil {
		return err
	}
	w.served, w.next = terms, time.Now().Add(max(checkpointEvery, checkpointRest*time.Since(now)))
	w.last.Store(next)
	s.journal.KeepFrom(&next.Journal)
	return nil
}

func stretchStarts(now time.Time) (starts []time.Time) {
	for _, bounds := range []func(time.Time) (start, end time.Time){calendar.Month, calendar.Week, calendar.Day} {
		start, _ := bounds(now)
		starts = append(starts, start.UTC())
	}
	for t := bucketStart(nanos(now.Add(-checkpointDetail))); t <= nanos(now); t += bucketWidth {
		starts = append(starts, time.Unix(0, t).UTC())
	}
	slices.SortFunc(starts, time.Time.Compare)
	return slices.CompactFunc(starts, time.Time.Equal)
}

func (c *checkpoint) fill(ctx context.Context, tx *txn) error {
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return err
	}
	c.Repricings = h.Repricings
	if c.Alerted, err = BudgetAlerts.read(ctx, tx); err != nil {
		return err
	}
	return eachGroup(ctx, tx, Grouping{By: []Dimension{Team}, From: c.Starts[0], Period: c.stretchOf}, func(g *Group) error {
		c.Spent = append(c.Spent, teamsSpend{g.Start.UTC(), g.Labels[Team], g.Cost})
		return nil
	})
}

// stretchOf gives a time after the last start a stretch of one bucket.
func (c *checkpoint) stretchOf(t time.Time) (start, end time.Time) {
	if next := slices.IndexFunc(c.Starts, t.Before); next > 0 {
		return c.Starts[next-1], c.Starts[next]
	}
	start = time.Unix(0, bucketStart(nanos(t)))
	return start, start.Add(time.Duration(bucketWidth))
}

// Recalled is what the data directory knows of teams' spending. It lacks only
// what other gateways have added to the ledger since it was Taken.
type Recalled struct {
	Taken      time.Time
	Repricings int64
	Alerted    map[string]policy.Alerted
	Groups     []Group // by team and start, with only the cost
}

// RecallSpending sums the costs of the calls that arrived in a period, without the ledger.
func (s *Store) RecallSpending(period policy.Period) (Recalled, error) {
	c := s.spending.last.Load()
	if c == nil || !period.Start.After(c.Taken) && !slices.ContainsFunc(c.Starts, period.Start.Equal) {
		return Recalled{}, errors.New("the data directory has no sum of the period's spending")
	}
	costs := map[teamsStretch]int64{}
	add := func(team string, at time.Time, cost meter.USD) {
		if key := (teamsStretch{team, bucketStart(nanos(at))}); !at.Before(period.Start) && at.Before(period.End) {
			costs[key] = plus(costs[key], int64(cost))
		}
	}
	for _, spent := range slices.Concat(c.Spent, c.Lost) {
		add(spent.Team, spent.Start, spent.Cost)
	}
	err := meter.ReplayJournalFrom(filepath.Join(s.site.dataDir, journalName), c.Journal, func(batch recordBatch, _ []meter.Outcome) error {
		for r := range batch {
			add(r.Team, r.Time, r.Cost.Value.Total())
		}
		return nil
	})
	recalled := Recalled{Taken: c.Taken, Repricings: c.Repricings, Alerted: c.Alerted}
	for key, cost := range costs {
		recalled.Groups = append(recalled.Groups, Group{Start: time.Unix(0, key.start), Labels: Labels{Team: key.team}, Sums: Sums{Cost: meter.USD(cost)}})
	}
	return recalled, err
}
