package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

// postgresDialect has writers take turns, as SQLite does. That is what keeps a
// record or a task from being counted twice, seq in the order of commits, and
// deadlocks away. Each turn is a few round trips, whatever the size of its batch.
type postgresDialect struct {
	server   *postgresServer
	lockWait time.Duration // how long to wait for the turn or for any other lock
}

const (
	// turnLock is the advisory lock that a writer holds: "sluice" in ASCII.
	turnLock = 0x736c75696365
	// idleTimeout is how long a writer that has frozen or been cut off keeps what it has locked.
	idleTimeout = "20s"
)

func (postgresDialect) schema() schema {
	return schema{goose.DialectPostgres, "postgresql", `SELECT to_regclass('goose_db_version') IS NOT NULL`}
}

func (postgresDialect) records() RecordTable { return postgresRecords{} }

func (d postgresDialect) reach(ctx context.Context, db *sql.DB) error {
	return d.server.probe(ctx, db)
}

func (postgresDialect) upgrade(ctx context.Context, db *DB, migrate func() error) error {
	return db.Write(ctx, func(tx *Tx) error {
		// This connection only holds the turn, while another migrates.
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			return err
		}
		return migrate()
	})
}

// begin returns the statements that start a transaction. Its settings are local to it, so that they work through a pooler.
func (d postgresDialect) begin(readOnly bool) string {
	if readOnly {
		return `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off`
	}
	// A writer must see what the one before it has committed. Sequential scans are off because
	// all its queries have an index, which a plan made for a new, empty partition would not use.
	return fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
		SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = '%s'; %s`, d.lockWait.Milliseconds(), idleTimeout, keepsFields)
}

func (postgresDialect) takeTurn(ctx context.Context, tx *Tx) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, turnLock)
	return err
}

func (postgresDialect) batch(ctx context.Context, tx *Tx, statement string, rows [][]any, read func(int, Rows) error) error {
	var batch pgx.Batch
	// These statements all select by a key, and planning each across the partitions would take longer than running it.
	batch.Queue(`SET LOCAL plan_cache_mode = force_generic_plan`)
	for i, args := range rows {
		for j := range args {
			args[j] = storableArg(args[j])
		}
		if queued := batch.Queue(statement, args...); read != nil {
			queued.Query(func(found pgx.Rows) error { return read(i, found) })
		}
	}
	batch.Queue(`SET LOCAL plan_cache_mode = auto`)
	return tx.conn.Raw(func(conn any) error { return conn.(*postgresConn).Conn.Conn().SendBatch(ctx, &batch).Close() })
}

// The first release's restate rewrites a record with only the fields that it knows, and prices it without
// the others. Later releases keep every field, and declare that in each transaction with keepsFields.
// This trigger refuses any other update that would lose a field. It is not a migration, because
// the first release does not start on a schema that is newer than its own.
const (
	keepsFields = `SET LOCAL sluice.keeps_fields = 'on'`

	hasFieldGuard = `SELECT EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = 'records'::regclass AND tgname = 'keep_later_fields')`
	addFieldGuard = `
		CREATE OR REPLACE FUNCTION keep_later_fields() RETURNS trigger LANGUAGE plpgsql AS $body$
		BEGIN
			IF EXISTS (
				SELECT json_object_keys(replace(OLD.json, '\u0000', '\u0020')::json)
				EXCEPT SELECT json_object_keys(replace(NEW.json, '\u0000', '\u0020')::json)
				EXCEPT SELECT key FROM json_each(replace(OLD.json, '\u0000', '\u0020')::json)
					WHERE key ~ '^(price|.*_usd)$' OR value::text IN ('null', '0', '[]', '{}', '""')
			) THEN
				RAISE EXCEPTION 'the record % has fields of a newer Sluice, which this change would lose; restate with the newer one', OLD.id;
			END IF;
			RETURN NULL;
		END $body$;
		CREATE TRIGGER keep_later_fields AFTER UPDATE ON records FOR EACH ROW
			WHEN (current_setting('sluice.keeps_fields', TRUE) IS DISTINCT FROM 'on') EXECUTE FUNCTION keep_later_fields()`
)

func (postgresDialect) guardFields(ctx context.Context, db *DB) error {
	var guarded bool
	if err := db.QueryRowContext(ctx, hasFieldGuard).Scan(&guarded); guarded || err != nil {
		return err
	}
	return db.Write(ctx, func(tx *Tx) error {
		if err := tx.QueryRowContext(ctx, hasFieldGuard).Scan(&guarded); guarded || err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, addFieldGuard)
		return err
	})
}
