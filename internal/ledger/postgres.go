package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"

	"github.com/sluice-gateway/sluice/meter"
)

// postgresDialect has writers take turns, as SQLite does. That is what keeps a
// record or a task from being counted twice, seq in the order of commits, and
// deadlocks away. Each turn is a few round trips, whatever the size of its batch.
type postgresDialect struct {
	server   *postgresServer
	patience time.Duration // for a turn
}

const (
	// turnLock is the advisory lock that a writer holds: "sluice" in ASCII.
	turnLock = 0x736c75696365
	// longestPause is how long a writer that has frozen or been cut off keeps what it has locked.
	longestPause = "20s"
)

func (postgresDialect) schema() schema {
	return schema{goose.DialectPostgres, "postgresql", `SELECT to_regclass('goose_db_version') IS NOT NULL`}
}

func (d postgresDialect) reach(ctx context.Context, db *sql.DB) error {
	return d.server.probe(ctx, db)
}

func (postgresDialect) upgrade(ctx context.Context, db *database, migrate func() error) error {
	return transact(ctx, db, func(tx *txn) error {
		// This connection only holds the turn, while another migrates.
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			return err
		}
		return migrate()
	})
}

// begin has a transaction's settings last only as long as it does, so that they work through a pooler.
func (d postgresDialect) begin(readOnly bool) string {
	if readOnly {
		return `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off`
	}
	// A writer must see what the one before it has committed. All its queries have
	// an index, and a plan made for a new, empty partition would not use it.
	return fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
		SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = '%s'; %s`, d.patience.Milliseconds(), longestPause, keepsFields)
}

func (postgresDialect) takeTurn(ctx context.Context, tx *txn) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, turnLock)
	return err
}

func (postgresDialect) batch(ctx context.Context, tx *txn, statement string, rows [][]any, read func(int, cursor) error) error {
	var batch pgx.Batch
	// These all go by a key, and planning each across the partitions would take longer than running it.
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

func (postgresDialect) inserter(batch recordBatch) inserter {
	// Decoding is most of the work, and needs no turn.
	var records []meter.Record
	var ids, texts []string
	for r, encoded := range batch {
		records, ids = append(records, *r), append(ids, storable(r.ID))
		texts = append(texts, strings.ToValidUTF8(string(encoded), "\uFFFD"))
	}
	return func(ctx context.Context, tx *txn, wanted func(*meter.Record) bool, added func(*meter.Record)) error {
		// The primary key would not do: it can't span partitions without the time.
		stored, err := column[string](ctx, tx, `SELECT id FROM records WHERE id = ANY($1)`, ids)
		if err != nil {
			return err
		}
		known := make(map[string]bool, len(ids))
		for _, id := range stored {
			known[id] = true
		}
		var fresh recordColumns
		for i := range records {
			if r := &records[i]; wanted(r) && !known[ids[i]] {
				known[ids[i]] = true
				fresh.add(r, texts[i])
				added(r)
			}
		}
		return fresh.insert(ctx, tx)
	}
}

// recordColumns is rows of records, as the arrays that one statement takes.
type recordColumns struct {
	times                                  []int64
	ids, teams, models, responseIDs, texts []string
}

func (c *recordColumns) add(r *meter.Record, text string) {
	c.times, c.ids, c.texts = append(c.times, nanos(r.Time)), append(c.ids, storable(r.ID)), append(c.texts, text)
	c.teams, c.models = append(c.teams, storable(r.Team)), append(c.models, storable(r.Model))
	c.responseIDs = append(c.responseIDs, storable(r.ResponseID))
}

func (c *recordColumns) insert(ctx context.Context, tx *txn) error {
	if len(c.ids) == 0 {
		return nil
	}
	if err := makePartitions(ctx, tx, c.times); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO records (time, id, team, model, response_id, json)
		SELECT arrival, id, team, model, nullif(response_id, ''), encoded
		FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[]) AS batch (arrival, id, team, model, response_id, encoded)`,
		c.times, c.ids, c.teams, c.models, c.responseIDs, c.texts)
	return err
}

func (postgresDialect) withoutIndexes() string { return "" }
