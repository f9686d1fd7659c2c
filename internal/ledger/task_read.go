package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/sluice-gateway/sluice/meter"
)

// eachRun visits the runs that some clauses select from tasks t, until visit returns false.
func eachRun(ctx context.Context, q querier, visit func(run) bool, clauses string, args ...any) error {
	rows, err := q.QueryContext(ctx, `SELECT t.json, r.json FROM tasks t JOIN records r ON r.id = t.last_id `+clauses, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var text, last sql.RawBytes
		var r run
		if err := rows.Scan(&text, &last); err != nil {
			return err
		}
		if errors.Join(json.Unmarshal(text, &r), r.last.UnmarshalJSON(last)) != nil || len(r.Busy) == 0 {
			return errors.New("a row of the table tasks is damaged")
		}
		if !visit(r) {
			break
		}
	}
	return rows.Err()
}

// The calls that arrived in a span, each with its own team's outcome for it.
const callsBetween = `records r LEFT JOIN request_outcomes o ON o.request_id = r.id AND o.team = r.team WHERE r.time >= $1 AND r.time < $2`

// eachCall visits what a join of records r and request_outcomes o selects. The
// outcome may be nil, and the record is valid only during the visit.
func eachCall(ctx context.Context, q querier, visit func(*meter.Record, *meter.Outcome), join string, args ...any) error {
	rows, err := q.QueryContext(ctx, `SELECT r.json, o.json FROM `+join, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var record meter.Record
	var call, reported sql.RawBytes
	for rows.Next() {
		if err := rows.Scan(&call, &reported); err != nil {
			return err
		}
		if err := record.UnmarshalJSON(call); err != nil {
			return err
		}
		var outcome *meter.Outcome
		if len(reported) > 0 {
			outcome = new(meter.Outcome)
			if err := json.Unmarshal(reported, outcome); err != nil {
				return err
			}
		}
		visit(&record, outcome)
	}
	return rows.Err()
}

// latestOutcome returns the latest of the outcomes whose JSON a query selects, or nil.
func latestOutcome(ctx context.Context, q querier, query string, args ...any) (found *meter.Outcome, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text sql.RawBytes
		o := new(meter.Outcome)
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, o); err != nil {
			return nil, err
		}
		if o.Supersedes(found) {
			found = o
		}
	}
	return found, rows.Err()
}

// eachShare visits what the sums have under each call that arrived in a span: its own, and its task's.
func eachShare(ctx context.Context, tx *sql.Tx, times span, visit func(*meter.Record, Sums)) error {
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return err
	}
	err = eachCall(ctx, tx, func(r *meter.Record, o *meter.Outcome) { visit(r, h.sumsOf(r, o)) }, callsBetween, times.from, times.to)
	if err != nil {
		return err
	}
	return eachRun(ctx, tx, func(r run) bool {
		visit(&r.last, Sums{TaskSums: r.Counted})
		return true
	}, `WHERE t.last_time >= $1 AND t.last_time < $2`, times.from, times.to)
}
