package fleet

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) {
	// Every run tries the same cases, unless flags say otherwise. Each case makes a ledger.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "20")); err != nil {
		panic(err)
	}
	m.Run()
}

const dollar = meter.USD(1e9)

var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func hour(n float64) time.Time { return monday.Add(time.Duration(n * float64(time.Hour))) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents is what a test puts in a ledger.
type contents struct {
	records  []meter.Record
	replicas []fleetdata.ReplicaHour
	bill     []fleetdata.BillLine
}

func (b contents) open(t testing.TB) *ledger.Reader {
	t.Helper()
	reader := ledgertest.Filled(t, b.records...)
	check(t, fleetdata.PutReplicaHours(t.Context(), reader.Editor("test"), b.replicas...))
	statement := fleetdata.Statement{From: hour(0), To: hour(1), Lines: b.bill}
	check(t, fleetdata.ImportBill(t.Context(), reader.Editor("test"), []fleetdata.Statement{statement}, func(fleetdata.BillChange) string { return "a bill" }))
	return reader
}

func call(at float64, team, backend string, uncached, output int64) meter.Record {
	return meter.Record{
		Time: hour(at), Team: team, Model: "big", Backend: backend, Result: meter.Answered,
		Tokens: meter.Tokens{Prompt: uncached + 50, Cached: 50, Output: output}, CacheSource: meter.Reported,
	}
}

// pair is an hour of two GPUs at $2 each.
func pair(at float64, backend string, busy time.Duration) fleetdata.ReplicaHour {
	return fleetdata.ReplicaHour{
		Start: hour(at), Backend: backend, Models: []string{"big"}, GPUType: "H100-SXM", GPUs: 2, PerGPUHour: new(2 * dollar),
		Allocated: time.Hour, InService: time.Hour, Busy: fleetdata.Gauge{Seen: time.Hour, Used: busy},
		PrefillPerToken: time.Millisecond, DecodePerToken: 20 * time.Millisecond,
	}
}

func firstHour(gpuHours float64, usd meter.USD, edit func(*fleetdata.BillLine)) fleetdata.BillLine {
	line := fleetdata.BillLine{Start: hour(0), End: hour(1), Kind: fleetdata.GPUTime, GPUHours: gpuHours, Effective: usd, Billed: usd}
	if edit != nil {
		edit(&line)
	}
	return line
}

func TestLines(t *testing.T) {
	// Team a does three quarters of the work: 3,000 ms against 50 × 20.
	calls := []meter.Record{call(0.1, "a", "one", 3000, 0), call(0.2, "b", "one", 0, 50)}
	half := []fleetdata.ReplicaHour{pair(0, "one", 30*time.Minute)}
	changed := func(edit func(*fleetdata.ReplicaHour)) []fleetdata.ReplicaHour {
		r := half[0]
		edit(&r)
		return []fleetdata.ReplicaHour{r}
	}
	bill := func(lines ...fleetdata.BillLine) []fleetdata.BillLine { return lines }
	const bySettings = "map[a busy:1.5 a idle:1.5 b busy:0.5 b idle:0.5]"
	const byBill = "map[a busy:3 a idle:3 b busy:1 b idle:1]"
	for name, tc := range map[string]struct {
		contents
		plan finance.Plan
		want string
	}{
		"settings":     {contents: contents{calls, half, nil}, want: bySettings},
		"no idle rule": {contents{calls, half, nil}, finance.Plan{IdleRule: finance.ToNobody}, "map[ idle:2 a busy:1.5 b busy:0.5]"},
		"unmeasured weights": {
			contents: contents{[]meter.Record{call(0, "a", "one", 300, 0), call(0, "b", "one", 0, 10)}, changed(func(r *fleetdata.ReplicaHour) { r.DecodePerToken = 0 }), nil},
			want:     bySettings,
		},
		"a bill in place of settings": {contents: contents{calls, half, bill(firstHour(2, 8*dollar, func(l *fleetdata.BillLine) { l.GPUType = "NVIDIA H100" }))}, want: byBill},
		"a replica of unknown size":   {contents: contents{calls, changed(func(r *fleetdata.ReplicaHour) { r.GPUs = 0 }), bill(firstHour(2, 8*dollar, nil))}, want: byBill},
		"more paid than seen": {
			contents: contents{calls, half, bill(firstHour(3, 6*dollar, nil))},
			want:     "map[ unseen:2 a busy:1.5 a idle:1.5 b busy:0.5 b idle:0.5]",
		},
		"another model's bill": {
			contents: contents{calls, half, bill(firstHour(1, dollar, func(l *fleetdata.BillLine) { l.Model = "small" }))},
			want:     "map[ unseen:1 a busy:1.5 a idle:1.5 b busy:0.5 b idle:0.5]",
		},
		"a team's bill": {contents: contents{calls, half, bill(firstHour(2, 8*dollar, func(l *fleetdata.BillLine) { l.Team = "b" }))}, want: "map[b direct:8]"},
		"unused, and tax": {
			contents: contents{bill: bill(firstHour(1, dollar, func(l *fleetdata.BillLine) { l.Kind = fleetdata.Unused }), firstHour(0, dollar, func(l *fleetdata.BillLine) { l.Kind = fleetdata.Tax }))},
			want:     "map[ unused:1]",
		},
		"no records": {contents: contents{replicas: half}, want: "map[ unallocated:4]"},
		"no samples": {contents: contents{calls, changed(func(r *fleetdata.ReplicaHour) { r.Busy = fleetdata.Gauge{} }), nil}, want: "map[ unseen:4]"},
		"a night goes by the day's work": {
			contents: contents{calls, append(half[:1:1], pair(5, "one", 0), pair(30, "one", 0)), nil},
			want:     "map[ unallocated:4 a busy:1.5 a idle:4.5 b busy:0.5 b idle:1.5]",
		},
		"overhead": {
			contents{calls, half, nil}, finance.Plan{Overhead: finance.Overhead{Shared: dollar}, ModelOverhead: map[string]finance.Overhead{"big": {Network: 3 * dollar}}},
			"map[a busy:1.5 a idle:1.5 a shared:3 b busy:0.5 b idle:0.5 b shared:1]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, err := Allocate(t.Context(), tc.open(t), Query{Zone: time.UTC, Plan: tc.plan})
			check(t, err)
			got := map[string]meter.USD{}
			for _, row := range a.Rows {
				for line, amount := range row.Lines {
					if cost := amount.Spend + amount.Overhead(); cost != 0 {
						got[row.Labels[meter.DimTeam]+" "+Line(line).String()] += cost
					}
				}
			}
			if fmt.Sprint(got) != tc.want {
				t.Errorf("got  %v\nwant %s", got, tc.want)
			}
		})
	}
}

