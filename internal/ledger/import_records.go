package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// Imported counts the records of an import.
type Imported struct {
	Added  int
	TooOld int // retention removed their period's records too long ago for a repeat to be told
}

// ImportRecords adds the records and outcomes that the ledger lacks, given as
// JSON. Each batch is a transaction, so that a gateway can write in between.
// What describe says is audited, even if a failure leaves only some of them stored.
func (e Editor) ImportRecords(ctx context.Context, batches iter.Seq2[[][]byte, error], describe func(Imported) string) error {
	db, err := e.site.openWriter(editorPatience)
	if err != nil {
		return err
	}
	defer db.Close()
	w, took := &writer{db: db}, Imported{}
	for batch, readErr := range batches {
		if err = readErr; err == nil {
			err = took.store(ctx, w, batch)
		}
		if err != nil {
			err = fmt.Errorf("the import stopped after %d records; repeat it to add the rest: %w", took.Added, err)
			break
		}
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, transact(ctx, db, func(tx *txn) error { return e.auditImport(ctx, tx, describe(took)) }))
}

func (took *Imported) store(ctx context.Context, w *writer, batch [][]byte) error {
	var outcomes []meter.Outcome
	var records []meter.Record
	var texts [][]byte
	for _, encoded := range batch {
		if outcome, ok := meter.JournalOutcome(encoded); ok {
			outcomes = append(outcomes, outcome)
			continue
		}
		records, texts = append(records, meter.Record{}), append(texts, encoded)
		if err := records[len(records)-1].UnmarshalJSON(encoded); err != nil {
			return err
		}
	}
	stored, err := w.store(ctx, func(yield func(*meter.Record, []byte) bool) {
		for i := range records {
			if !yield(&records[i], texts[i]) {
				return
			}
		}
	}, outcomes...)
	if err != nil {
		return err
	}
	took.Added, took.TooOld = took.Added+stored.Added, took.TooOld+stored.TooOld
	return w.fold(ctx)
}

func (e Editor) auditImport(ctx context.Context, tx *txn, text string) error {
	return e.audit(ctx, tx, audit.Import, text)
}
