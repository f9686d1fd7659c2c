package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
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
	db      *sql.DB
	dataDir string
}

// OpenReader opens the ledger in dataDir. If no gateway is running there, it
// first takes up what the last one left in the journal.
func OpenReader(dataDir string) (*Reader, error) {
	if _, err := os.Stat(filepath.Join(dataDir, databaseName)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no ledger in %s: name the data directory of a gateway that has run", dataDir)
	}
	if err := catchUp(context.Background(), dataDir); err != nil {
		return nil, ledgerError(dataDir, err)
	}
	return newReader(dataDir)
}

// catchUp does what a starting gateway would, but holds no lock and leaves the
// journal in place, so that one can start at any moment.
func catchUp(ctx context.Context, dataDir string) error {
	running, err := gatewayRuns(dataDir)
	if err != nil {
		return err
	}
	db, err := openWriter(dataDir, takeUpPatience)
	if err != nil {
		return err
	}
	defer db.Close()

	if running {
		current, err := schemaIsCurrent(ctx, db)
		if err == nil && !current {
			return errors.New("the gateway that is running on it has not brought it up to this version")
		}
		return err
	}
	w := writer{db: db}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	return meter.ReplayJournal(filepath.Join(dataDir, journalName), w.sink(ctx))
}

func newReader(dataDir string) (*Reader, error) {
	db, err := openDatabase(dataDir, readerPatience, url.Values{"mode": {"rw"}, "_pragma": {"query_only(1)"}})
	if err != nil {
		return nil, err
	}
	return &Reader{db, dataDir}, nil
}

// Close closes a reader that came from [OpenReader].
func (r *Reader) Close() error { return r.db.Close() }

// Record returns the record with an id, or [ErrNotFound].
func (r *Reader) Record(ctx context.Context, id string) (meter.Record, error) {
	return r.first(ctx, `WHERE id = ?`, id)
}

// ByResponseID returns the record of the first request that made a stored
// response with an id, or [ErrNotFound].
func (r *Reader) ByResponseID(ctx context.Context, id string) (meter.Record, error) {
	return r.first(ctx, `WHERE response_id = ? ORDER BY seq LIMIT 1`, id)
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

// BackendsReportingHits returns, sorted, the backends that have ever reported
// a cached token.
func (r *Reader) BackendsReportingHits(ctx context.Context) ([]string, error) {
	rows, err := r.db.QueryContext(ctx, `SELECT backend FROM backends_reporting_hits ORDER BY backend`)
	if err != nil {
		return nil, fmt.Errorf("read backends: %w", err)
	}
	defer rows.Close()
	var backends []string
	for rows.Next() {
		var backend string
		if err := rows.Scan(&backend); err != nil {
			return nil, fmt.Errorf("read backends: %w", err)
		}
		backends = append(backends, backend)
	}
	return backends, rows.Err()
}

// read gives do one state of the ledger, so that a fold can't count a call twice.
func (r *Reader) read(ctx context.Context, purpose string, do func(*sql.Tx) error) error {
	tx, err := r.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err == nil {
		defer rollback(tx)
		err = do(tx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", purpose, err)
	}
	return nil
}

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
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
