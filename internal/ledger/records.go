package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// ErrNotFound is returned for a record that the ledger does not hold.
var ErrNotFound = errors.New("no such record")

// Query selects records. A zero field selects them all.
type Query struct {
	Team, Model string
	From, To    time.Time // of arrival; To is exclusive
	Limit       int       // as for [sqldb.PageSize]
	Cursor      string    // the Next of the page before
	Search
}

// Page is some of the records that a query selects.
type Page struct {
	Data []meter.Record `json:"data"`
	Next *string        `json:"next"` // nil on the last page
}

// The forms of a cursor.
const (
	beforeCursor = "b%d_%d" // time and seq
	afterCursor  = "a%d"    // seq
)

const matchesQuery = `($1 = '' OR team = $1) AND ($2 = '' OR model = $2) AND time >= $3 AND time < $4`

// position is where a record is in the order of arrival.
type position struct{ time, seq int64 }

func (p position) cursor() *string { return new(fmt.Sprintf(beforeCursor, p.time, p.seq)) }

// Records returns a page of records, the latest to arrive first. A search reads
// only so many records for a page, so its page can be short or empty and still have a next.
func (r *Reader) Records(ctx context.Context, q Query) (Page, error) {
	times := sqldb.SpanOf(q.From, q.To)
	passed := position{times.To, math.MaxInt64}
	if q.Cursor != "" {
		_, err := fmt.Sscanf(q.Cursor, beforeCursor, &passed.time, &passed.seq)
		if err != nil || passed.time > sqldb.Latest || q.Cursor != *passed.cursor() {
			return Page{}, sqldb.ErrBadCursor
		}
	}
	if isRequestID(q.Text) {
		return r.lookUp(ctx, &q)
	}
	// One record past the limit shows whether there is another page.
	team, model, batch := q.Team, q.Model, sqldb.PageSize(q.Limit)+1
	if q.searches() {
		team, model, batch = "", "", sqldb.MaxPageSize // filter here, since rows that the database skipped would not count as scanned
	}

	page := Page{Data: []meter.Record{}}
	for scanned := 0; scanned < maxScanned; scanned += batch {
		rows := 0
		err := eachRecord(ctx, r.db, func(seq int64, record *meter.Record) {
			rows++
			switch {
			case page.Next != nil || !q.selects(record):
			case len(page.Data) == sqldb.PageSize(q.Limit):
				page.Next = passed.cursor()
			default:
				page.Data = append(page.Data, *record)
			}
			passed = position{sqldb.Nanos(record.Time), seq}
		}, `WHERE `+matchesQuery+` AND (time < $5 OR seq < $6) ORDER BY time DESC, seq DESC LIMIT $7`,
			team, model, times.From, min(times.To, passed.time+1), passed.time, passed.seq, batch)
		if err != nil {
			return Page{}, fmt.Errorf("read records: %w", err)
		}
		if page.Next != nil || rows < batch {
			return page, nil
		}
	}
	page.Next = passed.cursor()
	return page, nil
}

// Tail returns the records that entered the ledger after the cursor, in that
// order. A long request enters after others that arrived later, so following
// by time would miss it. Next is never nil.
func (r *Reader) Tail(ctx context.Context, q Query) (Page, error) {
	var after int64
	if q.Cursor != "" {
		_, err := fmt.Sscanf(q.Cursor, afterCursor, &after)
		if err != nil || q.Cursor != fmt.Sprintf(afterCursor, after) {
			return Page{}, sqldb.ErrBadCursor
		}
	}
	end, err := r.lastSeq(ctx)
	if err != nil {
		return Page{}, err
	}

	page := Page{Data: []meter.Record{}}
	times := sqldb.SpanOf(q.From, q.To)
	rows, most := 0, sqldb.PageSize(q.Limit)
	if q.searches() {
		most = maxScanned
	}
	next := end // a page that is not full has seen everything up to there
	err = eachRecord(ctx, r.db, func(seq int64, record *meter.Record) {
		if len(page.Data) == sqldb.PageSize(q.Limit) {
			return
		}
		if q.selects(record) {
			page.Data = append(page.Data, *record)
		}
		rows++
		if rows == most || len(page.Data) == sqldb.PageSize(q.Limit) {
			next = seq
		}
	}, r.db.Records().NotIndexed()+` WHERE `+matchesQuery+` AND seq > $5 AND seq <= $6 ORDER BY seq LIMIT $7`,
		q.Team, q.Model, times.From, times.To, after, end, most)
	if err != nil {
		return Page{}, fmt.Errorf("read records: %w", err)
	}
	page.Next = new(fmt.Sprintf(afterCursor, next))
	return page, nil
}

