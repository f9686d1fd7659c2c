package ledger

import (
	"context"

	"github.com/sluice-gateway/sluice/meter"
)

// writer puts batches of records into the ledger.
type writer struct {
	db       *database
	migrated bool

	// servedElsewhere, if set, tells the calls whose service reaches the ledger by another way.
	servedElsewhere func(*meter.Record) bool
}

// prepare sees that the database answers, and migrates its schema until that has once succeeded.
func (w *writer) prepare(ctx context.Context) error {
	if err := w.db.reach(ctx, w.db.DB); err != nil || w.migrated {
		return err
	}
	err := w.db.migrate(ctx)
	if err == nil {
		err = w.db.guardFields(ctx, w.db)
	}
	w.migrated = err == nil
	return err
}

func (w *writer) sink(ctx context.Context) meter.Sink {
	return func(batch recordBatch, outcomes []meter.Outcome) error {
		_, err := w.store(ctx, batch, outcomes...)
		return err
	}
}

// store adds the records and outcomes that the ledger lacks, and their sums, in one transaction.
func (w *writer) store(ctx context.Context, batch recordBatch, outcomes ...meter.Outcome) (Imported, error) {
	insert := w.db.inserter(batch)
	t := tally{sums: sumsTally{}, reporters: map[string]bool{}, service: serviceTally{}, servedElsewhere: w.servedElsewhere}
	err := transact(ctx, w.db, func(tx *txn) error {
		h, err := loadHistory(ctx, tx)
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
		if err := t.tasks.settle(ctx, t.ids, outcomes); err != nil {
			return err
		}
		return t.write(ctx, tx)
	})
	if err != nil {
		return Imported{}, err
	}
	return t.took, nil
}

// tally is what a batch's new records add to the other tables.
type tally struct {
	sums      sumsTally
	reporters map[string]bool
	service   serviceTally
	tasks     *taskTally
	ids       idRange
	late      []meter.Record // from before the horizon
	took      Imported

	servedElsewhere func(*meter.Record) bool
}

// wants sets a record from before the horizon apart, since retention may have removed it after it was counted.
func (t *tally) wants(r *meter.Record) bool {
	late := nanos(r.Time) < t.tasks.history.Horizon
	if late {
		t.late = append(t.late, *r)
	}
	return !late
}

func (t *tally) count(r *meter.Record) {
	t.countCall(r)
	t.ids.include(r.ID)
	if r.Task != "" {
		t.tasks.addCall(r)
	}
}

// countCall counts all of a record that needs no stored copy of it.
func (t *tally) countCall(r *meter.Record) {
	t.sums.add(r, t.tasks.history.sumsOf(r, nil))
	t.took.Added++
	if t.servedElsewhere == nil || !t.servedElsewhere(r) {
		t.service.count(r)
	}
	if r.CacheSource == meter.Reported && r.Tokens.Cached > 0 && r.Backend != "" {
		t.reporters[r.Backend] = true
	}
}

const insertReporter = `INSERT INTO backends_reporting_hits VALUES ($1) ON CONFLICT DO NOTHING`

func (t *tally) write(ctx context.Context, tx *txn) error {
	if err := t.sums.write(ctx, tx); err != nil {
		return err
	}
	var reporters [][]any
	for backend := range t.reporters {
		reporters = append(reporters, []any{backend})
	}
	if err := tx.execEach(ctx, insertReporter, reporters); err != nil {
		return err
	}
	return t.service.write(ctx, tx)
}
