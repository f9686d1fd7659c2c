package ledger

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// What a data directory holds.
const (
	databaseName = "ledger.db"
	journalName  = "journal"
	spillName    = "audit.pending"
	lockName     = "gateway.lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schemaVersion is the number of the last migration.
var schemaVersion = func() int {
	files, _ := migrations.ReadDir("migrations") // they are in the binary, sorted and numbered
	last, _ := goose.NumericComponent(files[len(files)-1].Name())
	return int(last)
}()

var errNewerSchema = errors.New("it was written by a newer Sluice")

// openWriter returns the one connection that writes. It waits for another's
// lock for as long as patience.
func openWriter(dataDir string, patience time.Duration) (*sql.DB, error) {
	db, err := openDatabase(dataDir, patience, url.Values{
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

func openDatabase(dataDir string, patience time.Duration, options url.Values) (*sql.DB, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, databaseName))
	if err != nil {
		return nil, err
	}
	options.Add("_pragma", fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()))
	// As a URL, the path may hold ? and #. One from Windows needs the slash.
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}
	return sql.Open("sqlite", dsn.String())
}

// schemaIsCurrent only reads, so it works while another program is writing.
func schemaIsCurrent(ctx context.Context, db *sql.DB) (bool, error) {
	var versioned bool
	err := db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'goose_db_version'`).Scan(&versioned)
	if err != nil || !versioned {
		return false, err
	}
	var version int
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`).Scan(&version); err != nil {
		return false, err
	}
	if version > schemaVersion {
		return false, fmt.Errorf("%w (schema version %d; this one knows up to %d): upgrade, or use another data directory",
			errNewerSchema, version, schemaVersion)
	}
	return version == schemaVersion, nil
}

// migrate brings the schema up to date through the writer's connection.
func migrate(ctx context.Context, db *sql.DB) error {
	if current, err := schemaIsCurrent(ctx, db); current || err != nil {
		return err
	}
	// Both settings stay with the file, and the first must precede any write.
	// Large pages mean few system calls for records of a kilobyte each.
	if _, err := db.ExecContext(ctx, `PRAGMA page_size = 16384; PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// isPermanent reports whether a ledger will stay unusable however long one waits.
func isPermanent(err error) bool {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return sqliteErr.Code() == sqlite3.SQLITE_NOTADB
	}
	return errors.Is(err, errNewerSchema)
}

// isBusy reports whether another program had the ledger for too long.
func isBusy(err error) bool {
	sqliteErr, ok := errors.AsType[*sqlite.Error](err)
	return ok && sqliteErr.Code() == sqlite3.SQLITE_BUSY
}

// span is the times from one up to another, in the Unix nanoseconds of the
// time columns.
type span struct{ from, to int64 }

// Times are held to the years 1824 to 2116, so that no sum of two overflows.
const earliest, latest = math.MinInt64 / 2, math.MaxInt64 / 2

// spanOf takes a zero time to mean no limit.
func spanOf(from, to time.Time) span {
	if to.IsZero() {
		return span{nanos(from), latest + 1}
	}
	return span{nanos(from), nanos(to)}
}

func nanos(t time.Time) int64 {
	return max(earliest, min(int64(t.Sub(time.Unix(0, 0))), latest))
}
