package ledger_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

func pruneAll(t *testing.T, w *ledger.Writer, keep time.Duration, now time.Time) {
	t.Helper()
	for done := false; !done; {
		var err error
		done, err = ledger.Prune(t.Context(), w, keep, now)
		check(t, err)
	}
}

func TestRetentionAndEditsGoByTheGivenClock(t *testing.T) {
	t.Parallel()
	// By the system's clock both records are either too old or not old at all.
	s := ledgertest.Store(t, ledger.Location{DataDir: t.TempDir(), Clock: clock.StartingAt(ledgertest.Noon.AddDate(0, 0, 3))})
	ledgertest.Put(t, s, ledgertest.AnswerAt("old", ledgertest.Noon, ""), ledgertest.AnswerAt("young", ledgertest.Noon.AddDate(0, 0, 2), ""))
	s.Retain(48 * time.Hour)
	check(t, s.CatchUp(t.Context()))
	ledgertest.WantRecords(t, s.Reader(), "young")

	check(t, fleetdata.ImportWeeks(t.Context(), s.Reader().Editor("ann"), nil, func(int) string { return "an edit" }))
	if got := ledgertest.Audited(t, s.Reader(), auditlog.Query{From: ledgertest.Noon.AddDate(0, 0, 3), To: ledgertest.Noon.AddDate(0, 0, 4)}); got != "an edit" {
		t.Errorf("on the clock's day the audit log has %q", got)
	}
}

// pastItsHorizon returns a store whose retention has removed one record, from noon.
func pastItsHorizon(t *testing.T, at ledger.Location) (s *ledger.Store, deliver func(...meter.Record)) {
	s = ledgertest.Store(t, at)
	deliver = func(records ...meter.Record) {
		for i := range records {
			records[i].Cost = meter.Some(meter.Cost{Output: 1000})
			s.Append(&records[i])
		}
		check(t, s.CatchUp(t.Context()))
	}
	deliver(ledgertest.AnswerAt("removed", ledgertest.Noon, ""))
	pruneAll(t, s.Writer(), 24*time.Hour, ledgertest.Noon.AddDate(0, 0, 3))
	return s, deliver
}

func TestARecordFromBeforeTheHorizonIsCountedOnce(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		s, deliver := pastItsHorizon(t, at)
		late := ledgertest.AnswerAt("late", ledgertest.Noon.Add(-time.Hour), "")
		deliver(late, late, ledgertest.AnswerAt("removed", ledgertest.Noon, ""))
		deliver(late)
		if got := ledgertest.Total(t, s.Reader(), time.Time{}); got.Requests != 2 || got.Cost != 2000 || s.Health().Dropped != 0 {
			t.Errorf("the sums have %d requests and a cost of %d, with %d dropped; want 2, 2000 and 0", got.Requests, got.Cost, s.Health().Dropped)
		}
		ledgertest.WantRecords(t, s.Reader())
	})
}

