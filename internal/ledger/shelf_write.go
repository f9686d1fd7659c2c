package ledger

import (
	"context"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// versionKind is the row among the shelves that counts changes to them.
const versionKind = "version"

const (
	addToShelf = `INSERT INTO shelves (kind, id, json) VALUES ($1, $2, $3) ON CONFLICT (kind, id) `
	putOnShelf = addToShelf + `DO UPDATE SET json = excluded.json`
)

// ShelvesChanged returns a number that rises whenever any gateway changes a shelf. It reads one row.
func (r *Reader) ShelvesChanged(ctx context.Context) (version int64, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT coalesce((SELECT CAST(json AS BIGINT) FROM shelves WHERE kind = $1 AND id = ''), 0)`, versionKind).Scan(&version)
	if err != nil {
		return 0, fmt.Errorf("look for changes to the shelves: %w", err)
	}
	return version, nil
}

// noteShelving must precede changes to the shelves, since its row's lock is what keeps two from deadlocking.
func noteShelving(ctx context.Context, tx *txn) error {
	_, err := tx.ExecContext(ctx, addToShelf+`DO UPDATE SET json = CAST(CAST(shelves.json AS BIGINT) + 1 AS TEXT)`, versionKind, "", "1")
	return err
}

// shelve waits for a turn only to adopt terms, so that a revoked key is not kept behind an import.
func (w *writer) shelve(ctx context.Context, changes map[shelfKey]string, entries []audit.Entry) error {
	var deleted, put [][]any
	for key, text := range changes {
		if text == "" {
			deleted = append(deleted, []any{key.kind, key.id})
		} else {
			put = append(put, []any{key.kind, key.id, text})
		}
	}
	return w.db.within(ctx, nil, func(tx *txn) error {
		err := adoptTerms(ctx, tx, changes)
		if err == nil && len(changes) > 0 {
			err = noteShelving(ctx, tx)
		}
		if err == nil {
			err = tx.execEach(ctx, `DELETE FROM shelves WHERE kind = $1 AND id = $2`, deleted)
		}
		if err == nil {
			err = tx.execEach(ctx, putOnShelf, put)
		}
		if err != nil {
			return err
		}
		return insertEntries(ctx, tx, entries)
	})
}
