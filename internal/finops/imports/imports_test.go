package imports

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestAWeekReplacesAnEarlierOneOfItsTeamThatSharesADay(t *testing.T) {
	const header = "week,team,model,gpu_spend_usd,busy_gpu_hours\n"
	reader := ledgertest.Filled(t)
	load(t, reader, Facts, Options{}, header+"2026-03-02,a,big,100,5\n2026-03-09,a,big,200,\n2026-03-02,b,big,300,0\n")
	load(t, reader, Facts, Options{}, header+"2026-03-01,a,big,150,6\n") // the same week, counted from Sunday

	weeks, err := fleetdata.Weeks.Between(t.Context(), reader.DB(), time.Time{}, time.Time{})
	ledgertest.Check(t, err)
	var got []string
	for _, w := range weeks {
		busy := "unknown"
		if w.BusyGPUHours != nil {
			busy = fmt.Sprint(*w.BusyGPUHours)
		}
		got = append(got, fmt.Sprintf("%s %s $%s %s", w.Week, w.Team, w.GPUSpend, busy))
	}
	if want := []string{"2026-03-01 a $150 6", "2026-03-02 b $300 0", "2026-03-09 a $200 unknown"}; !slices.Equal(got, want) {
		t.Errorf("the weeks are %q, want %q", got, want)
	}

	_, err = Facts(t.Context(), reader.Editor("ann"), filesOf(header+"2026-04-06,a,big,1,1\n2026-04-12,a,big,1,1\n"), Options{})
	ledgertest.WantError(t, err, "overlaps the week in row 2")
}

func TestAJournalsRecordsCountOnceAndInTheirOwnMonth(t *testing.T) {
	lastOfMarch := time.Date(2026, 3, 31, 23, 59, 59, 0, time.UTC)
	record := func(id string, at time.Time, cost meter.USD) meter.Record {
		return meter.Record{ID: id, Time: at, Result: meter.Answered, Cost: meter.Some(meter.Cost{Output: cost}), GPUCost: meter.Some(cost)}
	}
	var journal strings.Builder
	for _, r := range []meter.Record{record("0", lastOfMarch, 1e9), record("late", lastOfMarch, 2e9), record("april", lastOfMarch.Add(time.Second), 4e9)} {
		fmt.Fprintf(&journal, "%s\n", r.AppendJSON(nil))
	}
	reader := ledgertest.Filled(t, meter.Record{Time: lastOfMarch, Result: meter.Answered, Cost: meter.Some(meter.Cost{Output: 1e9})}) // which has the id 0

	for _, wantNew := range []int{2, 0} {
		summary := load(t, reader, Journal, Options{}, journal.String())
		all, inApril := ledgertest.Total(t, reader, time.Time{}).Cost, ledgertest.Total(t, reader, lastOfMarch.Add(time.Second)).Cost
		if summary.Imported != wantNew || all != 7e9 || inApril != 4e9 {
			t.Errorf("%d records were new, and the cost is $%s with $%s in April; want %d, $7 and $4", summary.Imported, all, inApril, wantNew)
		}
	}
	late, err := reader.Record(t.Context(), "late")
	ledgertest.Check(t, err)
	if late.GPUCost.Known {
		t.Errorf("the record kept the GPU cost of $%s that another ledger gave it", late.GPUCost.Value)
	}
}
