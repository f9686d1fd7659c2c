package ledger

import (
	"context"
	"encoding/json"
	"slices"
	"time"
)

// copyRest copies what is not made of records. Where both ledgers have a thing, the target's stays, except as copyShelves says.
func (m *mover) copyRest(ctx context.Context) error {
	for _, step := range []func(context.Context) error{m.copyShelves, m.copyHours, m.copyBills} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, table := range []struct {
		columns        int
		query, storing string
	}{
		{1, `SELECT backend FROM backends_reporting_hits`, insertReporter},
		{8, `SELECT time, id, kind, actor, model, team, class, json FROM audit`, insertEntry},
		{5, `SELECT kind, until, start, id, json FROM timelines WHERE kind NOT IN ('` + ReplicaHours.kind + `', '` + BillLines.kind + `', '` + billStatements.kind + `', '` + removals.kind + `')`,
			addToTimeline + `DO NOTHING`},
	} {
		err := inBatches(ctx, m.from, table.query, scanRow(table.columns), func(rows [][]any) error {
			return transact(ctx, m.to.db, func(tx *txn) error { return tx.execEach(ctx, table.storing, rows) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) copyHours(ctx context.Context) error {
	return inBatches(ctx, m.from, `SELECT json FROM timelines WHERE kind = $1`, scanJSON[ReplicaHour], func(hours []ReplicaHour) error {
		for i, h := range hours {
			if len(h.Covered) == 0 {
				hours[i].Covered = Coverage{{0, min(h.Allocated, time.Hour)}}
			}
		}
		return transact(ctx, m.to.db, func(tx *txn) error { return addToHours(ctx, tx, hours, true) })
	}, ReplicaHours.kind)
}

// copyBills leaves out a statement that the target has, perhaps by another import of the same bill.
func (m *mover) copyBills(ctx context.Context) error {
	all := span{earliest, latest}
	offered, err := billStatements.between(ctx, m.from, all)
	if err != nil {
		return err
	}
	return transact(ctx, m.to.db, func(tx *txn) error {
		stored, err := billStatements.between(ctx, tx, all)
		for _, s := range offered {
			if err == nil && !slices.ContainsFunc(stored, func(has Statement) bool { return has.ID == s.ID || has.corrects(s) }) {
				err = inBatches(ctx, m.from, `SELECT kind, until, start, id, json FROM timelines WHERE kind IN ($1, $2) AND id LIKE $3`, scanRow(5),
					func(rows [][]any) error { return tx.execEach(ctx, putOnTimeline, rows) }, BillLines.kind, billStatements.kind, s.ID+"%")
			}
		}
		return err
	})
}

// inBatches reads each row of a query, and hands them on a batch at a time.
func inBatches[T any](ctx context.Context, q querier, query string, read func(cursor) (T, error), store func([]T) error, args ...any) error {
	return scan(ctx, q, func(found cursor) error {
		for more := true; more; {
			var batch []T
			for len(batch) < moveBatch && more {
				if more = found.Next(); more {
					row, err := read(found)
					if err != nil {
						return err
					}
					batch = append(batch, row)
				}
			}
			if err := store(batch); err != nil {
				return err
			}
		}
		return nil
	}, query, args...)
}

func scanJSON[T any](found cursor) (value T, err error) {
	var text []byte
	if err := found.Scan(&text); err != nil {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

// scanRow reads a row as the arguments that would store it.
func scanRow(columns int) func(cursor) ([]any, error) {
	return func(found cursor) ([]any, error) {
		row, into := make([]any, columns), make([]any, columns)
		for i := range row {
			into[i] = &row[i]
		}
		return row, found.Scan(into...)
	}
}
