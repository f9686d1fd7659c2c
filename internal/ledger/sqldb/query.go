package sqldb

import (
	"context"
	"database/sql"
	"encoding/json"
)

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Rows is the result of a query, from database/sql or straight from the driver.
type Rows interface {
	Next() bool
	Scan(into ...any) error
	Err() error
}

// Query runs a query, gives its result to read, and closes it.
func Query(ctx context.Context, q Querier, read func(Rows) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

// EachRow runs a query and calls scan once for each row that it finds.
func EachRow(ctx context.Context, q Querier, scan func(Rows) error, query string, args ...any) error {
	return Query(ctx, q, func(found Rows) error {
		for found.Next() {
			if err := scan(found); err != nil {
				return err
			}
		}
		return nil
	}, query, args...)
}

// Column returns the values that a query of one column finds.
func Column[T any](ctx context.Context, q Querier, query string, args ...any) (all []T, err error) {
	err = EachRow(ctx, q, func(row Rows) error {
		var value T
		if err := row.Scan(&value); err != nil {
			return err
		}
		all = append(all, value)
		return nil
	}, query, args...)
	return all, err
}

// JSONColumn is [Column] for a column that holds JSON.
func JSONColumn[T any](ctx context.Context, q Querier, query string, args ...any) (all []T, err error) {
	err = EachRow(ctx, q, func(row Rows) error {
		value, err := ScanJSON[T](row)
		if err == nil {
			all = append(all, value)
		}
		return err
	}, query, args...)
	return all, err
}

// ScanJSON decodes the current row, whose only column holds JSON.
func ScanJSON[T any](row Rows) (value T, err error) {
	var text []byte
	if err := row.Scan(&text); err != nil {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

// BatchSize is how many rows [InBatches] hands on at a time.
const BatchSize = 4000

// InBatches scans each row of a query, and gives the results to store a batch at a time.
func InBatches[T any](ctx context.Context, q Querier, scan func(Rows) (T, error), store func([]T) error, query string, args ...any) error {
	var batch []T
	err := EachRow(ctx, q, func(row Rows) error {
		value, err := scan(row)
		if err != nil {
			return err
		}
		batch = append(batch, value)
		if len(batch) == BatchSize {
			err, batch = store(batch), nil
		}
		return err
	}, query, args...)
	if err != nil || len(batch) == 0 {
		return err
	}
	return store(batch)
}

// ScanArgs returns a function that scans a row of so many columns as the arguments that would store it.
func ScanArgs(columns int) func(Rows) ([]any, error) {
	return func(row Rows) ([]any, error) {
		args, into := make([]any, columns), make([]any, columns)
		for i := range args {
			into[i] = &args[i]
		}
		return args, row.Scan(into...)
	}
}

// CopyRows runs an insert on the target for each row that a query finds in the source. Each batch is one transaction.
func CopyRows(ctx context.Context, source Querier, target *DB, columns int, insert, query string, args ...any) error {
	return InBatches(ctx, source, ScanArgs(columns), func(rows [][]any) error {
		return target.Write(ctx, func(tx *Tx) error { return tx.ExecEach(ctx, insert, rows) })
	}, query, args...)
}