func TestALateRecordThatMayBeARepeatIsCountedAsDropped(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		s, deliver := pastItsHorizon(t, at)
		check(t, s.Writer().DB.Write(t.Context(), func(tx *sqldb.Tx) error {
			if _, err := tx.ExecContext(t.Context(), `UPDATE timelines SET id = '2001-01-01T00:00:00Z' WHERE kind = 'removal'`); err != nil {
				return err
			}
			_, err := ledger.ForgetRemovals(t.Context(), tx, ledgertest.Noon)
			return err
		}))
		deliver(ledgertest.AnswerAt("late", ledgertest.Noon.Add(-time.Hour), ""))
		if got := ledgertest.Total(t, s.Reader(), time.Time{}); got.Requests != 1 || s.Health().Dropped != 1 {
			t.Errorf("the sums have %d requests, with %d dropped; want 1 and 1", got.Requests, s.Health().Dropped)
		}
	})
}
func TestRetentionRemovesRecordsAndKeepsTheirSums(t *testing.T) {
	ledgertest.OnBoth(t, func(t *testing.T, at ledger.Location) {
		w, r := ledgertest.Idle(t, at)
		later := ledgertest.Noon.AddDate(0, 0, 10)
		failure := func(id, task string, at time.Time) meter.Outcome {
			return meter.Outcome{Team: "x", RequestID: id, Task: task, Time: at, Success: new(false)}
		}
		old := ledgertest.Events{
			Records:  []meter.Record{ledgertest.AnswerAt("lone", ledgertest.Minute(1), ""), ledgertest.AnswerAt("named", ledgertest.Minute(7), "nightly")},
			Outcomes: []meter.Outcome{failure("lone", "", ledgertest.Minute(2)), failure("", "nightly", later.Add(-time.Hour)), failure("never", "", ledgertest.Noon), failure("", "never", ledgertest.Noon)},
		}
		old.Store(t, w)
		ledgertest.Events{Records: []meter.Record{ledgertest.AnswerAt("kept", later, "nightly")}}.Store(t, w)
		want := ledgertest.Total(t, r, time.Time{})

		pruneAll(t, w, 48*time.Hour, later)
		var left int
		check(t, w.DB.QueryRowContext(t.Context(), `SELECT (SELECT count(*) FROM request_outcomes) + (SELECT count(*) FROM task_outcomes)`).Scan(&left))
		ledgertest.Events{Records: old.Records, Outcomes: old.Outcomes[:1]}.Store(t, w) // as a journal that is replayed would
		ledgertest.WantRecords(t, r, "kept")

		var restated restate.Progress
		check(t, restate.Run(t.Context(), r.Editor("test"), restate.Request{Definition: meter.DefaultDefinition}, func(p restate.Progress) { restated = p }))
		if got := ledgertest.Total(t, r, ledgertest.Minute(1)); got != want || left != 0 || restated.Records != 1 || !restated.UnreachableBefore.Equal(ledgertest.Minute(7).Add(1)) {
			t.Errorf("%d outcomes are left. %v\ngot  %+v\nwant %+v", left, restated, got, want)
		}
	})
}

func TestRetentionDropsWholeWeeks(t *testing.T) {
	t.Parallel()
	w, r := ledgertest.Idle(t, ledger.Location{URL: pgtest.Database(t)})
	e := ledgertest.BusyWeeks(100)
	e.Records = append(e.Records, ledgertest.AnswerAt("far", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), ""), ledgertest.AnswerAt("zero", time.Time{}, ""))
	e.Store(t, w)
	want := ledgertest.Total(t, r, time.Time{})
	pruneAll(t, w, 4*7*24*time.Hour, ledgertest.Noon.AddDate(0, 0, 45))
	e.Store(t, w)
	left, err := sqldb.Column[string](t.Context(), r.DB(), `SELECT relname FROM pg_class WHERE relispartition AND relkind = 'r' ORDER BY 1`)
	check(t, err)
	if got := ledgertest.Total(t, r, time.Time{}); got != want || fmt.Sprint(left) != "[records_20260316 records_20260323 records_20260330 records_21160217]" {
		t.Errorf("the partitions are %v\ngot  %+v\nwant %+v", left, got, want)
	}
}

func TestPruningByAllWhileAllAppendLosesNothing(t *testing.T) {
	t.Parallel()
	const each = 20
	stores, old, now := ledgertest.StartTogether(t), ledgertest.BusyWeeks(100), ledgertest.Noon.AddDate(0, 0, 36)
	old.Store(t, stores[0].Writer())
	before := ledgertest.Total(t, stores[0].Reader(), time.Time{}).Requests
	var working sync.WaitGroup
	for i, s := range stores {
		working.Go(func() {
			for j := range each {
				fresh := ledgertest.AnswerAt(fmt.Sprint("fresh", i, "-", j), now.Add(time.Duration(j)*time.Hour), "task")
				if _, err := s.Writer().Store(t.Context(), journal.BatchOf([]meter.Record{fresh})); err != nil {
					t.Error(err)
				}
			}
		})
		working.Go(func() {
			// Each turn keeps less, so that some delete and some drop.
			for days := 35; days > 0; days -= 5 {
				if _, err := ledger.Prune(t.Context(), s.Writer(), time.Duration(days-4)*24*time.Hour, now); err != nil {
					t.Error(err)
				}
			}
		})
	}
	working.Wait()
	var fresh, stale int64
	check(t, stores[0].Reader().DB().QueryRowContext(t.Context(), `SELECT count(*) FILTER (WHERE time >= $1), count(*) FILTER (WHERE time < $1) FROM records`, sqldb.Nanos(now)).Scan(&fresh, &stale))
	if total := ledgertest.Total(t, stores[1].Reader(), time.Time{}).Requests; fresh != 3*each || stale >= before || total != before+fresh {
		t.Errorf("there are %d new records and %d of the %d old ones, and the sums have %d", fresh, stale, before, total)
	}
}
