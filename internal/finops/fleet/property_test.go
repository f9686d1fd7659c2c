package fleet

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// The cases span two days, in which New York's clocks change.
const firstHourDrawn, hoursDrawn = 130, 48

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

func drawHour(t *rapid.T) float64 {
	return firstHourDrawn + float64(rapid.IntRange(0, hoursDrawn*60-1).Draw(t, "minute"))/60
}

// drawBooks has a line over all the time, so that no replica goes by its settings.
func drawBooks(t *rapid.T) (b contents) {
	minutes := func(most time.Duration) time.Duration {
		return time.Duration(rapid.IntRange(0, int(most.Minutes())).Draw(t, "minutes")) * time.Minute
	}
	for range 30 {
		at, backend := drawHour(t), oneOf(t, "one", "two", "three")
		c := call(at, oneOf(t, "a", "b", "c"), oneOf(t, backend, backend, "bought"), rapid.Int64Range(0, 9999).Draw(t, "in"), rapid.Int64Range(0, 999).Draw(t, "out"))
		c.Model, c.Class = oneOf(t, "big", "small"), oneOf(t, "batch", "standard")
		r := pair(math.Floor(at), backend, 0)
		r.Models, r.GPUs, r.Allocated = oneOf(t, []string{c.Model}, []string{"big", "small"}), oneOf(t, 0, 1.0/7, 2, 8), minutes(time.Hour)
		r.Busy.Seen = minutes(r.Allocated)
		r.Worked.Seen = minutes(r.Allocated - r.Busy.Seen)
		r.Busy.Used, r.Worked.Used = minutes(r.Busy.Seen), minutes(r.Worked.Seen)
		b.records, b.replicas = append(b.records, c), append(b.replicas, r)
	}
	dollars := rapid.Int64Range(0, 3e16)
	b.bill = []fleetdata.BillLine{{Start: hour(firstHourDrawn), End: hour(firstHourDrawn + hoursDrawn), Kind: fleetdata.GPUTime, GPUHours: 100, Effective: meter.USD(dollars.Draw(t, "usd"))}}
	for range rapid.IntRange(0, 6).Draw(t, "lines") {
		start := drawHour(t)
		b.bill = append(b.bill, fleetdata.BillLine{
			Start: hour(start), End: hour(start + oneOf(t, 0.3, 1, 7.5, 24)), Kind: oneOf(t, fleetdata.GPUTime, fleetdata.GPUTime, fleetdata.Unused, fleetdata.Credit),
			GPUHours: oneOf(t, 0, 0.1, 13, 800), Effective: meter.USD(dollars.Draw(t, "usd")), Billed: meter.USD(dollars.Draw(t, "billed")),
			Team: oneOf(t, "", "", "a"), Model: oneOf(t, "", "big"), Backend: oneOf(t, "", "", "two"), GPUType: oneOf(t, "", "H100", "A100"),
		})
	}
	return b
}

func TestLinesAddUpToTheBillHoweverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := drawBooks(rt)
		reader := b.open(t)
		zone, err := time.LoadLocation(oneOf(rt, "UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/New_York"))
		check(t, err)
		plan := finance.Plan{IdleRule: oneOf(rt, finance.ByBusyHours, finance.ToNobody), Overhead: finance.Overhead{Network: dollar / 3}}
		sum := func(g rollup.Grouping) (all Row, teams map[string]meter.USD) {
			a, err := Allocate(t.Context(), reader, Query{Grouping: g, Zone: zone, Plan: plan})
			check(t, err)
			teams = map[string]meter.USD{}
			for _, row := range a.Rows {
				all.Add(row)
				teams[row.Labels[meter.DimTeam]] += row.Total().Spend
			}
			return all, teams
		}

		var bill Amount
		for _, line := range slices.DeleteFunc(b.bill, func(l fleetdata.BillLine) bool { return l.Kind == fleetdata.Credit }) {
			bill.Add(Amount{Spend: line.Effective, Billed: line.Billed, Paid: line.GPUHours})
		}
		whole, teams := sum(rollup.Grouping{})
		if got := whole.Total(); got.Spend != bill.Spend || got.Billed != bill.Billed || math.Abs(got.Paid-bill.Paid) > 1e-6 {
			rt.Fatalf("the lines come to %+v, and the bill to %+v", got, bill)
		}

		period := oneOf(rt, calendar.Hour, calendar.Day, calendar.Week)
		grouped, groupedTeams := sum(rollup.Grouping{
			By:     rapid.SliceOfN(rapid.SampledFrom([]meter.Dimension{meter.DimModel, meter.DimBackend, meter.DimClass}), 0, 3).Draw(rt, "by"),
			Period: func(t time.Time) (start, end time.Time) { return period(t.In(zone)) },
		})
		for line, want := range whole.Lines {
			if got := grouped.Lines[line]; got.Spend != want.Spend || got.Network != want.Network || grouped.Sums != whole.Sums {
				rt.Fatalf("grouped, %v is %+v and not %+v", Line(line), got, want)
			}
		}
		for team, want := range teams {
			if got := groupedTeams[team]; max(got-want, want-got) > dollar/1e4 {
				rt.Fatalf("grouped, team %q has %v and not %v", team, got, want)
			}
		}

		cut := hour(drawHour(rt))
		parts, _ := sum(rollup.Grouping{To: cut})
		after, _ := sum(rollup.Grouping{From: cut})
		if parts.Add(&after); parts.Total().Spend != bill.Spend || parts.Sums != whole.Sums {
			rt.Fatalf("before and after %v come to %v in %d calls, and the bill to %v", cut, parts.Total().Spend, parts.Requests, bill.Spend)
		}
	})
}

