package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/sluice-gateway/sluice/policy"
)

// copyShelves settles keys, orders and drains as gateways do, since an operator may have changed
// them between two imports. At a repeat it does not bring back the alerts and lines that have gone since.
func (m *mover) copyShelves(ctx context.Context) error {
	skipped := []string{historyKind, versionKind, identityKind}
	if m.mark.Shelved {
		skipped = append(skipped, BurnAlerts.kind, VolatileLines.kind, outbox.kind)
	}
	return transact(ctx, m.to.db, func(tx *txn) error {
		if err := noteShelving(ctx, tx); err != nil {
			return err
		}
		err := inBatches(ctx, m.from, `SELECT kind, id, json FROM shelves`, scanRow(3), func(rows [][]any) error {
			rows = slices.DeleteFunc(rows, func(row []any) bool { return slices.Contains(skipped, row[0].(string)) })
			return tx.execEach(ctx, addToShelf+`DO NOTHING`, rows)
		})
		if err != nil {
			return err
		}
		err = errors.Join(
			Keys.overrule(ctx, m.from, tx, func(source, target policy.Key) bool { return !source.Revoked.IsZero() && target.Revoked.IsZero() }),
			Orders.overrule(ctx, m.from, tx, func(source, target policy.Order) bool { return source.Compare(&target) > 0 }),
			Drains.overrule(ctx, m.from, tx, func(source, target policy.Drain) bool { return source.Changed.After(target.Changed) }),
		)
		if err != nil {
			return err
		}
		m.mark.Shelved = true
		return m.saveMark(ctx, tx)
	})
}

// overrule replaces the target's values with those of the source that stand over them.
func (s Shelf[T]) overrule(ctx context.Context, from, to *txn, stands func(source, target T) bool) error {
	offered, err := s.read(ctx, from)
	if err != nil {
		return err
	}
	stored, err := s.read(ctx, to)
	if err != nil {
		return err
	}
	var rows [][]any
	for id, value := range offered {
		if stands(value, stored[id]) {
			text, _ := json.Marshal(value) // the shelves' types always encode
			rows = append(rows, []any{s.kind, id, string(text)})
		}
	}
	return to.execEach(ctx, putOnShelf, rows)
}
