package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// restateBatch is how many records one transaction takes, which a gateway's writer can wait out.
const restateBatch = 1000

// Restatement says what to work out again, and how.
type Restatement struct {
	From, To   time.Time // of arrival; To is exclusive, and a zero time sets no limit
	Definition meter.Definition
	Prices     meter.Prices // nil leaves costs alone
}

// Restated is how far a restatement has come.
type Restated struct {
	Version         string    `json:"definition_version"`
	Records         int64     `json:"records"`
	TotalRecords    int64     `json:"total_records"` // in the period when it began
	QualifiedChange int64     `json:"qualified_tasks_change"`
	Repriced        int64     `json:"repriced_records"`
	CostChange      meter.USD `json:"cost_change_usd"`
	// UnreachableBefore is set if the period begins among records that retention has removed.
	UnreachableBefore *time.Time `json:"unreachable_before"`
	Done              bool       `json:"done"`
}

// String sums up what has changed.
func (r Restated) String() string {
	text := fmt.Sprintf("Restated %d records under the definition %q: %+d qualified tasks", r.Records, r.Version, r.QualifiedChange)
	if r.Repriced > 0 {
		text += fmt.Sprintf(", and %d records repriced, which changes their cost by %s dollars", r.Repriced, r.CostChange)
	}
	if r.UnreachableBefore != nil {
		text += fmt.Sprintf(". What arrived before %s can no longer be reached, since retention has removed its records", r.UnreachableBefore.Format(time.RFC3339))
	}
	return text + "."
}

// restater is a restatement under way.
type restater struct {
	Restatement
	editor Editor
	rest   span
	state  Restated
}

// Restate counts a period again, a batch at a time, and calls progress after
// each. The ledger is whole after every batch, and repeating one changes nothing.
func (e Editor) Restate(ctx context.Context, what Restatement, progress func(Restated)) error {
	if err := e.CheckDefinition(ctx, what.Definition); err != nil {
		return err
	}
	s := &restater{Restatement: what, editor: e, state: Restated{Version: what.Definition.Version}}
	if err := e.read(ctx, "restate", func(tx *txn) error { return s.survey(ctx, tx) }); err != nil {
		return err
	}
	db, err := e.site.openWriter(editorPatience)
	if err != nil {
		return err
	}
	defer db.Close()
	w := writer{db: db}
	if err := s.relabel(ctx, &w); err != nil {
		return fmt.Errorf("restate: %w", err)
	}
	for !s.state.Done {
		began := time.Now()
		if err = transact(ctx, db, func(tx *txn) error { return s.step(ctx, tx) }); err == nil {
			err = w.fold(ctx)
		}
		if err != nil {
			return fmt.Errorf("restate: %w", err)
		}
		took := time.Since(began)
		progress(s.state)
		if !s.state.Done {
			e.giveWay(took)
		}
	}
	return nil
}

// giveWay leaves a running gateway its turn, since SQLite's lock has no queue.
func (e Editor) giveWay(held time.Duration) {
	if e.site.server != nil {
		return
	}
	if running, _ := gatewayRuns(e.site.dataDir); running {
		time.Sleep(min(held, time.Second))
	}
}

// relabel fills in the added dimensions and sums, for each bucket of the period that has all its records.
func (s *restater) relabel(ctx context.Context, w *writer) error {
	for from := bucketStart(s.rest.from); edition > 0 && from < s.rest.to; from += bucketWidth {
		began := time.Now()
		err := transact(ctx, w.db, func(tx *txn) error {
			h, err := loadHistory(ctx, tx)
			if err != nil {
				return err
			}
			next, err := sumsTable.nextInUse(ctx, tx, max(from, ceilTo(h.Horizon, bucketWidth)))
			if from = next.Int64; err != nil || !next.Valid || from >= s.rest.to {
				from = s.rest.to
				return err
			}
			return relabel(ctx, tx, from)
		})
		if err == nil {
			err = w.fold(ctx)
		}
		if err != nil {
			return err
		}
		s.editor.giveWay(time.Since(began))
	}
	return nil
}

