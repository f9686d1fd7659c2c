package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

const (
	readerPatience = 2 * time.Second
	takeUpPatience = 10 * time.Second
)

// ErrNotFound is returned for a record that the ledger does not hold.
var ErrNotFound = errors.New("no such record")

// Reader reads a ledger without holding up its writer. It is safe for
// concurrent use.
type Reader struct {
	db   *database
	site site
}

// Close closes a reader that came from [OpenReader].
func (r *Reader) Close() error { return r.db.Close() }

// Record returns the record with an id, or [ErrNotFound].
func (r *Reader) Record(ctx context.Context, id string) (meter.Record, error) {
	return r.first(ctx, `WHERE id = $1`, id)
}

// ByResponseID returns the record of the first request that made a stored
// response with an id, or [ErrNotFound].
func (r *Reader) ByResponseID(ctx context.Context, id string) (meter.Record, error) {
	return r.first(ctx, `WHERE response_id = $1 ORDER BY seq LIMIT 1`, id)
}

func (r *Reader) first(ctx context.Context, clauses, id string) (meter.Record, error) {
	var found meter.Record
	if err := eachRecord(ctx, r.db, func(_ int64, r *meter.Record) { found = *r }, clauses, id); err != nil {
		return meter.Record{}, fmt.Errorf("read record: %w", err)
	}
	if found.ID == "" {
		return meter.Record{}, ErrNotFound
	}
	return found, nil
}

// read gives do one state of the ledger, so that a fold can't count a call twice.
func (r *Reader) read(ctx context.Context, purpose string, do func(*txn) error) error {
	if err := r.db.within(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, do); err != nil {
		return fmt.Errorf("%s: %w", purpose, err)
	}
	return nil
}

// eachRecord visits the records that some SQL clauses select. The pointer is
// valid only during the visit.
func eachRecord(ctx context.Context, q querier, visit func(seq int64, r *meter.Record), clauses string, args ...any) error {
	rows, err := q.QueryContext(ctx, `SELECT seq, json FROM records `+clauses, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var (
		seq     int64
		encoded sql.RawBytes
		record  meter.Record
	)
	for rows.Next() {
		if err := rows.Scan(&seq, &encoded); err != nil {
			return err
		}
		if err := record.UnmarshalJSON(encoded); err != nil {
			return fmt.Errorf("row %d: %w", seq, err)
		}
		visit(seq, &record)
	}
	return rows.Err()
}
