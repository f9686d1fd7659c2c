// Package restate counts a period of the ledger again, under another definition of
// a qualified task or with other prices. It works in short transactions beside a
// running gateway. The ledger is consistent after each, and repeating one changes nothing.
package restate

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// batchSize is how many records one transaction takes, few enough for a gateway's writer to wait for.
const batchSize = 1000

// Request says what to work out again, and how.
type Request struct {
	From, To   time.Time // of arrival; To is exclusive, and a zero time sets no limit
	Definition meter.Definition
	Prices     meter.Prices // nil leaves costs alone
}

// Progress is how far a restatement has come.
type Progress struct {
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
func (r Progress) String() string {
	text := fmt.Sprintf("Restated %d records under the definition %q: %+d qualified tasks", r.Records, r.Version, r.QualifiedChange)
	if r.Repriced > 0 {
		text += fmt.Sprintf(", and %d records repriced, which changes their cost by %s dollars", r.Repriced, r.CostChange)
	}
	if r.UnreachableBefore != nil {
		text += fmt.Sprintf(". What arrived before %s can no longer be reached, since retention has removed its records", r.UnreachableBefore.Format(time.RFC3339))
	}
	return text + "."
}

// scope says in words what was asked for.
func (s *Request) scope() string {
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

// Run counts a period again, a batch at a time, and calls progress after each batch.
func Run(ctx context.Context, editor ledger.Editor, req Request, progress func(Progress)) error {
	if err := editor.CheckDefinition(ctx, req.Definition); err != nil {
		return err
	}
	db, err := editor.OpenWriter()
	if err != nil {
		return err
	}
	defer db.Close()
	j := &job{Request: req, editor: editor, db: db, state: Progress{Version: req.Definition.Version}}
	if err := j.run(ctx, progress); err != nil {
		return fmt.Errorf("restate: %w", err)
	}
	return nil
}

// job is a restatement under way.
type job struct {
	Request
	editor ledger.Editor
	db     *sqldb.DB
	rest   sqldb.Span // of arrival times that are still to be done
	state  Progress
}

func (j *job) run(ctx context.Context, progress func(Progress)) error {
	if err := j.editor.DB().Read(ctx, func(tx *sqldb.Tx) error { return j.survey(ctx, tx) }); err != nil {
		return err
	}
	if rollup.Extended {
		if err := j.relabel(ctx); err != nil {
			return err
		}
	}
	for {
		took, err := j.write(ctx, func(tx *sqldb.Tx, h *history.History) error { return j.recountBatch(ctx, tx, h) })
		if err != nil {
			return err
		}
		progress(j.state)
		if j.state.Done {
			return nil
		}
		j.editor.GiveWay(ctx, took)
	}
}

// survey ends the period at the last record, so that what comes later goes by the gateway's own definition.
func (j *job) survey(ctx context.Context, tx *sqldb.Tx) error {
	h, err := history.Load(ctx, tx)
	if err != nil {
		return err
	}
	end, err := h.AfterLastRecord(ctx, tx)
	if err != nil {
		return err
	}
	j.rest = sqldb.SpanOf(j.From, j.To)
	j.rest.To = min(j.rest.To, end)
	j.state.TotalRecords, err = ledger.CountRecords(ctx, tx, j.rest)
	return err
}

// write runs one transaction, compacts the sums, and returns how long both took.
func (j *job) write(ctx context.Context, change func(*sqldb.Tx, *history.History) error) (time.Duration, error) {
	began := time.Now()
	err := j.db.Write(ctx, func(tx *sqldb.Tx) error {
		h, err := history.Load(ctx, tx)
		if err != nil {
			return err
		}
		return change(tx, h)
	})
	if err == nil {
		err = rollup.Compact(ctx, j.db)
	}
	return time.Since(began), err
}

// relabel fills in the added dimensions and sums, for each bucket of the period that still has all its records.
func (j *job) relabel(ctx context.Context) error {
	for from := rollup.BucketStart(j.rest.From); from < j.rest.To; {
		took, err := j.write(ctx, func(tx *sqldb.Tx, h *history.History) error {
			bucket, found, err := rollup.NextBucket(ctx, tx, max(from, sqldb.Ceil(h.Horizon, rollup.BucketWidth)))
			if err != nil || !found || bucket >= j.rest.To {
				from = j.rest.To
				return err
			}
			from = bucket + rollup.BucketWidth
			return rollup.Relabel(ctx, tx, bucket, ledger.Calls(ctx, tx))
		})
		if err != nil {
			return err
		}
		j.editor.GiveWay(ctx, took)
	}
	return nil
}

func (j *job) recountBatch(ctx context.Context, tx *sqldb.Tx, h *history.History) error {
	if j.rest.From < h.Horizon {
		j.rest.From = h.Horizon
		j.state.UnreachableBefore = new(time.Unix(0, h.Horizon).UTC())
	}
	first := j.state.Records == 0
	batch, err := ledger.NextBatch(ctx, tx, j.rest, batchSize)
	if err != nil {
		return err
	}
	if !batch.Empty() {
		done, err := ledger.Recount(ctx, tx, h, batch, j.Definition, j.Prices)
		if err != nil {
			return err
		}
		j.state.Records += done.Records
		j.state.Repriced += done.Repriced
		j.state.CostChange += done.Change.Cost
		j.state.QualifiedChange += done.Change.QualifiedTasks
	}
	j.rest.From = batch.To
	j.state.Done = batch.To == j.rest.To
	switch {
	case j.state.Done:
		return j.editor.Log(ctx, tx, audit.Restate, j.state.String()+" "+j.scope())
	case first: // so that a restatement which is cut short is on record too
		return j.editor.Log(ctx, tx, audit.Restate, fmt.Sprintf("Began to restate under the definition %q. %s", j.Definition.Version, j.scope()))
	}
	return nil
}
