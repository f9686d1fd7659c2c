package kv

import (
	"context"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

// MergeRule says how [Merge] treats one table. Without a rule, it copies the
// values that the target lacks and leaves the target's own as they are.
type MergeRule struct {
	kind        string
	never, once bool
	replace     func(ctx context.Context, source, target *sqldb.Tx) error
}

// MergeBy returns the rule that a value of the source replaces the target's if wins says so.
func (t Table[T]) MergeBy(wins func(source, target T) bool) MergeRule {
	return MergeRule{kind: t.kind, replace: func(ctx context.Context, source, target *sqldb.Tx) error {
		offered, err := t.All(ctx, source)
		if err != nil {
			return err
		}
		stored, err := t.All(ctx, target)
		if err != nil {
			return err
		}
		var rows [][]any
		for id, value := range offered {
			if wins(value, stored[id]) {
				rows = append(rows, []any{t.kind, id, encode(value)})
			}
		}
		return target.ExecEach(ctx, upsert, rows)
	}}
}

// CopyOnce returns the rule that only a source's first merge copies the table.
// It suits values that get deleted, which a repeat would bring back.
func (t Table[T]) CopyOnce() MergeRule { return MergeRule{kind: t.kind, once: true} }

// CopyNever returns the rule that the table belongs to its own ledger.
func (t Table[T]) CopyNever() MergeRule { return MergeRule{kind: t.kind, never: true} }

// Merge copies the tables of one ledger into another. Repeat says that this source has been merged before.
func Merge(ctx context.Context, source, target *sqldb.Tx, rules []MergeRule, repeat bool) error {
	skipped := map[string]bool{versionKind: true}
	for _, rule := range rules {
		if rule.never || rule.once && repeat {
			skipped[rule.kind] = true
		}
	}
	var rows [][]any
	err := sqldb.EachRow(ctx, source, func(row sqldb.Rows) error {
		var kind, id, text string
		err := row.Scan(&kind, &id, &text)
		if !skipped[kind] {
			rows = append(rows, []any{kind, id, text})
		}
		return err
	}, `SELECT kind, id, json FROM shelves`)
	if err != nil {
		return err
	}
	if err := raiseVersion(ctx, target); err != nil {
		return err
	}
	if err := target.ExecEach(ctx, insert+`DO NOTHING`, rows); err != nil {
		return err
	}
	for _, rule := range rules {
		if rule.replace != nil {
			if err := rule.replace(ctx, source, target); err != nil {
				return err
			}
		}
	}
	return nil
}
