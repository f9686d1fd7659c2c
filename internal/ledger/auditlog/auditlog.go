// Package auditlog stores the audit log's entries in the ledger, and reads them back.
//
// A gateway's entries wait in a [Queue] until the ledger takes them. A command
// that edits the ledger writes its entry in the same transaction as the edit, and
// leaves a copy in an outbox for a gateway to announce.
package auditlog

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const insertEntry = `INSERT INTO audit (time, id, kind, actor, model, team, class, json)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`

// Insert stores entries as part of a transaction. An entry is stored once for its ID.
func Insert(ctx context.Context, tx *sqldb.Tx, entries []audit.Entry) error {
	var rows [][]any
	for _, e := range entries {
		rows = append(rows, []any{sqldb.Nanos(e.Time), e.ID, string(e.Kind), e.By, e.Model, e.Team, e.Class, string(e.JSON())})
	}
	return tx.ExecEach(ctx, insertEntry, rows)
}

// Copy copies into another ledger the entries that it lacks.
func Copy(ctx context.Context, source *sqldb.Tx, target *sqldb.DB) error {
	return sqldb.CopyRows(ctx, source, target, 8, insertEntry, `SELECT time, id, kind, actor, model, team, class, json FROM audit`)
}

// Query selects entries of the audit log. A zero field selects them all.
type Query struct {
	From, To time.Time // To is exclusive
	Limit    int       // as for [sqldb.PageSize]
	Cursor   string
	Kind     audit.Kind
	By       string
	// AppliesTo keeps the entries that are about some traffic, or about wider traffic that includes it.
	AppliesTo audit.Traffic
}

// Page is some of the entries that a query selects, as they were stored.
type Page struct {
	Data []json.RawMessage `json:"data"`
	Next *string           `json:"next"` // nil on the last page
}

// Read returns a page of the audit log, newest first.
func Read(ctx context.Context, db sqldb.Querier, q Query) (Page, error) {
	times := sqldb.SpanOf(q.From, q.To)
	passed := position{time: times.To}
	if q.Cursor != "" {
		digits, id, cut := strings.Cut(q.Cursor, ".")
		t, err := strconv.ParseInt(digits, 10, 64)
		if !cut || err != nil || t > sqldb.Latest {
			return Page{}, sqldb.ErrBadCursor
		}
		passed = position{t, id}
	}
	// One entry past the limit shows that there is another page.
	limit, page := sqldb.PageSize(q.Limit), Page{Data: []json.RawMessage{}}
	for size := limit + 1; ; size = sqldb.MaxPageSize + 1 {
		batch, err := readRows(ctx, db, `SELECT time, id, json FROM audit
			WHERE time >= $1 AND time < $2 AND (time < $3 OR id < $4) AND $5 IN ('', kind) AND $6 IN ('', actor)
			AND ($7 = '' OR model IN ('', $7)) AND ($8 = '' OR team IN ('', $8)) AND ($9 = '' OR class IN ('', $9))
			ORDER BY time DESC, id DESC LIMIT $10`,
			times.From, min(times.To, passed.time+1), passed.time, passed.id, string(q.Kind), q.By,
			q.AppliesTo.Model, q.AppliesTo.Team, q.AppliesTo.Class, size)
		if err != nil {
			return Page{}, fmt.Errorf("read the audit log: %w", err)
		}
		for _, row := range batch {
			if row.entry.AppliesTo(q.AppliesTo) {
				if len(page.Data) == limit {
					page.Next = new(fmt.Sprintf("%d.%s", passed.time, passed.id))
					return page, nil
				}
				page.Data = append(page.Data, row.stored)
			}
			passed = row.position
		}
		if len(batch) < size {
			return page, nil
		}
	}
}

// position is where an entry is in the log's order.
type position struct {
	time int64
	id   string
}

type storedEntry struct {
	position
	stored []byte
	entry  audit.Entry
}

func readRows(ctx context.Context, db sqldb.Querier, query string, args ...any) (batch []storedEntry, err error) {
	err = sqldb.EachRow(ctx, db, func(found sqldb.Rows) error {
		var row storedEntry
		if err := found.Scan(&row.time, &row.id, &row.stored); err != nil {
			return err
		}
		if err := json.Unmarshal(row.stored, &row.entry); err != nil {
			return fmt.Errorf("entry %s: %w", row.id, err)
		}
		batch = append(batch, row)
		return nil
	}, query, args...)
	return batch, err
}
