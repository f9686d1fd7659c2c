// Package kv keeps small tables of JSON values in the ledger, for state other
// than records that must outlast a restart or be shared between gateways.
//
// The package that owns a kind of value declares its [Table]. A table's kind and
// the JSON of its values are a stored format. An older gateway that rewrites a
// value drops the members that it does not know, so new state needs a new kind.
//
// A gateway never waits for the database to change a value. The change waits in a
// [Store] until the ledger takes it, and reads do not see it until then.
package kv

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

// All kinds share one SQL table, whose name is "shelves".
const (
	insert = `INSERT INTO shelves (kind, id, json) VALUES ($1, $2, $3) ON CONFLICT (kind, id) `
	upsert = insert + `DO UPDATE SET json = excluded.json`

	// versionKind is the kind of the one row that counts changes.
	versionKind = "version"
)

// Table holds the values of one kind, by id. T must always encode as JSON.
type Table[T any] struct{ kind string }

// NewTable returns the table of a kind.
func NewTable[T any](kind string) Table[T] { return Table[T]{kind} }

// All returns the values that the ledger has, by id.
func (t Table[T]) All(ctx context.Context, from sqldb.Querier) (map[string]T, error) {
	all := map[string]T{}
	err := sqldb.EachRow(ctx, from, func(row sqldb.Rows) error {
		var id, text string
		var value T
		if err := row.Scan(&id, &text); err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return fmt.Errorf("the %s %s: %w", t.kind, id, err)
		}
		all[id] = value
		return nil
	}, `SELECT id, json FROM shelves WHERE kind = $1`, t.kind)
	if err != nil {
		return nil, fmt.Errorf("read each %s: %w", t.kind, err)
	}
	return all, nil
}

// Get returns the value with an id, and reports whether the ledger has one.
func (t Table[T]) Get(ctx context.Context, from sqldb.Querier, id string) (value T, found bool, err error) {
	values, err := sqldb.JSONColumn[T](ctx, from, `SELECT json FROM shelves WHERE kind = $1 AND id = $2`, t.kind, id)
	if err != nil {
		return value, false, fmt.Errorf("read the %s: %w", t.kind, err)
	}
	if len(values) == 0 {
		return value, false, nil
	}
	return values[0], true, nil
}

// Put stores a value in the background, trying until it succeeds. It does not block.
func (t Table[T]) Put(s *Store, id string, value T) { s.add(key{t.kind, id}, encode(value)) }

// Delete removes a value in the background, as [Table.Put] stores one.
func (t Table[T]) Delete(s *Store, id string) { s.add(key{t.kind, id}, deleted) }

// Write stores a value as part of a transaction. It does not raise the [Version].
func (t Table[T]) Write(ctx context.Context, tx *sqldb.Tx, id string, value T) error {
	_, err := tx.ExecContext(ctx, upsert, t.kind, id, encode(value))
	return err
}

// TakeAll removes the table's values and returns them. If several gateways call
// it at once, each value goes to only one. It does not raise the [Version].
func (t Table[T]) TakeAll(ctx context.Context, db *sqldb.DB) ([]T, error) {
	return sqldb.JSONColumn[T](ctx, db, `DELETE FROM shelves WHERE kind = $1 RETURNING json`, t.kind)
}

func encode[T any](value T) string {
	text, _ := json.Marshal(value) // a table's type always encodes
	return string(text)
}

// Version returns a number that rises whenever any gateway puts or deletes a value. It reads only one row.
func Version(ctx context.Context, from sqldb.Querier) (int64, error) {
	version, _, err := NewTable[int64](versionKind).Get(ctx, from, "")
	return version, err
}

// raiseVersion must come before a transaction's other changes to the tables.
// The lock on the version's row is what keeps two such transactions from deadlocking.
func raiseVersion(ctx context.Context, tx *sqldb.Tx) error {
	_, err := tx.ExecContext(ctx, insert+`DO UPDATE SET json = CAST(CAST(shelves.json AS BIGINT) + 1 AS TEXT)`, versionKind, "", "1")
	return err
}
