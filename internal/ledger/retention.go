package ledger

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

const (
	// pruneBatch is how many records one transaction removes.
	pruneBatch = 2000
	// pruneTurn is how long pruning may keep new records waiting.
	pruneTurn = 200 * time.Millisecond
	// pruneRest is the pause after pruning has left nothing to remove.
	pruneRest = time.Minute
)

// retention removes what is older than a gateway is told to keep.
type retention struct {
	keep atomic.Int64 // a duration; 0 keeps everything
	next time.Time    // when to prune again
}

// prune removes old records for a short while. It must follow a whole drain of
// the journal, since the ledger stores no record from before its horizon.
func (r *retention) prune(ctx context.Context, db *sqldb.DB, now time.Time) error {
	keep := time.Duration(r.keep.Load())
	if keep == 0 || now.Before(r.next) {
		return nil
	}
	cutoff := db.Records().Cutoff(sqldb.Nanos(now), int64(keep), rollup.BucketWidth)
	for began, more := time.Now(), true; more; {
		err := db.Write(ctx, func(tx *sqldb.Tx) (err error) {
			more, err = pruneOldest(ctx, tx, cutoff, now)
			return err
		})
		if sqldb.IsPostgresBusy(err) {
			break // a long report or a backup is using the partition
		}
		if err != nil || more && time.Since(began) > pruneTurn {
			return err
		}
	}
	r.next = now.Add(pruneRest)
	return nil
}

// pruneOldest removes a batch of what came before cutoff, and reports whether there was any.
func pruneOldest(ctx context.Context, tx *sqldb.Tx, cutoff int64, now time.Time) (removed bool, err error) {
	h, err := history.Load(ctx, tx)
	if err != nil {
		return false, err
	}
	// The horizon follows the records and not the clock, which may have jumped ahead.
	var newest sql.NullInt64
	err = tx.QueryRowContext(ctx, `SELECT max(time) FROM (SELECT time FROM records WHERE time >= $1 AND time < $2 ORDER BY time LIMIT $3) AS oldest`,
		h.Horizon, cutoff, pruneBatch).Scan(&newest)
	if err != nil {
		return false, err
	}
	if !newest.Valid {
		if removed, err = pruneUnmatched(ctx, tx, cutoff); removed || err != nil {
			return removed, err
		}
		if removed, err = forgetRemovals(ctx, tx, now); removed || err != nil {
			return removed, err
		}
		return false, tx.Records().Drop(ctx, tx, cutoff)
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM request_outcomes WHERE request_id IN (SELECT id FROM records WHERE time >= $1 AND time <= $2)`, h.Horizon, newest.Int64)
	if err != nil {
		return false, err
	}
	if err := recordRemoval(ctx, tx, sqldb.Span{From: h.Horizon, To: newest.Int64 + 1}, now); err != nil {
		return false, err
	}
	h.Horizon = newest.Int64 + 1
	for _, statement := range []string{
		// A task's outcomes go with it, or the next use of its name would inherit them.
		`DELETE FROM task_outcomes AS o WHERE (team, task) IN (SELECT team, task FROM tasks WHERE last_time < $1)
			AND NOT EXISTS (SELECT 1 FROM tasks t WHERE t.team = o.team AND t.task = o.task AND t.start <= o.time AND t.last_time >= $1)`,
		`DELETE FROM tasks WHERE last_time < $1`,
	} {
		if _, err := tx.ExecContext(ctx, statement, h.Horizon); err != nil {
			return false, err
		}
	}
	if err := tx.Records().Remove(ctx, tx, h.Horizon, cutoff); err != nil {
		return false, err
	}
	return true, h.Save(ctx, tx)
}

// pruneUnmatched removes a batch of the outcomes whose calls never came.
func pruneUnmatched(ctx context.Context, tx *sqldb.Tx, cutoff int64) (removed bool, err error) {
	for _, statement := range []string{
		`DELETE FROM request_outcomes WHERE (request_id, team) IN
			(SELECT request_id, team FROM request_outcomes WHERE waiting AND time < $1 LIMIT $2)`,
		`DELETE FROM task_outcomes WHERE (team, task, time) IN (SELECT team, task, time FROM task_outcomes o
			WHERE time < $1 AND NOT EXISTS (SELECT 1 FROM tasks t WHERE t.team = o.team AND t.task = o.task) LIMIT $2)`,
	} {
		rows, err := tx.ExecCount(ctx, statement, cutoff, pruneBatch)
		if err != nil {
			return false, err
		}
		removed = removed || rows > 0
	}
	return removed, nil
}
