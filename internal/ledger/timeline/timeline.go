// Package timeline keeps JSON values that each cover a period of time, and finds
// those that overlap another. It is to the SQL table timelines what kv is to its
// table: the owner of a kind declares a [Table], whose kind and JSON are a stored format.
package timeline

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

const (
	selectRows = `SELECT kind, until, start, id, json FROM timelines `
	insert     = `INSERT INTO timelines (kind, until, start, id, json) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (kind, until, start, id) `
	upsert     = insert + `DO UPDATE SET json = excluded.json`
	columns    = 5
)

// Table holds the values of one kind. A value is identified by its period and its id together.
type Table[T any] struct{ kind string }

// NewTable returns the table of a kind.
func NewTable[T any](kind string) Table[T] { return Table[T]{kind} }

// Kind returns what the column kind has for the table's rows.
func (t Table[T]) Kind() string { return t.kind }

// Entry is a value with its key.
type Entry[T any] struct {
	Span  sqldb.Span
	ID    string
	Value T
}

// At returns the span under which to keep what lasts from one time to another. An instant lasts a nanosecond.
func At(from, to time.Time) sqldb.Span {
	return sqldb.Span{From: sqldb.Nanos(from), To: max(sqldb.Nanos(to), sqldb.Nanos(from)+1)}
}

// Between returns the values that overlap a period, earliest first. A zero time sets no limit.
func (t Table[T]) Between(ctx context.Context, q sqldb.Querier, from, to time.Time) ([]T, error) {
	period := sqldb.SpanOf(from, to)
	all, err := sqldb.JSONColumn[T](ctx, q, `SELECT json FROM timelines WHERE kind = $1 AND until > $2 AND start < $3 ORDER BY start, id`,
		t.kind, period.From, period.To)
	if err != nil {
		return nil, fmt.Errorf("read each %s: %w", t.kind, err)
	}
	return all, nil
}

// All returns every value, earliest first.
func (t Table[T]) All(ctx context.Context, q sqldb.Querier) ([]T, error) {
	return t.Between(ctx, q, time.Time{}, time.Time{})
}

// Put stores entries, each in place of any with the same span and id.
func (t Table[T]) Put(ctx context.Context, tx *sqldb.Tx, entries ...Entry[T]) error {
	var rows [][]any
	for _, e := range entries {
		text, err := json.Marshal(e.Value)
		if err != nil {
			return err
		}
		rows = append(rows, []any{t.kind, e.Span.To, e.Span.From, e.ID, string(text)})
	}
	return tx.ExecEach(ctx, upsert, rows)
}

// CopyWithPrefix copies the values whose ids have a prefix into another ledger.
func (t Table[T]) CopyWithPrefix(ctx context.Context, source, target *sqldb.Tx, prefix string) error {
	store := func(rows [][]any) error { return target.ExecEach(ctx, upsert, rows) }
	return sqldb.InBatches(ctx, source, sqldb.ScanArgs(columns), store, selectRows+`WHERE kind = $1 AND id LIKE $2`, t.kind, prefix+"%")
}

// CopyExcept copies into another ledger the values that it lacks, of all kinds but the given ones.
func CopyExcept(ctx context.Context, source *sqldb.Tx, target *sqldb.DB, kinds ...string) error {
	return sqldb.CopyRows(ctx, source, target, columns, insert+`DO NOTHING`, selectRows+`WHERE kind NOT IN ('`+strings.Join(kinds, `', '`)+`')`)
}