func TestCreditsAndTaxAreApart(t *testing.T) {
	b := contents{bill: []fleetdata.BillLine{
		firstHour(1, 8*dollar, nil),
		firstHour(0, -2*dollar, func(l *fleetdata.BillLine) { l.Kind = fleetdata.Credit }),
		firstHour(0, dollar, func(l *fleetdata.BillLine) { l.Kind = fleetdata.Tax }),
	}}
	a, err := Allocate(t.Context(), b.open(t), Query{Grouping: rollup.Grouping{From: hour(0.5)}, Zone: time.UTC})
	check(t, err)
	if spend := a.Rows[0].Total().Spend; spend != 4*dollar || a.Credits.Effective != -dollar || a.Tax.Billed != dollar/2 {
		t.Errorf("half of the hour has spend %v, credits %v and tax %v", spend, a.Credits, a.Tax)
	}
}

func TestRecordsShareTheBusyCost(t *testing.T) {
	b := contents{
		records:  []meter.Record{call(0.1, "a", "one", 3000, 0), call(0.7, "b", "one", 0, 50), call(0.3, "b", "bought", 9, 9), call(4, "b", "one", 9, 9)},
		replicas: []fleetdata.ReplicaHour{pair(0, "one", 30*time.Minute)},
	}
	check(t, NewPricer(b.open(t)).Price(t.Context(), b.records))
	for i, want := range []meter.Opt[meter.USD]{meter.Some(3 * dollar / 2), meter.Some(dollar / 2), {}, {}} {
		if got := b.records[i].GPUCost; got != want {
			t.Errorf("record %d costs %v, want %v", i, got, want)
		}
	}
}

func TestLeadTimePercentiles(t *testing.T) {
	s := Score{LeadDays: []float64{10, 1, 3, 2}}
	if p50, p90 := s.Value(finance.LeadTimeP50, 0).Value, s.Value(finance.LeadTimeP90, 0).Value; p50 != 2.5 || math.Abs(p90-7.9) > 1e-9 {
		t.Errorf("p50 is %v and p90 %v, want 2.5 and 7.9", p50, p90)
	}
}

// BenchmarkQuarter has every one of 50 teams on 3 of 30 replicas in every hour, for 10 models.
func BenchmarkQuarter(b *testing.B) {
	var quarter contents
	for h := range 91 * 24 {
		for n := range 30 {
			r := pair(float64(h), fmt.Sprint("replica-", n), 40*time.Minute)
			r.Models = []string{fmt.Sprint("model-", n/3)}
			quarter.replicas = append(quarter.replicas, r)
			for team := n / 3; team < 50; team += 10 {
				c := call(float64(h), fmt.Sprint("team-", team), r.Backend, 500, 100)
				c.Model = r.Models[0]
				quarter.records = append(quarter.records, c)
			}
		}
	}
	reader := quarter.open(b)
	for b.Loop() {
		_, err := Allocate(b.Context(), reader, Query{Grouping: rollup.Grouping{By: []meter.Dimension{meter.DimModel}}, Zone: time.UTC})
		check(b, err)
	}
}
