package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// editorPatience outlasts the longest transaction of a gateway or of another editor.
const editorPatience = time.Minute

// Editor changes a ledger at a person's word, whether or not a gateway runs on
// it. That gateway's records wait in its journal meanwhile, so an edit should
// read its input before it begins, and do long work in several transactions.
type Editor struct {
	*Reader
	by string
}

// Editor returns the editor for someone, by the name that the audit log gives them.
func (r *Reader) Editor(by string) Editor { return Editor{r, by} }

// edit runs change in one transaction.
func (e Editor) edit(ctx context.Context, change func(*txn) error) error {
	db, err := e.site.openWriter(editorPatience)
	if err != nil {
		return err
	}
	defer db.Close()
	return transact(ctx, db, change)
}

// audit logs a change in the transaction that makes it, and leaves it for a gateway to announce.
func (e Editor) audit(ctx context.Context, tx *txn, kind audit.Kind, text string) error {
	entry := audit.Entry{Kind: kind, By: e.by, Text: text}.Stamped(time.Now())
	if _, err := tx.ExecContext(ctx, putOnShelf, outbox.kind, entry.ID, string(entry.JSON())); err != nil {
		return err
	}
	return insertEntries(ctx, tx, []audit.Entry{entry})
}
