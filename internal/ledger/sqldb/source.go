package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// SQLiteFile is the name of the database in a data directory.
const SQLiteFile = "ledger.db"

// readerLockWait is how long a reader waits for a lock, which only a migration or another program takes.
const readerLockWait = 2 * time.Second

// Source is where a ledger's database is: a PostgreSQL server, or else a file in a directory.
type Source struct {
	dir    string
	server *postgresServer // nil for SQLite
}

// SQLite returns the source for the database in a directory.
func SQLite(dir string) Source { return Source{dir: dir} }

// PostgreSQL returns the source for a URL. It does not connect.
func PostgreSQL(url string) (Source, error) {
	server, err := newPostgresServer(url)
	if err != nil {
		return Source{}, fmt.Errorf("the ledger's URL %w", err)
	}
	return Source{server: server}, nil
}

// Shared reports whether the source is PostgreSQL, which several gateways can write to.
func (s Source) Shared() bool { return s.server != nil }

// Name tells one ledger from another, and has no secret in it. It is stored in the data directory.
func (s Source) Name() string {
	if s.Shared() {
		return s.server.String()
	}
	return SQLiteFile
}

// Missing reports whether the source is a SQLite file that does not exist.
func (s Source) Missing() bool {
	if s.Shared() {
		return false
	}
	_, err := os.Stat(filepath.Join(s.dir, SQLiteFile))
	return errors.Is(err, fs.ErrNotExist)
}

// OpenWriter returns a pool whose transactions wait for other writers for as long as lockWait.
func (s Source) OpenWriter(lockWait time.Duration) (*DB, error) {
	if s.Shared() {
		return s.server.open(max(lockWait, turnWait), maxWriterConns, false), nil
	}
	return openSQLiteWriter(s.dir, lockWait)
}

// OpenReader returns a pool for reading. It fails at once while the source is [Source.Unreachable].
func (s Source) OpenReader() (*DB, error) {
	if s.Shared() {
		return s.server.open(readerLockWait, maxReaderConns, true), nil
	}
	return openSQLite(s.dir, readerLockWait, url.Values{"mode": {"rw"}, "_pragma": {"query_only(1)"}})
}

// OpenError adds to an error which ledger could not be opened, and what to do about it if that is known.
func (s Source) OpenError(err error) error {
	if !s.Shared() {
		return fmt.Errorf("open the ledger %s: %w", filepath.Join(s.dir, SQLiteFile), err)
	}
	if remedy := postgresRemedy(err); remedy != "" {
		err = fmt.Errorf("%w; %s", err, remedy)
	}
	return fmt.Errorf("open the ledger %s: %w", s.server, err)
}

// Unreachable returns why the last [DB.Reach] of a server failed, or nil if it succeeded.
func (s Source) Unreachable() error {
	if !s.Shared() {
		return nil
	}
	return s.server.unreachable()
}

// WhileReachable returns a context that ends if the server stops answering, which
// a long statement could not find out by itself. The caller must call done.
func (s Source) WhileReachable(ctx context.Context, db *DB) (_ context.Context, done func()) {
	if !s.Shared() {
		return ctx, func() {}
	}
	return s.server.watch(ctx, db.DB)
}

// Probe checks that a gateway could keep its ledger in a PostgreSQL, and changes nothing there.
// It returns the database's name, which has no secret in it, and whether its tables are up to date.
func Probe(ctx context.Context, url string) (name string, current bool, err error) {
	s, err := PostgreSQL(url)
	if err != nil {
		return "", false, err
	}
	db := s.server.open(turnWait, 1, false)
	defer db.Close()
	if err = db.Reach(ctx); err == nil {
		current, err = db.schemaIsCurrent(ctx)
	}
	if err == nil {
		err = checkWritable(ctx, db)
	}
	if err != nil {
		return "", false, s.OpenError(err)
	}
	return s.Name(), current, nil
}

func checkWritable(ctx context.Context, db *DB) error {
	var readOnly, mayCreate bool
	err := db.QueryRowContext(ctx, `SELECT current_setting('transaction_read_only')::bool, coalesce(has_schema_privilege(current_schema(), 'CREATE'), FALSE)`).
		Scan(&readOnly, &mayCreate)
	switch {
	case err != nil:
		return err
	case readOnly:
		return errors.New("it is read-only; name the primary")
	case !mayCreate:
		return errors.New("the user can't create tables; " + makeOwner)
	}
	return nil
}
