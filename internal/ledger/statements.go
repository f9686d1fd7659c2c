package ledger

import (
	"context"
	"database/sql"
)

// statements runs queries in a transaction and prepares each only once, since
// that costs more than running a small one. They close with the transaction.
type statements struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
}

func (s statements) prepare(ctx context.Context, query string) (statement *sql.Stmt, err error) {
	if statement = s.prepared[query]; statement == nil {
		statement, err = s.tx.PrepareContext(ctx, query)
		s.prepared[query] = statement
	}
	return statement, err
}

func (s statements) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := s.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, args...)
}

func (s statements) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	statement, err := s.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(ctx, args...)
}
