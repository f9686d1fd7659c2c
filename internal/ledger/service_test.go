package ledger

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

// Whichever rows hold them, loose or folded, a span has just the calls that ended in it.
func TestServiceAgreesWithTheRecords(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		const days = 4 * 24 * time.Hour
		random := rand.New(rand.NewPCG(1, 2))
		var records []meter.Record
		for _, n := range []int{1500, 1500, foldAt / 2} { // the second folds into the first's rows, and the last stays loose
			s := at.store(t)
			for range n {
				r := meter.Record{
					ID: strconv.Itoa(len(records)), Class: "c", Team: strconv.Itoa(random.IntN(3)), Model: []string{"big", "small", ""}[random.IntN(3)], Result: meter.Answered,
					Time: noon.Add(time.Duration(random.Int64N(int64(days)))), Total: time.Duration(1+random.IntN(600_000)) * time.Millisecond,
					WithinSLO: meter.Some(random.IntN(10) > 0),
				}
				records = append(records, r)
			}
			batch := records[len(records)-n:] // stored as one, so that the clock does not decide what is folded
			put(t, s, slices.Concat(batch, batch)...)
			check(t, s.Close(t.Context()))
		}
		reader := at.reader(t)
		var widths int
		check(t, reader.db.QueryRowContext(t.Context(), `SELECT count(DISTINCT width) FROM service`).Scan(&widths))
		if widths != 1+len(serviceTable.widths) {
			t.Fatalf("the rows have %d widths", widths)
		}
		endedIn := func(model string, from, to time.Time) (counts slo.Counts, totals []time.Duration) {
			for _, r := range records {
				if minute := r.Time.Add(r.Total).Truncate(time.Minute); !minute.Before(from.Truncate(time.Minute)) && minute.Before(to) && (model == "" || model == r.Model) {
					counts.Add(slo.Count(&r))
					totals = append(totals, r.Total)
				}
			}
			slices.Sort(totals)
			return counts, totals
		}

		rapid.Check(t, func(rt *rapid.T) {
			q := ServiceQuery{From: noon.Add(time.Duration(rapid.IntRange(-10, 6000).Draw(rt, "from")) * 59 * time.Second)}
			q.To = q.From.Add(time.Duration(rapid.IntRange(1, 6000).Draw(rt, "length")) * 61 * time.Second)
			q.Model = rapid.SampledFrom([]string{"", "big"}).Draw(rt, "model")
			if rapid.Bool().Draw(rt, "by period") {
				const length = 330 * time.Minute
				q.Period = func(t time.Time) (start, end time.Time) { return t.Truncate(length), t.Truncate(length).Add(length) }
			}
			var got Service
			check(rt, reader.Service(t.Context(), q, func(_ time.Time, services Services) {
				for _, s := range services {
					got.Merge(s)
				}
			}))
			want, totals := endedIn(q.Model, q.From, q.To)
			if got.Counts != want || got.Percentile(TTFT, 50).Known {
				rt.Fatalf("got %+v, want %+v", got.Counts, want)
			}
			for _, p := range []int{50, 95, 99} {
				if len(totals) == 0 {
					break
				}
				exact := totals[(len(totals)*p+99)/100-1]
				if near := got.Percentile(TotalTime, p).Value; math.Abs(float64(near)/float64(exact)-1) > 0.0101 {
					rt.Fatalf("p%d of %d calls is %v, want %v", p, len(totals), near, exact)
				}
			}

			histories, err := reader.HistoriesOf(t.Context(), q.Model, q.To, slo.BudgetWindow)
			check(rt, err)
			var history slo.History
			if h := histories[slo.Series{Class: "c"}]; h != nil {
				history = *h
			}
			for w, got := range history {
				if want, _ := endedIn(q.Model, q.To.Add(-slo.Window(w).Length()), q.To); got != want {
					rt.Fatalf("over %v, got %+v, want %+v", slo.Window(w), got, want)
				}
			}
		})
	})
}

func TestServiceRowsThatNameNoModelCountInTheWhole(t *testing.T) {
	series := slo.Series{Class: "c", Team: "x"}
	stored := modelServices{}
	stored.of("", series).count(&meter.Record{Result: meter.Answered, Total: time.Second})
	row := stored.pack()
	row.main = row.main[2:] // without the mark and the empty name
	merged, err := mergeService([]packed{row, stored.pack()})
	check(t, err)

	for model, want := range map[string]int64{"": 2, "big": 0} {
		read := Services{}
		check(t, read.adder(model)(merged))
		if got := read.Of(series); got.Requests != want || got.Percentile(TotalTime, 50).Known != (want > 0) {
			t.Errorf("the model %q has %+v, want %d calls", model, got.Counts, want)
		}
	}
}

func TestDamagedServiceHoldsUpNoRecord(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	for range foldAt {
		outsider(t, dir, `INSERT INTO service (width, start, main, detail) VALUES (0, 0, x'ff', x'')`).Close()
	}
	s := openStore(t, dir)
	eventually(t, "the damage is noticed", func() bool { return len(s.Health().Problems) > 0 })
	s.Append(&meter.Record{ID: "a", Time: noon, Class: "c"})
	eventually(t, "the backlog is gone", func() bool { return s.Health().Backlog == 0 })
	wantRecords(t, s.Reader(), "a")
	wantError(t, s.Reader().Service(t.Context(), ServiceQuery{To: noon}, func(time.Time, Services) {}), "damaged")
}

// BenchmarkService reads what a report on objectives does, from the sums of 10
// million calls over a quarter by 50 teams in 3 classes.
func BenchmarkService(b *testing.B) {
	const calls, hours = 10_000_000, 91 * 24
	dir, random := b.TempDir(), rand.New(rand.NewPCG(1, 2))
	db, err := openSQLiteWriter(dir, time.Second)
	check(b, err)
	defer db.Close()
	w := writer{db: db}
	check(b, w.prepare(b.Context()))
	around := func(median time.Duration) time.Duration {
		return time.Duration(float64(median) * math.Exp(random.NormFloat64()))
	}
	for hour := range hours {
		tally := serviceTally{}
		for range calls / hours {
			tally.count(&meter.Record{
				Time:  noon.Add(time.Duration(hour)*time.Hour + time.Duration(random.Int64N(int64(time.Hour)))),
				Class: strconv.Itoa(random.IntN(3)), Team: strconv.Itoa(random.IntN(50)), Result: meter.Answered, Queue: around(5e6),
				TTFT: meter.Some(around(3e8)), TBTMean: meter.Some(around(3e7)), Total: around(5e9), WithinSLO: meter.Some(true),
			})
		}
		check(b, transact(b.Context(), db, func(tx *txn) error { return tally.write(b.Context(), tx) }))
		check(b, w.fold(b.Context()))
	}
	reader, err := site{dataDir: dir}.newReader()
	check(b, err)
	defer reader.Close()

	end := noon.Add(hours*time.Hour - time.Minute)
	b.Run("a quarter", func(b *testing.B) {
		for b.Loop() {
			check(b, reader.Service(b.Context(), ServiceQuery{From: noon.Add(time.Minute), To: end}, func(time.Time, Services) {}))
		}
	})
	for _, w := range []slo.Window{slo.BudgetWindow, slo.LongestAlertWindow} {
		b.Run(fmt.Sprint("windows to ", w), func(b *testing.B) {
			for b.Loop() {
				_, err := reader.Histories(b.Context(), end, w)
				check(b, err)
			}
		})
	}
}
