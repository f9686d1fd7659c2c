package sqldb

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/meter"
)

// rowsInStatement is how many records one INSERT takes, so that they share its cost.
const rowsInStatement = 16

type sqliteRecords struct{}

func (sqliteRecords) NotIndexed() string { return "NOT INDEXED" }

func (sqliteRecords) Cutoff(now, keep, width int64) int64 { return Floor(now-keep, width) }

func (sqliteRecords) Remove(ctx context.Context, tx *Tx, horizon, _ int64) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM records WHERE time < $1`, horizon)
	return err
}

func (sqliteRecords) Drop(context.Context, *Tx, int64) error { return nil }

func (sqliteRecords) Inserter(batch iter.Seq2[*meter.Record, []byte]) Inserter {
	return func(ctx context.Context, tx *Tx, wanted func(*meter.Record) bool, added func(*meter.Record)) error {
		var rows recordRows
		for r, encoded := range batch {
			if !wanted(r) {
				continue
			}
			rows.add(r, encoded)
			if len(rows.records) == rowsInStatement {
				if err := rows.insert(ctx, tx, added); err != nil {
					return err
				}
			}
		}
		return rows.insert(ctx, tx, added)
	}
}

// recordRows gathers records for one statement.
type recordRows struct {
	records []meter.Record
	values  []any
	text    []byte // the JSON of all of them, which values points into
}

func (rows *recordRows) add(r *meter.Record, encoded []byte) {
	start := len(rows.text)
	rows.records, rows.text = append(rows.records, *r), append(rows.text, encoded...)
	var responseID any
	if r.ResponseID != "" {
		responseID = r.ResponseID
	}
	rows.values = append(rows.values, r.ID, Nanos(r.Time), r.Team, r.Model, responseID, rows.text[start:])
}

// insertStatements has a statement for each number of rows. They say OR IGNORE because a statement that
// can abort halfway makes SQLite copy each page that it touches. Any error rolls back the whole transaction anyway.
var insertStatements = func() (statements [rowsInStatement + 1]string) {
	for n := range statements {
		statements[n] = `INSERT OR IGNORE INTO records (id, time, team, model, response_id, json) VALUES ` +
			strings.Join(slices.Repeat([]string{`(?, ?, ?, ?, ?, CAST(? AS TEXT))`}, n), ", ")
	}
	return statements
}()

// insert stores the gathered records, passes those that were new to added, and empties rows.
func (rows *recordRows) insert(ctx context.Context, tx *Tx, added func(*meter.Record)) error {
	records, values := rows.records, rows.values
	if len(records) == 0 {
		return nil
	}
	rows.records, rows.values, rows.text = records[:0], values[:0], rows.text[:0]
	ctx, statement, err := prepareOnce(ctx, tx, insertStatements[len(records)])
	if err != nil {
		return err
	}
	result, err := statement.ExecContext(ctx, values...)
	if err != nil {
		return err
	}
	count, err := result.RowsAffected()
	var newIDs []string
	allNew := int(count) == len(records)
	if err == nil && !allNew {
		newIDs, err = Column[string](ctx, tx, `SELECT id FROM records ORDER BY seq DESC LIMIT $1`, count)
	}
	for i := range records {
		if at := slices.Index(newIDs, records[i].ID); at >= 0 {
			newIDs[at] = "" // the statement may have had the same record twice
		} else if !allNew {
			continue
		}
		added(&records[i])
	}
	return err
}
