package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/sluice-gateway/sluice/internal/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// Create makes an empty ledger in dataDir, unless there is one.
func Create(dataDir string) error {
	if _, err := os.Stat(filepath.Join(dataDir, databaseName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dataDir, 0o750); err != nil {
		return fmt.Errorf("make the data directory: %w", err)
	}
	db, err := openWriter(dataDir, editorPatience)
	if err == nil {
		err = errors.Join(migrate(context.Background(), db), db.Close())
	}
	if err != nil {
		return ledgerError(dataDir, err)
	}
	return nil
}

// ImportRecords adds the records that the ledger lacks, given as JSON. Each
// batch is a transaction, so that a gateway can write in between. What
// describe says is audited, even if a failure leaves only some of them stored.
func (e Editor) ImportRecords(ctx context.Context, batches iter.Seq2[[][]byte, error], describe func(added int) string) error {
	db, err := openWriter(e.dataDir, editorPatience)
	if err != nil {
		return err
	}
	defer db.Close()
	w, added := &writer{db: db}, 0
	for batch, readErr := range batches {
		var n int
		if err = readErr; err == nil {
			n, err = e.storeNew(ctx, w, batch)
		}
		if err == nil {
			added, err = added+n, w.fold(ctx)
		}
		if err != nil {
			err = fmt.Errorf("the import stopped after %d records; repeat it to add the rest: %w", added, err)
			break
		}
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, transact(ctx, db, func(tx *sql.Tx) error { return e.auditImport(ctx, tx, describe(added)) }))
}

func (e Editor) storeNew(ctx context.Context, w *writer, batch [][]byte) (added int, err error) {
	lookUp, err := e.db.PrepareContext(ctx, `SELECT count(*) FROM records WHERE id = $1`)
	if err != nil {
		return 0, err
	}
	defer lookUp.Close()
	records, fresh := make([]meter.Record, len(batch)), map[string]bool{}
	for i, encoded := range batch {
		var stored int
		if err := records[i].UnmarshalJSON(encoded); err != nil {
			return 0, err
		}
		if err := lookUp.QueryRow(records[i].ID).Scan(&stored); err != nil {
			return 0, err
		}
		if stored == 0 {
			fresh[records[i].ID] = true
		}
	}
	return len(fresh), w.store(ctx, func(yield func(*meter.Record, []byte) bool) {
		for i := range records {
			if fresh[records[i].ID] && !yield(&records[i], batch[i]) {
				return
			}
		}
	})
}

func (e Editor) auditImport(ctx context.Context, tx *sql.Tx, text string) error {
	return e.audit(ctx, tx, audit.Import, text)
}
