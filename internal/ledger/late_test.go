package ledger

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// pastItsHorizon returns a store whose retention has removed one record, from noon.
func pastItsHorizon(t *testing.T, at Location) (s *Store, deliver func(...meter.Record)) {
	s = at.store(t)
	deliver = func(records ...meter.Record) {
		for i := range records {
			records[i].Cost = meter.Some(meter.Cost{Output: 1000})
			s.Append(&records[i])
		}
		check(t, s.CatchUp(t.Context()))
	}
	deliver(answerAt("removed", noon, ""))
	var retention retention
	retention.keep.Store(int64(24 * time.Hour))
	for retention.next.IsZero() {
		check(t, retention.prune(t.Context(), s.writer.db, noon.AddDate(0, 0, 3)))
	}
	return s, deliver
}

func TestARecordFromBeforeTheHorizonIsCountedOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s, deliver := pastItsHorizon(t, at)
		late := answerAt("late", noon.Add(-time.Hour), "")
		deliver(late, late, answerAt("removed", noon, ""))
		deliver(late)
		if got := totalOf(t, s.Reader(), time.Time{}); got.Requests != 2 || got.Cost != 2000 || s.Health().Dropped != 0 {
			t.Errorf("the sums have %d requests and a cost of %d, with %d dropped; want 2, 2000 and 0", got.Requests, got.Cost, s.Health().Dropped)
		}
		wantRecords(t, s.Reader())
	})
}

func TestALateRecordThatMayBeARepeatIsCountedAsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s, deliver := pastItsHorizon(t, at)
		check(t, transact(t.Context(), s.writer.db, func(tx *txn) error {
			if _, err := tx.ExecContext(t.Context(), `UPDATE timelines SET id = '2001-01-01T00:00:00Z' WHERE kind = 'removal'`); err != nil {
				return err
			}
			_, err := forgetRemovals(t.Context(), tx)
			return err
		}))
		deliver(answerAt("late", noon.Add(-time.Hour), ""))
		if got := totalOf(t, s.Reader(), time.Time{}); got.Requests != 1 || s.Health().Dropped != 1 {
			t.Errorf("the sums have %d requests, with %d dropped; want 1 and 1", got.Requests, s.Health().Dropped)
		}
	})
}
