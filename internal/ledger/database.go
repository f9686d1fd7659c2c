package ledger

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"

	"github.com/pressly/goose/v3"

	"github.com/sluice-gateway/sluice/meter"
)

// database is some connections to a ledger.
type database struct {
	*sql.DB
	dialect
}

// dialect is all that SQLite and PostgreSQL do differently. Any other statement runs on both.
type dialect interface {
	schema() schema
	// reach fails soon if the database is not answering.
	reach(ctx context.Context, db *sql.DB) error
	// upgrade calls migrate when nobody else can be writing.
	upgrade(ctx context.Context, db *database, migrate func() error) error

	// guardFields keeps an older release that shares the ledger from losing fields of records.
	guardFields(ctx context.Context, db *database) error

	// takeTurn makes a transaction the only one that writes, other than to the shelves and the audit log.
	takeTurn(ctx context.Context, tx *txn) error
	// batch runs a statement once for each row of arguments. Read is nil if it returns nothing.
	batch(ctx context.Context, tx *txn, statement string, rows [][]any, read func(i int, found cursor) error) error

	// inserter readies a batch of records, before the transaction that stores it.
	inserter(batch recordBatch) inserter
	// withoutIndexes makes a query of records go by seq.
	withoutIndexes() string
	// keptFrom returns how far back records stay, if they must for so long before a time.
	keptFrom(now, keep int64) int64
	// removeRecords removes those before a horizon, or leaves that to dropRecords.
	removeRecords(ctx context.Context, tx *txn, horizon, cutoff int64) error
	// dropRecords follows once the horizon has passed every record before cutoff.
	dropRecords(ctx context.Context, tx *txn, cutoff int64) error
}

// recordBatch gives records, each with its JSON. Both are valid only until the next.
type recordBatch = iter.Seq2[*meter.Record, []byte]

// inserter stores those of a batch's records that are wanted and new, and passes them to added.
type inserter func(ctx context.Context, tx *txn, wanted func(*meter.Record) bool, added func(*meter.Record)) error

//go:embed migrations
var migrations embed.FS

// schema is where a dialect's migrations are.
type schema struct {
	goose     goose.Dialect
	dir       string
	versioned string // a query for whether there is a table of versions
}

// version returns the number of the last migration.
func (s schema) version() int64 {
	files, _ := migrations.ReadDir(path.Join("migrations", s.dir)) // they are in the binary, sorted and numbered
	last, _ := goose.NumericComponent(files[len(files)-1].Name())
	return last
}

var errNewerSchema = errors.New("it was written by a newer Sluice")

// schemaIsCurrent only reads, so it works while another program is writing.
func (db *database) schemaIsCurrent(ctx context.Context) (bool, error) {
	var versioned bool
	if err := db.QueryRowContext(ctx, db.schema().versioned).Scan(&versioned); err != nil || !versioned {
		return false, err
	}
	var version int64
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`).Scan(&version); err != nil {
		return false, err
	}
	known := db.schema().version()
	if version > known {
		return false, fmt.Errorf("%w (schema version %d; this one knows up to %d): upgrade, or use another ledger", errNewerSchema, version, known)
	}
	return version == known, nil
}

// migrate brings the schema up to date through a writer's connections.
func (db *database) migrate(ctx context.Context) error {
	if current, err := db.schemaIsCurrent(ctx); current || err != nil {
		return err
	}
	files, err := fs.Sub(migrations, path.Join("migrations", db.schema().dir))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(db.schema().goose, db.DB, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	return db.upgrade(ctx, db, func() error {
		_, err := provider.Up(ctx)
		return err
	})
}

// isPermanent reports whether a ledger will stay unusable however long one waits.
func isPermanent(err error) bool {
	return errors.Is(err, errNewerSchema) || isNotSQLite(err) || postgresRemedy(err) != ""
}

// isBusy reports whether another program had the ledger for too long.
func isBusy(err error) bool { return isSQLiteBusy(err) || isPostgresBusy(err) }
