package ledger

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/meter"
)

// rememberRemoved is how long a removed record can still be told from one that is late.
const rememberRemoved = 30 * 24 * time.Hour

// removals has a row for each advance of the horizon. Its id is when that was made.
var removals = Timeline[removal]{"removal"}

// removal has a hash of the id of every record that was counted in a stretch of time before the horizon.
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

func (r *removal) save(ctx context.Context, tx *txn) error {
	text, err := json.Marshal(r)
	if err == nil {
		_, err = tx.ExecContext(ctx, putOnTimeline, removals.kind, r.To, r.From, r.Made.Format(time.RFC3339), string(text))
	}
	return err
}

// noteRemoval remembers the records that the horizon is about to pass.
func noteRemoval(ctx context.Context, tx *txn, passed span) error {
	ids, err := column[string](ctx, tx, `SELECT id FROM records WHERE time >= $1 AND time < $2`, passed.from, passed.to)
	if err != nil {
		return err
	}
	r := removal{From: passed.from, To: passed.to, Made: time.Now().UTC().Truncate(time.Second)}
	for _, id := range ids {
		hash := hashOfID(id)
		r.Hashes = append(r.Hashes, hash[:]...)
	}
	return r.save(ctx, tx)
}

// forgetRemovals drops a batch of those that are old, and reports whether there were any.
func forgetRemovals(ctx context.Context, tx *txn) (forgot bool, err error) {
	gone, err := column[int](ctx, tx, `DELETE FROM timelines WHERE kind = $1 AND id < $2
		AND until IN (SELECT until FROM timelines WHERE kind = $1 ORDER BY until LIMIT 100) RETURNING 1`,
		removals.kind, time.Now().Add(-rememberRemoved).UTC().Format(time.RFC3339))
	return len(gone) > 0, err
}

// countLate adds the records from before the horizon to the sums, unless they were counted before.
// They are past retention, so they are not stored. Where no removal says which were counted, they are too old.
func (t *tally) countLate(ctx context.Context, tx *txn) error {
	slices.SortFunc(t.late, func(a, b meter.Record) int { return a.Time.Compare(b.Time) })
	for rest := t.late; len(rest) > 0; {
		arrival := nanos(rest[0].Time)
		found, err := column[[]byte](ctx, tx, `SELECT json FROM timelines WHERE kind = $1 AND until > $2 ORDER BY until LIMIT 1`, removals.kind, arrival)
		if err != nil {
			return err
		}
		r := removal{From: latest + 1}
		if len(found) > 0 {
			if err := json.Unmarshal(found[0], &r); err != nil {
				return err
			}
		}
		known := len(r.Hashes)
		for ; len(rest) > 0 && nanos(rest[0].Time) < max(r.From, r.To); rest = rest[1:] {
			if late := &rest[0]; nanos(late.Time) < r.From {
				t.took.TooOld++
			} else if r.add(storable(late.ID)) {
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
