package ledger

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/meter"
)

// A record can reach the ledger after retention has passed its time: from a gateway that was
// cut off, or from an import. It is counted unless it is a repeat. To tell which, the ledger
// keeps a hash of each removed record's id for as long as rememberRemoved.
const rememberRemoved = 30 * 24 * time.Hour

// RemovalKind is the kind of the timeline of removals, which mean nothing in another ledger.
const RemovalKind = "removal"

// removals has a value for each advance of the horizon. Its id is the time of that advance.
var removals = timeline.NewTable[*removal](RemovalKind)

// removal has a hash of the id of every record that was counted in a period before the horizon.
type removal struct {
	From   int64     `json:"from"`
	To     int64     `json:"to"`
	Made   time.Time `json:"made"`
	Hashes []byte    `json:"hashes"` // eight bytes each
}

func hashOfID(id string) [8]byte {
	var hash [8]byte
	binary.BigEndian.PutUint64(hash[:], xxhash.Sum64String(id))
	return hash
}

// add reports whether the id is new.
func (r *removal) add(id string) bool {
	hash := hashOfID(id)
	for known := range slices.Chunk(r.Hashes, len(hash)) {
		if string(known) == string(hash[:]) {
			return false
		}
	}
	r.Hashes = append(r.Hashes, hash[:]...)
	return true
}

func (r *removal) save(ctx context.Context, tx *sqldb.Tx) error {
	return removals.Put(ctx, tx, timeline.Entry[*removal]{Span: sqldb.Span{From: r.From, To: r.To}, ID: r.Made.Format(time.RFC3339), Value: r})
}

// recordRemoval remembers the records that the horizon is about to pass.
func recordRemoval(ctx context.Context, tx *sqldb.Tx, passed sqldb.Span, now time.Time) error {
	ids, err := sqldb.Column[string](ctx, tx, `SELECT id FROM records WHERE time >= $1 AND time < $2`, passed.From, passed.To)
	if err != nil {
		return err
	}
	r := removal{From: passed.From, To: passed.To, Made: now.UTC().Truncate(time.Second)}
	for _, id := range ids {
		hash := hashOfID(id)
		r.Hashes = append(r.Hashes, hash[:]...)
	}
	return r.save(ctx, tx)
}

// forgetRemovals deletes a batch of the removals that are too old to keep, and reports whether there were any.
func forgetRemovals(ctx context.Context, tx *sqldb.Tx, now time.Time) (forgot bool, err error) {
	gone, err := sqldb.Column[int](ctx, tx, `DELETE FROM timelines WHERE kind = $1 AND id < $2
		AND until IN (SELECT until FROM timelines WHERE kind = $1 ORDER BY until LIMIT 100) RETURNING 1`,
		RemovalKind, now.Add(-rememberRemoved).UTC().Format(time.RFC3339))
	return len(gone) > 0, err
}

// countLate adds the records from before the horizon to the sums, unless they were counted before.
// They are past retention, so they are not stored. A record that no removal covers may be a repeat, and is dropped as too old.
func (t *batchTally) countLate(ctx context.Context, tx *sqldb.Tx) error {
	slices.SortFunc(t.late, func(a, b meter.Record) int { return a.Time.Compare(b.Time) })
	for rest := t.late; len(rest) > 0; {
		arrival := sqldb.Nanos(rest[0].Time)
		found, err := sqldb.JSONColumn[removal](ctx, tx, `SELECT json FROM timelines WHERE kind = $1 AND until > $2 ORDER BY until LIMIT 1`, RemovalKind, arrival)
		if err != nil {
			return err
		}
		r := removal{From: sqldb.Latest + 1} // covers no record
		if len(found) > 0 {
			r = found[0]
		}
		known := len(r.Hashes)
		for ; len(rest) > 0 && sqldb.Nanos(rest[0].Time) < max(r.From, r.To); rest = rest[1:] {
			if late := &rest[0]; sqldb.Nanos(late.Time) < r.From {
				t.imported.TooOld++
			} else if r.add(sqldb.Storable(late.ID)) {
				t.countCall(late)
			}
		}
		if len(r.Hashes) > known {
			if err := r.save(ctx, tx); err != nil {
				return err
			}
		}
	}
	return nil
}