// TailCursor returns the cursor from which [Reader.Tail] gives only records
// that are not in the ledger yet.
func (r *Reader) TailCursor(ctx context.Context) (string, error) {
	end, err := r.lastSeq(ctx)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(afterCursor, end), nil
}

func (r *Reader) lastSeq(ctx context.Context) (seq int64, err error) {
	if err := r.db.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM records`).Scan(&seq); err != nil {
		return 0, fmt.Errorf("read records: %w", err)
	}
	return seq, nil
}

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

// lookUp answers a search for a request id.
func (r *Reader) lookUp(ctx context.Context, q *Query) (Page, error) {
	page, times := Page{Data: []meter.Record{}}, sqldb.SpanOf(q.From, q.To)
	record, err := r.Record(ctx, q.Text)
	if errors.Is(err, ErrNotFound) {
		return page, nil
	}
	if at := sqldb.Nanos(record.Time); err == nil && q.selects(&record) && times.From <= at && at < times.To {
		page.Data = append(page.Data, record)
	}
	return page, err
}

// eachRecord visits the records that some SQL clauses select. The pointer is
// valid only during the visit.
func eachRecord(ctx context.Context, q sqldb.Querier, visit func(seq int64, r *meter.Record), clauses string, args ...any) error {
	var (
		seq     int64
		encoded sql.RawBytes
		record  meter.Record
	)
	return sqldb.EachRow(ctx, q, func(row sqldb.Rows) error {
		if err := row.Scan(&seq, &encoded); err != nil {
			return err
		}
		if err := record.UnmarshalJSON(encoded); err != nil {
			return fmt.Errorf("row %d: %w", seq, err)
		}
		visit(seq, &record)
		return nil
	}, `SELECT seq, json FROM records `+clauses, args...)
}

// NextBatch returns the start of a span that holds about so many records, or else the whole span.
func NextBatch(ctx context.Context, tx *sqldb.Tx, rest sqldb.Span, records int) (sqldb.Span, error) {
	batch := rest
	err := tx.QueryRowContext(ctx, `SELECT coalesce((SELECT time + 1 FROM records WHERE time >= $1 AND time < $2 ORDER BY time LIMIT 1 OFFSET $3), $2)`,
		rest.From, rest.To, records-1).Scan(&batch.To)
	return batch, err
}

// CountRecords returns how many stored records arrived in a span.
func CountRecords(ctx context.Context, tx *sqldb.Tx, arrived sqldb.Span) (n int64, err error) {
	err = tx.QueryRowContext(ctx, `SELECT count(*) FROM records WHERE time >= $1 AND time < $2`, arrived.From, arrived.To).Scan(&n)
	return n, err
}

// ReadRecords returns the records that arrived in a span, earliest first.
func ReadRecords(ctx context.Context, tx *sqldb.Tx, arrived sqldb.Span) (records []meter.Record, err error) {
	err = eachRecord(ctx, tx, func(_ int64, r *meter.Record) { records = append(records, *r) },
		`WHERE time >= $1 AND time < $2 ORDER BY time, seq`, arrived.From, arrived.To)
	return records, err
}
