package sqldb

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/pressly/goose/v3"
)

// An older release refuses a database whose goose version is above its own last
// migration. So a new migration ends rolling upgrades from, and going back to, every release before it.
//
//go:embed migrations
var migrations embed.FS

// schema says where a dialect's migrations are.
type schema struct {
	goose       goose.Dialect
	dir         string
	hasVersions string // a query for whether goose's table of versions exists
}

// version returns the number of the last migration.
func (s schema) version() int64 {
	files, _ := migrations.ReadDir(path.Join("migrations", s.dir)) // they are in the binary, sorted and numbered
	last, _ := goose.NumericComponent(files[len(files)-1].Name())
	return last
}

var errNewerSchema = errors.New("it was written by a newer Sluice")

// schemaIsCurrent only reads, so it works while another program is writing.
func (db *DB) schemaIsCurrent(ctx context.Context) (bool, error) {
	schema := db.dialect.schema()
	var hasVersions bool
	if err := db.QueryRowContext(ctx, schema.hasVersions).Scan(&hasVersions); err != nil || !hasVersions {
		return false, err
	}
	var version int64
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM goose_db_version`).Scan(&version); err != nil {
		return false, err
	}
	known := schema.version()
	if version > known {
		return false, fmt.Errorf("%w (schema version %d; this one knows up to %d): upgrade, or use another ledger", errNewerSchema, version, known)
	}
	return version == known, nil
}

// CheckSchema returns an error unless the database answers and has this release's schema. It changes nothing.
func (db *DB) CheckSchema(ctx context.Context) error {
	if err := db.Reach(ctx); err != nil {
		return err
	}
	current, err := db.schemaIsCurrent(ctx)
	if err == nil && !current {
		return errors.New("no gateway of this version has started on it yet")
	}
	return err
}

// Migrate brings the schema up to date. It needs a pool from [Source.OpenWriter].
func (db *DB) Migrate(ctx context.Context) error {
	current, err := db.schemaIsCurrent(ctx)
	if err == nil && !current {
		err = db.runMigrations(ctx)
	}
	if err != nil {
		return err
	}
	return db.dialect.guardFields(ctx, db)
}

func (db *DB) runMigrations(ctx context.Context) error {
	schema := db.dialect.schema()
	files, err := fs.Sub(migrations, path.Join("migrations", schema.dir))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(schema.goose, db.DB, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	return db.dialect.upgrade(ctx, db, func() error {
		_, err := provider.Up(ctx)
		return err
	})
}
