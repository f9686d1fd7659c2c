package ledger

import (
	"context"

	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// Writer puts batches of records into a ledger, together with their sums and tasks.
type Writer struct {
	DB *sqldb.DB
	// SkipService, if set, picks the calls to leave out of the table service, which gets them some other way.
	SkipService func(*meter.Record) bool

	migrated bool
}

// Imported counts the records that a [Writer] was given.
type Imported struct {
	Added  int
	TooOld int // dropped: retention removed the records of their time too long ago to tell a repeat
}

func (i *Imported) add(more Imported) {
	i.Added += more.Added
	i.TooOld += more.TooOld
}

// prepare checks that the database answers, and migrates its schema unless it has done so before.
func (w *Writer) prepare(ctx context.Context) error {
	if err := w.DB.Reach(ctx); err != nil || w.migrated {
		return err
	}
	err := w.DB.Migrate(ctx)
	w.migrated = err == nil
	return err
}

// Store adds the records and outcomes that the ledger lacks, in one transaction.
func (w *Writer) Store(ctx context.Context, batch journal.Batch, outcomes ...meter.Outcome) (Imported, error) {
	insert := w.DB.Records().Inserter(batch)
	t := batchTally{sums: rollup.Tally{}, service: rollup.ServiceTally{}, reporters: map[string]bool{}, skipService: w.SkipService}
	err := w.DB.Write(ctx, func(tx *sqldb.Tx) error {
		h, err := history.Load(ctx, tx)
		if err != nil {
			return err
		}
		t.tasks = newTaskTally(tx, h, t.sums)
		if err := insert(ctx, tx, t.wants, t.count); err != nil {
			return err
		}
		if err := t.countLate(ctx, tx); err != nil {
			return err
		}
		if err := t.tasks.finish(ctx, t.ids, outcomes); err != nil {
			return err
		}
		return t.write(ctx, tx)
	})
	if err != nil {
		return Imported{}, err
	}
	return t.imported, nil
}

// storeJSON is Store for records and outcomes that are given as the journal encodes them. It also compacts the sums.
func (w *Writer) storeJSON(ctx context.Context, lines [][]byte) (Imported, error) {
	var outcomes []meter.Outcome
	var records []meter.Record
	var texts [][]byte
	for _, encoded := range lines {
		if outcome, ok := journal.DecodeOutcome(encoded); ok {
			outcomes = append(outcomes, outcome)
			continue
		}
		var r meter.Record
		if err := r.UnmarshalJSON(encoded); err != nil {
			return Imported{}, err
		}
		records, texts = append(records, r), append(texts, encoded)
	}
	imported, err := w.Store(ctx, func(yield func(*meter.Record, []byte) bool) {
		for i := range records {
			if !yield(&records[i], texts[i]) {
				return
			}
		}
	}, outcomes...)
	if err != nil {
		return imported, err
	}
	return imported, rollup.Compact(ctx, w.DB)
}

// batchTally is what a batch's new records add to the other tables.
type batchTally struct {
	sums        rollup.Tally
	service     rollup.ServiceTally
	skipService func(*meter.Record) bool
	reporters   map[string]bool // the backends that have reported a cache hit
	tasks       *taskTally
	ids         idRange
	late        []meter.Record // the records from before the horizon
	imported    Imported
}

// wants reports whether a record is to be stored. One from before the horizon is
// kept apart instead, since retention may have removed it after it was counted.
func (t *batchTally) wants(r *meter.Record) bool {
	late := sqldb.Nanos(r.Time) < t.tasks.history.Horizon
	if late {
		t.late = append(t.late, *r)
	}
	return !late
}

// count counts a record that has just been stored.
func (t *batchTally) count(r *meter.Record) {
	t.countCall(r)
	t.ids.include(r.ID)
	if r.Task != "" {
		t.tasks.addCall(r)
	}
}

// countCall does the part of count that does not need the record to be stored.
func (t *batchTally) countCall(r *meter.Record) {
	t.sums.Add(r, callSums(t.tasks.history, r, nil))
	t.imported.Added++
	if t.skipService == nil || !t.skipService(r) {
		t.service.Add(r)
	}
	if r.CacheSource == meter.Reported && r.Tokens.Cached > 0 && r.Backend != "" {
		t.reporters[r.Backend] = true
	}
}

func (t *batchTally) write(ctx context.Context, tx *sqldb.Tx) error {
	if err := t.sums.Write(ctx, tx); err != nil {
		return err
	}
	// Only the first release reads this table, and it may be sharing the ledger.
	var reporters [][]any
	for backend := range t.reporters {
		reporters = append(reporters, []any{backend})
	}
	if err := tx.ExecEach(ctx, `INSERT INTO backends_reporting_hits VALUES ($1) ON CONFLICT DO NOTHING`, reporters); err != nil {
		return err
	}
	return t.service.Write(ctx, tx)
}
