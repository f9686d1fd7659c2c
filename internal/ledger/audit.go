package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// mostUnstoredEntries bounds the memory of entries that wait for the ledger.
const mostUnstoredEntries = 10_000

// Audit stores an entry in the background, trying until it succeeds. It does
// not block. An entry is stored once for its ID.
func (s *Store) Audit(entry audit.Entry) {
	u := &s.unshelved
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.entries) >= mostUnstoredEntries {
		u.droppedEntries++
		return
	}
	u.entries = append(u.entries, entry)
}

const insertEntry = `INSERT INTO audit (time, id, kind, actor, model, team, class, json)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`

func insertEntries(ctx context.Context, tx *txn, entries []audit.Entry) error {
	var rows [][]any
	for _, e := range entries {
		rows = append(rows, []any{nanos(e.Time), e.ID, string(e.Kind), e.By, e.Model, e.Team, e.Class, string(e.JSON())})
	}
	return tx.execEach(ctx, insertEntry, rows)
}

// AuditQuery selects entries of the audit log. A zero field selects them all.
type AuditQuery struct {
	From, To time.Time // To is exclusive
	Limit    int       // as in a [Query]
	Cursor   string
	Kind     audit.Kind
	By       string
	// AppliesTo keeps the entries that are about some traffic, or about more that includes it.
	AppliesTo audit.Traffic
}

// AuditPage is some of the entries that a query selects, as they were stored.
type AuditPage struct {
	Data []json.RawMessage `json:"data"`
	Next *string           `json:"next"` // nil on the last page
}

// Audit returns a page of the audit log, newest first.
func (r *Reader) Audit(ctx context.Context, q AuditQuery) (AuditPage, error) {
	times := spanOf(q.From, q.To)
	passed := auditPosition{time: times.to}
	if q.Cursor != "" {
		digits, id, cut := strings.Cut(q.Cursor, ".")
		t, err := strconv.ParseInt(digits, 10, 64)
		if !cut || err != nil || t > latest {
			return AuditPage{}, ErrBadCursor
		}
		passed = auditPosition{t, id}
	}
	// One entry past the limit shows that there is another page.
	limit, page := Query{Limit: q.Limit}.limit(), AuditPage{Data: []json.RawMessage{}}
	for size := limit + 1; ; size = MaxLimit + 1 {
		batch, err := r.auditRows(ctx, `SELECT time, id, json FROM audit
			WHERE time >= $1 AND time < $2 AND (time < $3 OR id < $4) AND $5 IN ('', kind) AND $6 IN ('', actor)
			AND ($7 = '' OR model IN ('', $7)) AND ($8 = '' OR team IN ('', $8)) AND ($9 = '' OR class IN ('', $9))
			ORDER BY time DESC, id DESC LIMIT $10`,
			times.from, min(times.to, passed.time+1), passed.time, passed.id, string(q.Kind), q.By,
			q.AppliesTo.Model, q.AppliesTo.Team, q.AppliesTo.Class, size)
		if err != nil {
			return AuditPage{}, fmt.Errorf("read the audit log: %w", err)
		}
		for _, row := range batch {
			if row.entry.AppliesTo(q.AppliesTo) {
				if len(page.Data) == limit {
					page.Next = new(fmt.Sprintf("%d.%s", passed.time, passed.id))
					return page, nil
				}
				page.Data = append(page.Data, row.stored)
			}
			passed = row.auditPosition
		}
		if len(batch) < size {
			return page, nil
		}
	}
}

// auditPosition is an entry's place in the log.
type auditPosition struct {
	time int64
	id   string
}

type auditRow struct {
	auditPosition
	stored []byte
	entry  audit.Entry
}

func (r *Reader) auditRows(ctx context.Context, query string, args ...any) (batch []auditRow, err error) {
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row auditRow
		if err := rows.Scan(&row.time, &row.id, &row.stored); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(row.stored, &row.entry); err != nil {
			return nil, fmt.Errorf("entry %s: %w", row.id, err)
		}
		batch = append(batch, row)
	}
	return batch, rows.Err()
}