func TestEachTeamPaysTheSameInAnyZone(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := drawBooks(rt)
		for i := range b.replicas { // several teams share each hour
			c := call(b.replicas[i].Start.Sub(monday).Hours()+oneOf(rt, 0.1, 0.4, 0.9), oneOf(rt, "a", "b"), b.replicas[i].Backend, 900, 90)
			b.records = append(b.records, c)
		}
		reader, from := b.open(t), hour(drawHour(rt))
		to := from.Add(time.Duration(rapid.IntRange(1, hoursDrawn*60).Draw(rt, "minutes")) * time.Minute)
		spend := func(zone *time.Location, period func(time.Time) (time.Time, time.Time)) (teams map[string]meter.USD, total meter.USD) {
			g := rollup.Grouping{From: from, To: to}
			if period != nil {
				g.Period = func(t time.Time) (start, end time.Time) { return period(t.In(zone)) }
			}
			a, err := Allocate(t.Context(), reader, Query{Grouping: g, Zone: zone})
			check(t, err)
			teams = map[string]meter.USD{}
			for _, row := range a.Rows {
				teams[row.Labels[meter.DimTeam]] += row.Total().Spend
				total += row.Total().Spend
			}
			return teams, total
		}
		zone, err := time.LoadLocation(oneOf(rt, "Asia/Kolkata", "Asia/Kathmandu", "America/New_York", "Pacific/Chatham", "America/St_Johns"))
		check(t, err)
		period := oneOf(rt, calendar.Hour, calendar.Day, calendar.Week)
		want, wantTotal := spend(time.UTC, nil)
		if got, _ := spend(zone, nil); !maps.Equal(got, want) {
			rt.Fatalf("in %v the teams pay %v, and in UTC %v", zone, got, want)
		}
		got, total := spend(zone, period)
		for team := range want {
			if total != wantTotal || max(got[team]-want[team], want[team]-got[team]) > dollar/1e4 {
				rt.Fatalf("by periods in %v the teams pay %v, and in UTC %v", zone, got, want)
			}
		}
	})
}

func TestABillForJustWhatWasWatchedLeavesNothingUnseen(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var b contents
		lines := map[string]*fleetdata.BillLine{}
		named := oneOf(rt, "", "two")
		for h := range 72 {
			for _, backend := range []string{"one", "two", "three"} {
				r := pair(float64(h), backend, 0)
				if r.Allocated = oneOf(rt, 0, 20*time.Minute, time.Hour); r.Allocated == 0 {
					continue
				}
				r.Busy.Seen = r.Allocated
				line := fleetdata.BillLine{Start: hour(-5.5), End: hour(700), Kind: fleetdata.GPUTime}
				if backend == named {
					line.Backend = backend
				}
				if lines[line.Backend] == nil {
					lines[line.Backend] = &line
				}
				lines[line.Backend].GPUHours += r.GPUs * r.Allocated.Hours()
				lines[line.Backend].Effective += dollar
				b.replicas = append(b.replicas, r)
			}
		}
		for _, line := range lines {
			b.bill = append(b.bill, *line)
		}
		a, err := Allocate(t.Context(), b.open(t), Query{Grouping: rollup.Grouping{From: hour(oneOf(rt, -9.0, 3, 30.5)), To: hour(oneOf(rt, 40.0, 900))}, Zone: time.UTC})
		check(t, err)
		for _, row := range a.Rows {
			if unseen := row.Lines[Unseen]; unseen.Paid > 1e-6 || row.Total().BySettings != 0 {
				rt.Fatalf("%v GPU hours are unseen, and $%v is on no bill", unseen.Paid, row.Total().BySettings)
			}
		}
	})
}
