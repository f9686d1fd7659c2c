package ledger

import (
	"context"
)

// The first release's restate rewrites a record with only the fields that it knows, and prices it without
// the others. Later releases keep them, and say so in each transaction. This trigger refuses the first's loss.
// It is no migration, since that release does not start on a schema that is newer than its own.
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

func (postgresDialect) guardFields(ctx context.Context, db *database) error {
	var guarded bool
	if err := db.QueryRowContext(ctx, hasFieldGuard).Scan(&guarded); guarded || err != nil {
		return err
	}
	return transact(ctx, db, func(tx *txn) error {
		if err := tx.QueryRowContext(ctx, hasFieldGuard).Scan(&guarded); guarded || err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, addFieldGuard)
		return err
	})
}
