package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/meter"
)

// startTogether opens three gateways' stores on one empty database.
func startTogether(t *testing.T) []*Store {
	url, stores := pgtest.Database(t), make([]*Store, 3)
	errs := make([]error, len(stores))
	var starting sync.WaitGroup
	for i := range stores {
		at := Location{DataDir: t.TempDir(), URL: url}
		starting.Go(func() { stores[i], errs[i] = at.Open(quiet) })
	}
	starting.Wait()
	for i, s := range stores {
		check(t, errs[i])
		t.Cleanup(func() { check(t, s.Close(context.WithoutCancel(t.Context()))) })
		eventually(t, "each has the schema", func() bool { return !s.Stuck() })
	}
	return stores
}

// busyWeeks has calls over five weeks, a few to a task, and an outcome for some of them.
func busyWeeks(n int) (e events) {
	for i := range n {
		r := answerAt(fmt.Sprintf("req_%05d", i), noon.Add(time.Duration(i/5)*35*24*time.Hour/time.Duration(n/5)+time.Duration(i%5)*time.Minute), "")
		r.Total, r.Queue = time.Minute, time.Minute/4 // as the oracle has them
		r.Class, r.Tokens, r.Cost = "c", meter.Tokens{Prompt: int64(i), Output: 1}, meter.Some(meter.Cost{Output: 1000})
		if r.Tags = []meter.Tag{{Key: "env", Value: "prod"}}; i%5 > 0 {
			r.Task = fmt.Sprint("task", i/5%7)
		}
		if e.records = append(e.records, r); i%3 == 0 {
			e.outcomes = append(e.outcomes, meter.Outcome{Team: r.Team, RequestID: r.ID, Time: r.Time.Add(time.Minute), Success: new(i%2 == 0)})
		}
	}
	return e
}

