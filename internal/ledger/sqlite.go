package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// openSQLiteWriter returns the one connection that writes. It waits for
// another's lock for as long as patience.
func openSQLiteWriter(dataDir string, patience time.Duration) (*database, error) {
	db, err := openSQLite(dataDir, patience, url.Values{
		"_txlock": {"immediate"},
		"_pragma": {
			// The journal forgets a record on the strength of a commit.
			"synchronous(FULL)",
			"journal_size_limit(67108864)",
		},
	})
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

func openSQLite(dataDir string, patience time.Duration, options url.Values) (*database, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, databaseName))
	if err != nil {
		return nil, err
	}
	options.Add("_pragma", fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()))
	// As a URL, the path may hold ? and #. One from Windows needs the slash.
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}
	db, err := sql.Open("sqlite", dsn.String())
	return &database{db, sqliteDialect{}}, err
}

type sqliteDialect struct{}

func (sqliteDialect) schema() schema {
	return schema{goose.DialectSQLite3, "sqlite", `SELECT count(*) FROM sqlite_schema WHERE name = 'goose_db_version'`}
}

func (sqliteDialect) reach(context.Context, *sql.DB) error { return nil }

func (sqliteDialect) upgrade(ctx context.Context, db *database, migrate func() error) error {
	// Both settings stay with the file, and the first must precede any write.
	// Large pages mean few system calls for records of a kilobyte each.
	if _, err := db.ExecContext(ctx, `PRAGMA page_size = 16384; PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	return migrate()
}

// guardFields has nothing to do, since only one gateway has the ledger.
func (sqliteDialect) guardFields(context.Context, *database) error { return nil }

// takeTurn has nothing to do, since a writer's transaction begins by locking the file.
func (sqliteDialect) takeTurn(context.Context, *txn) error { return nil }

// prepareOnce saves what costs more than running a small statement. The end of
// a transaction's context rolls it back, and giving that to each statement too
// would cost a goroutine for every row, so it returns one that never ends.
func prepareOnce(ctx context.Context, tx *txn, query string) (_ context.Context, statement *sql.Stmt, err error) {
	if statement = tx.prepared[query]; statement == nil {
		statement, err = tx.PrepareContext(ctx, query)
		tx.prepared[query] = statement
	}
	return context.WithoutCancel(ctx), statement, err
}

func (sqliteDialect) batch(ctx context.Context, tx *txn, query string, rows [][]any, read func(int, cursor) error) error {
	ctx, statement, err := prepareOnce(ctx, tx, query)
	run := func(i int) error {
		if read == nil {
			_, err := statement.ExecContext(ctx, rows[i]...)
			return err
		}
		found, err := statement.QueryContext(ctx, rows[i]...)
		if err != nil {
			return err
		}
		defer found.Close()
		return errors.Join(read(i, found), found.Err())
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = run(i)
	}
	return err
}

func (sqliteDialect) withoutIndexes() string { return "NOT INDEXED" }

func (sqliteDialect) keptFrom(now, keep int64) int64 { return bucketStart(now - keep) }

func (sqliteDialect) removeRecords(ctx context.Context, tx *txn, horizon, _ int64) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM records WHERE time < $1`, horizon)
	return err
}

func (sqliteDialect) dropRecords(context.Context, *txn, int64) error { return nil }

func isNotSQLite(err error) bool  { return hasSQLiteCode(err, sqlite3.SQLITE_NOTADB) }
func isSQLiteBusy(err error) bool { return hasSQLiteCode(err, sqlite3.SQLITE_BUSY) }

func hasSQLiteCode(err error, code int) bool {
	sqliteErr, ok := errors.AsType[*sqlite.Error](err)
	return ok && sqliteErr.Code() == code
}