// survey ends the period at the last record, so that what comes later goes by the gateway's own definition.
func (s *restater) survey(ctx context.Context, tx *txn) error {
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return err
	}
	end, err := h.afterLastRecord(ctx, tx)
	if err != nil {
		return err
	}
	s.rest = spanOf(s.From, s.To)
	s.rest.to = min(s.rest.to, end)
	return tx.QueryRowContext(ctx, `SELECT count(*) FROM records WHERE time >= $1 AND time < $2`, s.rest.from, s.rest.to).Scan(&s.state.TotalRecords)
}

func (s *restater) step(ctx context.Context, tx *txn) error {
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return err
	}
	if s.rest.from < h.Horizon {
		s.rest.from, s.state.UnreachableBefore = h.Horizon, new(time.Unix(0, h.Horizon).UTC())
	}
	first, batch := s.state.Records == 0, s.rest
	if batch.to, err = batchEnd(ctx, tx, s.rest, restateBatch); err != nil {
		return err
	}
	if batch.from < batch.to {
		if err := s.restate(ctx, tx, h, batch); err != nil {
			return err
		}
	}
	s.rest.from, s.state.Done = batch.to, batch.to == s.rest.to
	switch {
	case s.state.Done:
		return s.editor.audit(ctx, tx, audit.Restate, s.state.String()+" "+s.scope())
	case first: // so that one which is cut short is on record too
		return s.editor.audit(ctx, tx, audit.Restate, fmt.Sprintf("Began to restate under the definition %q. %s", s.Definition.Version, s.scope()))
	}
	return nil
}

// batchEnd returns the time up to which a span has about so many records, or else its end.
func batchEnd(ctx context.Context, tx *txn, s span, records int) (end int64, err error) {
	err = tx.QueryRowContext(ctx, `SELECT coalesce((SELECT time + 1 FROM records WHERE time >= $1 AND time < $2 ORDER BY time LIMIT 1 OFFSET $3), $2)`,
		s.from, s.to, records-1).Scan(&end)
	return end, err
}

func (s *restater) restate(ctx context.Context, tx *txn, old *history, batch span) error {
	tasks := newTaskTally(tx, old.with(batch, s.Definition), sumsTally{})
	var repriced []meter.Record
	err := eachCall(ctx, tx, func(r *meter.Record, o *meter.Outcome) {
		s.state.Records++
		before := old.sumsOf(r, o)
		if s.Prices.Reprice(r) {
			repriced = append(repriced, *r)
		}
		after := tasks.history.sumsOf(r, o)
		tasks.replace(r, before, after)
		if r.Task != "" {
			tasks.amend(r, effort{Cost: after.Cost - before.Cost, Unpriced: after.Unpriced - before.Unpriced}, nil)
		}
	}, callsBetween, batch.from, batch.to)
	if err != nil {
		return err
	}
	if err := rewriteRecords(ctx, tx, repriced); err != nil {
		return err
	}
	if err := tasks.write(ctx); err != nil {
		return err
	}
	tasks.history.Repricings += one(len(repriced) > 0)
	change := tasks.sums.total()
	s.state.Repriced += int64(len(repriced))
	s.state.CostChange += change.Cost
	s.state.QualifiedChange += change.QualifiedTasks
	if err := tasks.sums.write(ctx, tx); err != nil {
		return err
	}
	return tasks.history.save(ctx, tx)
}

func (t sumsTally) total() (all Sums) {
	for _, bucket := range t {
		for _, v := range bucket.first.all.sums {
			all.Add(v.sums())
		}
	}
	return all
}

// scope says in words what was asked for.
func (s *Restatement) scope() string {
	from, to, prices := "the first record", "the last", "left alone"
	if !s.From.IsZero() {
		from = s.From.Format(time.RFC3339)
	}
	if !s.To.IsZero() {
		to = s.To.Format(time.RFC3339)
	}
	if s.Prices != nil {
		prices = "applied again"
	}
	return fmt.Sprintf("The period is from %s to %s, with prices %s.", from, to, prices)
}