func TestGatewaysAtOnceCountEachRecordOnceAndTailMissesNone(t *testing.T) {
	t.Parallel()
	stores, e := startTogether(t), busyWeeks(600)
	var working sync.WaitGroup
	for i, s := range stores {
		working.Go(func() {
			// Each has them all, in batches and an order of its own.
			batches := slices.Collect(slices.Chunk(e.records, 15+4*i))
			if i == 1 {
				slices.Reverse(batches)
			}
			for j, batch := range batches {
				Targets.Put(s, fmt.Sprint(j%3), slo.Targets{})
				_, err := s.writer.store(t.Context(), batchOf(batch), e.outcomes[j*len(e.outcomes)/len(batches):(j+1)*len(e.outcomes)/len(batches)]...)
				if err == nil && j%10 == 9 {
					err = s.Reader().Editor("test").Restate(t.Context(), Restatement{Definition: meter.DefaultDefinition}, func(Restated) {})
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	var followed []string
	var cursor string
	eventually(t, "all have been followed", func() bool {
		page, err := stores[0].Reader().Tail(t.Context(), Query{Cursor: cursor, Limit: MaxLimit})
		check(t, err)
		followed, cursor = append(followed, ids(page)...), *page.Next
		return len(followed) >= len(e.records) || t.Failed()
	})
	working.Wait()
	if slices.Sort(followed); !slices.Equal(followed, ids(Page{Data: e.records})) {
		t.Errorf("followed %d records, not each of the %d once", len(followed), len(e.records))
	}
	e.wantSums(t, stores[2].Reader(), meter.DefaultDefinition, noon, noon.AddDate(0, 2, 0))
}

func TestRetentionDropsWholeWeeks(t *testing.T) {
	t.Parallel()
	w, r := idleLedger(t, Location{URL: pgtest.Database(t)})
	e := busyWeeks(100)
	e.records = append(e.records, answerAt("far", time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), ""), answerAt("zero", time.Time{}, ""))
	e.store(t, w)
	want := totalOf(t, r, time.Time{})
	var retention retention
	retention.keep.Store(wholeWeeksFrom)
	for retention.next.IsZero() {
		check(t, retention.prune(t.Context(), w.db, noon.AddDate(0, 0, 45)))
	}
	e.store(t, w)
	left, err := column[string](t.Context(), r.db, `SELECT relname FROM pg_class WHERE relispartition AND relkind = 'r' ORDER BY 1`)
	check(t, err)
	if got := totalOf(t, r, time.Time{}); got != want || fmt.Sprint(left) != "[records_20260316 records_20260323 records_20260330 records_21160217]" {
		t.Errorf("the partitions are %v\ngot  %+v\nwant %+v", left, got, want)
	}
}

func TestPruningByAllWhileAllAppendLosesNothing(t *testing.T) {
	t.Parallel()
	const each = 20
	stores, old, now := startTogether(t), busyWeeks(100), noon.AddDate(0, 0, 36)
	old.store(t, stores[0].writer)
	before := totalOf(t, stores[0].Reader(), time.Time{}).Requests
	var working sync.WaitGroup
	for i, s := range stores {
		working.Go(func() {
			for j := range each {
				fresh := answerAt(fmt.Sprint("fresh", i, "-", j), now.Add(time.Duration(j)*time.Hour), "task")
				if _, err := s.writer.store(t.Context(), batchOf([]meter.Record{fresh})); err != nil {
					t.Error(err)
				}
			}
		})
		working.Go(func() {
			// Each turn keeps less, so that some delete and some drop.
			for days := 35; days > 0; days -= 5 {
				var r retention
				r.keep.Store(int64(time.Duration(days-4) * 24 * time.Hour))
				if err := r.prune(t.Context(), s.writer.db, now); err != nil {
					t.Error(err)
				}
			}
		})
	}
	working.Wait()
	var fresh, stale int64
	check(t, stores[0].Reader().db.QueryRowContext(t.Context(), `SELECT count(*) FILTER (WHERE time >= $1), count(*) FILTER (WHERE time < $1) FROM records`, nanos(now)).Scan(&fresh, &stale))
	if total := totalOf(t, stores[1].Reader(), time.Time{}).Requests; fresh != 3*each || stale >= before || total != before+fresh {
		t.Errorf("there are %d new records and %d of the %d old ones, and the sums have %d", fresh, stale, before, total)
	}
}

func TestAnyTextCanBeStored(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		w, r := idleLedger(t, at)
		var e events
		for i, task := range []string{"a\x00", "\uFFFD\"a\\x00\"", `'); --\`} {
			record := answerAt(fmt.Sprint(i), noon, task)
			record.Model, record.ResponseID = task, task
			e.records, e.outcomes = append(e.records, record), append(e.outcomes, meter.Outcome{Team: "x", Task: task, Time: noon, Success: new(true)})
		}
		e.store(t, w)
		page, err := r.Records(t.Context(), Query{Model: "a\x00"})
		check(t, err)
		if total := totalOf(t, r, time.Time{}); total.PassedTasks != 3 || len(page.Data) != 1 || page.Data[0].Task != "a\x00" {
			t.Errorf("got %+v and %q", total.TaskSums, ids(page))
		}
	})
}

func TestEveryChangeToAShelfShows(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		var versions []int64
		for _, change := range []func(){
			func() {}, func() { zones.Put(s, "a", "x") }, func() { zones.Put(s, "a", "y") }, func() { put(t, s, answerAt("a", noon, "")) }, func() { zones.Delete(s, "a") },
		} {
			change()
			check(t, s.Settle(t.Context()))
			version, err := s.Reader().ShelvesChanged(t.Context())
			check(t, err)
			versions = append(versions, version)
		}
		if fmt.Sprint(versions) != "[0 1 2 2 3]" {
			t.Errorf("the versions were %v", versions)
		}
	})
}

func watched(from, to time.Duration) ReplicaHour {
	return ReplicaHour{Start: noon, Backend: "a", Covered: Coverage{{from, to}}, Allocated: to - from, Busy: Gauge{to - from, (to - from) / 2}}
}

func TestTimeThatSeveralGatewaysWatchCountsOnce(t *testing.T) {
	t.Parallel()
	stores := startTogether(t)
	const m = time.Minute
	// The first dies, the second joins late and is restarted, and the third is heard from last.
	for i, parts := range [][]ReplicaHour{{watched(0, 20*m)}, {watched(10*m, 30*m), watched(40*m, 50*m)}, {watched(25*m, 45*m)}} {
		stores[i].AddReplicaHours(parts)
	}
	stores[0].AddReplicaHours([]ReplicaHour{watched(55*m, 60*m)})
	for _, s := range stores {
		check(t, s.CatchUp(t.Context()))
	}
	got, err := ReplicaHours.Between(t.Context(), stores[0].Reader(), time.Time{}, time.Time{})
	if err != nil || len(got) != 1 || got[0].Allocated.Round(time.Millisecond) != 55*m || got[0].Busy.Used.Round(time.Millisecond) != 55*m/2 || len(got[0].Covered) != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOneGatewayWinsAClaim(t *testing.T) {
	t.Parallel()
	stores := startTogether(t)
	for _, c := range []Claim{{Key: "a", State: "raised", Lasts: time.Hour}, {Key: "a", State: "resolved", Lasts: time.Hour}, {Key: "a", State: "raised", Lasts: time.Hour}} {
		var winners atomic.Int32
		var claiming sync.WaitGroup
		for i, s := range stores {
			claiming.Go(func() {
				won, err := s.Claim(t.Context(), Claim{c.Key, c.State, fmt.Sprint(i), c.Lasts})
				if winners.Add(int32(one(won))); err != nil {
					t.Error(err)
				}
			})
		}
		if claiming.Wait(); winners.Load() != 1 {
			t.Errorf("%+v had %d winners", c, winners.Load())
		}
	}
	for i, s := range stores {
		if won, err := s.Claim(t.Context(), Claim{Key: "lapsed", Holder: fmt.Sprint(i), Lasts: -time.Second}); !won || err != nil {
			t.Errorf("a claim that had run out gave %v, %v", won, err)
		}
	}
}
