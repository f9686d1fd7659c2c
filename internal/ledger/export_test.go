package ledger

import (
	"context"
	"time"
)

const MaxScanned = maxScanned

var CallSums, ForgetRemovals = callSums, forgetRemovals

// Writer returns the writer that the store's own loop uses.
func (s *Store) Writer() *Writer { return s.in.writer }

// Prune gives retention one turn, and reports whether that has left nothing to remove.
func Prune(ctx context.Context, w *Writer, keep time.Duration, now time.Time) (done bool, err error) {
	var r retention
	r.keep.Store(int64(keep))
	err = r.prune(ctx, w.DB, now)
	return !r.next.IsZero(), err
}
