package auditlog

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// outbox has the entries of edits until a gateway takes them. An edit may come
// from another process, which knows neither the gateway's log nor its webhooks.
var outbox = kv.NewTable[audit.Entry]("outbox")

// MergeRule keeps a repeated import of a ledger from announcing its edits again.
var MergeRule = outbox.CopyOnce()

// InsertEdit stores the entry of an edit in the transaction that makes it, and leaves it for a gateway to announce.
func InsertEdit(ctx context.Context, tx *sqldb.Tx, entry audit.Entry) error {
	if err := outbox.Write(ctx, tx, entry.ID, entry); err != nil {
		return err
	}
	return Insert(ctx, tx, []audit.Entry{entry})
}

// TakeEdits removes and returns the entries of the edits that no gateway has announced yet, oldest first.
// If several gateways call it, each entry goes to only one.
func TakeEdits(ctx context.Context, reader, writer *sqldb.DB) ([]audit.Entry, error) {
	// Reading first avoids the writer's lock while there is nothing to take.
	if waiting, err := outbox.All(ctx, reader); err != nil || len(waiting) == 0 {
		return nil, err
	}
	entries, err := outbox.TakeAll(ctx, writer)
	if err != nil {
		return nil, fmt.Errorf("take from the outbox: %w", err)
	}
	slices.SortFunc(entries, func(a, b audit.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	return entries, nil
}
