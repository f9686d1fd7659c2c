package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// editorLockWait outlasts the longest transaction of a gateway or of another editor.
const editorLockWait = time.Minute

// Editor changes a ledger on someone's behalf, whether or not a gateway runs on
// it. That gateway's records wait in its journal meanwhile, so an edit should
// read its input before it begins, and do long work in several transactions.
type Editor struct {
	*Reader
	by string
}

// Editor returns the editor for someone, by the name that the audit log gives them.
func (r *Reader) Editor(by string) Editor { return Editor{r, by} }

// OpenWriter returns connections that can write, for an edit of several transactions. The caller closes them.
func (e Editor) OpenWriter() (*sqldb.DB, error) { return e.source.OpenWriter(editorLockWait) }

// Edit runs change in one transaction.
func (e Editor) Edit(ctx context.Context, change func(*sqldb.Tx) error) error {
	db, err := e.OpenWriter()
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Write(ctx, change)
}

// Log writes a change to the audit log in the transaction that makes it, and leaves it for a gateway to announce.
func (e Editor) Log(ctx context.Context, tx *sqldb.Tx, kind audit.Kind, text string) error {
	return auditlog.InsertEdit(ctx, tx, audit.Entry{Kind: kind, By: e.by, Text: text}.Stamped(e.location.clock().Now()))
}

// GiveWay pauses after a transaction that took so long, if a gateway is running on the
// same SQLite file. SQLite's lock has no queue, so the gateway would otherwise never get it.
func (e Editor) GiveWay(ctx context.Context, took time.Duration) {
	if e.Shared() {
		return
	}
	if running, _ := datadir.InUse(e.location.DataDir); running {
		clock.Sleep(ctx, min(took, time.Second))
	}
}

// ImportRecords adds the records and outcomes that the ledger lacks, given as
// JSON. Each batch is a transaction, so that a gateway can write in between.
// Describe gives the text for the audit log, which is written even if the import fails part way.
func (e Editor) ImportRecords(ctx context.Context, batches iter.Seq2[[][]byte, error], describe func(Imported) string) error {
	db, err := e.OpenWriter()
	if err != nil {
		return err
	}
	defer db.Close()
	total, err := importBatches(ctx, &Writer{DB: db}, batches)
	if err != nil {
		err = fmt.Errorf("the import stopped after %d records; repeat it to add the rest: %w", total.Added, err)
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, db.Write(ctx, func(tx *sqldb.Tx) error { return e.Log(ctx, tx, audit.Import, describe(total)) }))
}

func importBatches(ctx context.Context, w *Writer, batches iter.Seq2[[][]byte, error]) (total Imported, err error) {
	for batch, err := range batches {
		if err != nil {
			return total, err
		}
		imported, err := w.storeJSON(ctx, batch)
		total.add(imported)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
