// Package sqldb connects to a ledger's database, which is SQLite or PostgreSQL.
// It holds the schema and everything that the two do differently, so that the
// packages above it can write SQL that runs on both.
//
// Writers take turns: at most one transaction from [DB.Write] is open at a time,
// across all gateways. That is what keeps a record from being counted twice and
// deadlocks away. Readers never wait for a writer.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
)

// DB is a pool of connections to a ledger.
type DB struct {
	*sql.DB
	dialect dialect
}

// dialect is what SQLite and PostgreSQL do differently.
type dialect interface {
	schema() schema
	// reach fails soon if the database is not answering.
	reach(ctx context.Context, db *sql.DB) error
	// upgrade calls migrate while nobody else can be writing.
	upgrade(ctx context.Context, db *DB, migrate func() error) error
	// guardFields keeps an older release that shares the ledger from dropping fields of records.
	guardFields(ctx context.Context, db *DB) error
	// takeTurn waits until tx is the only writer.
	takeTurn(ctx context.Context, tx *Tx) error
	// batch runs a statement once for each row of arguments. Read is nil if the statement returns nothing.
	batch(ctx context.Context, tx *Tx, statement string, rows [][]any, read func(i int, found Rows) error) error
	records() RecordTable
}

// Reach returns an error soon if the database is not answering.
func (db *DB) Reach(ctx context.Context) error { return db.dialect.reach(ctx, db.DB) }

// Records returns the operations on the table of records that depend on the kind of database.
func (db *DB) Records() RecordTable { return db.dialect.records() }

// Read runs do on one consistent state of the database.
func (db *DB) Read(ctx context.Context, do func(*Tx) error) error {
	return db.transact(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, do)
}

// Write waits for the writers' turn and runs do. It commits unless do fails.
func (db *DB) Write(ctx context.Context, do func(*Tx) error) error {
	return db.WriteOutOfTurn(ctx, func(tx *Tx) error {
		if err := tx.TakeTurn(ctx); err != nil {
			return err
		}
		return do(tx)
	})
}

// WriteOutOfTurn is like [DB.Write], but on PostgreSQL it does not wait for
// other writers. It is only safe for the kv tables and the audit log.
func (db *DB) WriteOutOfTurn(ctx context.Context, do func(*Tx) error) error {
	return db.transact(ctx, nil, do)
}

func (db *DB) transact(ctx context.Context, options *sql.TxOptions, do func(*Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := conn.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // the caller already has any error that matters
	if err := do(&Tx{tx, db.dialect, conn, map[string]*sql.Stmt{}}); err != nil {
		return err
	}
	return tx.Commit()
}

// Tx is a transaction.
type Tx struct {
	*sql.Tx
	dialect  dialect
	conn     *sql.Conn
	prepared map[string]*sql.Stmt // closed with the transaction
}

// TakeTurn waits until tx is the only writer. A transaction from [DB.Write] already is.
func (tx *Tx) TakeTurn(ctx context.Context) error { return tx.dialect.takeTurn(ctx, tx) }

// Records is [DB.Records].
func (tx *Tx) Records() RecordTable { return tx.dialect.records() }

// QueryEach runs a query once for each row of arguments, all in one round trip.
// It gives read the index of the arguments and the rows that were found for them.
func (tx *Tx) QueryEach(ctx context.Context, query string, rows [][]any, read func(i int, found Rows) error) error {
	if len(rows) == 0 {
		return nil
	}
	return tx.dialect.batch(ctx, tx, query, rows, read)
}

// ExecEach is [Tx.QueryEach] for a statement that returns nothing.
func (tx *Tx) ExecEach(ctx context.Context, statement string, rows [][]any) error {
	return tx.QueryEach(ctx, statement, rows, nil)
}

// ExecCount runs a statement and returns the number of rows that it changed.
func (tx *Tx) ExecCount(ctx context.Context, statement string, args ...any) (int, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// IsPermanent reports whether an error means that the ledger will stay unusable however long one waits.
func IsPermanent(err error) bool {
	return errors.Is(err, errNewerSchema) || isNotSQLite(err) || postgresRemedy(err) != ""
}

// IsBusy reports whether an error means that another program held a lock for too long.
func IsBusy(err error) bool { return isSQLiteBusy(err) || IsPostgresBusy(err) }
