package ledger

import (
	"context"
	"database/sql"
	"iter"

	"github.com/sluice-gateway/sluice/meter"
)

// The statements say OR IGNORE because a statement that can abort
// halfway makes SQLite copy each page that it touches, to undo it with. Here
// any error rolls back the whole transaction anyway.
const (
	insertRecord = `INSERT OR IGNORE INTO records (id, time, team, model, response_id, json)
		VALUES (?, ?, ?, ?, nullif(?, ''), CAST(? AS TEXT))`

	insertReporter = `INSERT OR IGNORE INTO backends_reporting_hits VALUES (?)`
)

// writer puts batches of records into the ledger.
type writer struct {
	db       *sql.DB
	migrated bool
}

// prepare migrates the schema, until that has once succeeded.
func (w *writer) prepare(ctx context.Context) error {
	if w.migrated {
		return nil
	}
	err := migrate(ctx, w.db)
	w.migrated = err == nil
	return err
}

func (w *writer) sink(ctx context.Context) meter.Sink {
	return func(batch iter.Seq2[*meter.Record, []byte], outcomes []meter.Outcome) error {
		_, err := w.store(ctx, batch, outcomes...)
		return err
	}
}

// store adds the records and outcomes that the ledger lacks, and their sums, in one transaction.
func (w *writer) store(ctx context.Context, batch iter.Seq2[*meter.Record, []byte], outcomes ...meter.Outcome) (took Imported, err error) {
	err = transact(ctx, w.db, func(tx *sql.Tx) error {
		// The end of ctx rolls the transaction back. Giving it to each statement
		// too would cost a goroutine for every row.
		ctx := context.WithoutCancel(ctx)
		added, err := insertRecords(ctx, tx, batch)
		if err == nil {
			err = added.tasks.settle(ctx, *added.ids, outcomes)
		}
		if err != nil {
			return err
		}
		took = *added.took
		return added.write(ctx, tx)
	})
	return took, err
}

// transact commits what do has done, unless it fails.
func transact(ctx context.Context, db *sql.DB, do func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer rollback(tx)
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// rollback ends a transaction that was not committed. It has no error to
// report that the caller does not know of.
func rollback(tx *sql.Tx) { _ = tx.Rollback() }

func insertRecords(ctx context.Context, tx *sql.Tx, batch iter.Seq2[*meter.Record, []byte]) (tally, error) {
	added := tally{sums: sumsTally{}, reporters: map[string]bool{}, service: serviceTally{}, ids: new(idRange), took: new(Imported)}
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return added, err
	}
	added.tasks = newTaskTally(tx, h, added.sums)
	insert, err := tx.PrepareContext(ctx, insertRecord)
	if err != nil {
		return added, err
	}
	defer insert.Close()
	for r, encoded := range batch {
		if nanos(r.Time) < h.Horizon {
			added.took.TooOld++
			continue // it was counted, and retention has removed it since
		}
		result, err := insert.ExecContext(ctx, r.ID, nanos(r.Time), r.Team, r.Model, r.ResponseID, encoded)
		if err != nil {
			return added, err
		}
		rows, err := result.RowsAffected()
		if err != nil {
			return added, err
		}
		if rows > 0 {
			added.count(r)
		}
	}
	return added, nil
}

// tally is what a batch's new records add to the other tables.
type tally struct {
	sums      sumsTally
	reporters map[string]bool
	service   serviceTally
	tasks     *taskTally
	ids       *idRange
	took      *Imported
}

func (t tally) count(r *meter.Record) {
	t.sums.add(r, t.tasks.history.sumsOf(r, nil))
	t.ids.include(r.ID)
	t.took.Added++
	if r.Task != "" {
		t.tasks.addCall(r)
	}
	t.service.count(r)
	if r.CacheSource == meter.Reported && r.Tokens.Cached > 0 && r.Backend != "" {
		t.reporters[r.Backend] = true
	}
}

func (t tally) write(ctx context.Context, tx *sql.Tx) error {
	if err := t.sums.write(ctx, tx); err != nil {
		return err
	}
	for backend := range t.reporters {
		if _, err := tx.ExecContext(ctx, insertReporter, backend); err != nil {
			return err
		}
	}
	return t.service.write(ctx, tx)
}
