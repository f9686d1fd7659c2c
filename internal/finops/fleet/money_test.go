package fleet

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

// In these tests a replica is a pair of GPUs, which costs $4 an hour unless a bill says otherwise.

// spendOf returns the GPU spend of each team on each line, with the day if the query has periods.
func spendOf(t *testing.T, reader *ledger.Reader, q Query) map[string]meter.USD {
	t.Helper()
	a, err := Allocate(t.Context(), reader, q)
	check(t, err)
	spend := map[string]meter.USD{}
	for _, row := range a.Rows {
		name := row.Labels[meter.DimTeam]
		if q.Period != nil {
			name += row.Start.Format(" Mon")
		}
		for line, amount := range row.Lines {
			if amount.Spend != 0 {
				spend[name+" "+Line(line).String()] += amount.Spend
			}
		}
	}
	return spend
}

func wantSpend(t *testing.T, reader *ledger.Reader, q Query, want string) {
	t.Helper()
	if got := fmt.Sprint(spendOf(t, reader, q)); got != "map["+want+"]" {
		t.Errorf("got  %s\nwant map[%s]", got, want)
	}
}

func TestADollarSplitThreeWaysIsStillADollar(t *testing.T) {
	reader := contents{
		records:  []meter.Record{call(0, "a", "one", 100, 0), call(0, "b", "one", 100, 0), call(0, "c", "one", 100, 0)},
		replicas: []fleetdata.ReplicaHour{pair(0, "one", time.Hour)},
		bill:     []fleetdata.BillLine{firstHour(2, dollar, nil)},
	}.open(t)
	var sum meter.USD
	for name, spend := range spendOf(t, reader, Query{Zone: time.UTC}) {
		sum += spend
		if spend != 333_333_333 && spend != 333_333_334 {
			t.Errorf("%s is $%s, which is not a third of a dollar", name, spend)
		}
	}
	if sum != dollar {
		t.Errorf("the thirds add up to $%s", sum)
	}
}

func TestIdleCostGoesToTheDaysCallersOfItsModelByTheirBusyHours(t *testing.T) {
	small, ofSmall := pair(0, "three", time.Hour), call(0, "c", "three", 100, 0)
	small.Models, ofSmall.Model = []string{"small"}, "small"
	reader := contents{
		// Team b has many more tokens than a, but a third of its busy time.
		records:  []meter.Record{call(0, "a", "one", 100, 0), call(1, "b", "two", 9000, 0), ofSmall},
		replicas: []fleetdata.ReplicaHour{pair(0, "one", 45*time.Minute), small, pair(1, "two", 15*time.Minute), pair(23, "two", 0)},
	}.open(t)
	// The big model is idle for $1, $3 and $4. Team a has three quarters of that $8, and c, on another model, has none.
	wantSpend(t, reader, Query{Zone: time.UTC}, "a busy:3 a idle:6 b busy:1 b idle:2 c busy:4")

	onlyB := Query{Zone: time.UTC}
	onlyB.Only.Team = "b"
	wantSpend(t, reader, onlyB, "b busy:1 b idle:2")

	lastHour := Query{Zone: time.UTC}
	lastHour.From = hour(23)
	wantSpend(t, reader, lastHour, "a idle:3 b idle:1")
}

func TestIdleCostDoesNotCrossMidnightUTC(t *testing.T) {
	reader := contents{
		records:  []meter.Record{call(0, "a", "one", 100, 0), call(47, "b", "one", 100, 0)},
		replicas: []fleetdata.ReplicaHour{pair(0, "one", time.Hour), pair(23, "one", 0), pair(24, "one", 0), pair(25, "one", 0), pair(47, "one", time.Hour)},
	}.open(t)
	wantSpend(t, reader, Query{Zone: time.UTC}, "a busy:4 a idle:4 b busy:4 b idle:8")
}

func TestAnHourThatSpansIndiasMidnightIsDividedByTime(t *testing.T) {
	india, err := time.LoadLocation("Asia/Kolkata")
	check(t, err)
	reader := contents{
		records:  []meter.Record{call(18.1, "a", "one", 100, 0)}, // at 23:36 there
		replicas: []fleetdata.ReplicaHour{pair(18, "one", 15*time.Minute)},
	}.open(t)
	byDay := Query{Zone: india}
	byDay.Period = func(t time.Time) (start, end time.Time) { return calendar.Day(t.In(india)) }
	wantSpend(t, reader, byDay, "a Mon busy:0.5 a Mon idle:1.5 a Tue busy:0.5 a Tue idle:1.5")
}

func TestALongLineOfABillFollowsTheGPUsThatRan(t *testing.T) {
	// One replica runs for an hour on Monday, and two for an hour on Tuesday: 6 GPU hours, billed at $5 each.
	reader := contents{
		records:  []meter.Record{call(9, "a", "one", 100, 0), call(33, "b", "one", 100, 0), call(33, "b", "two", 100, 0)},
		replicas: []fleetdata.ReplicaHour{pair(9, "one", time.Hour), pair(33, "one", time.Hour), pair(33, "two", time.Hour)},
		bill:     []fleetdata.BillLine{firstHour(6, 30*dollar, func(l *fleetdata.BillLine) { l.End = hour(48) })},
	}.open(t)
	wantSpend(t, reader, Query{Zone: time.UTC}, "a busy:10 b busy:20")

	tuesday := Query{Zone: time.UTC}
	tuesday.From = hour(24)
	wantSpend(t, reader, tuesday, "b busy:20")
}

func TestALateRecordTakesItsShareAndNewTokenPricesChangeNothing(t *testing.T) {
	reader := contents{
		records:  []meter.Record{call(0.1, "a", "one", 300, 0)},
		replicas: []fleetdata.ReplicaHour{pair(0, "one", 30*time.Minute)},
	}.open(t)
	wantSpend(t, reader, Query{Zone: time.UTC}, "a busy:2 a idle:2")

	const shared = "a busy:1.5 a idle:1.5 b busy:0.5 b idle:0.5"
	ledgertest.AddLate(t, reader, "late", call(0.2, "b", "one", 100, 0))
	wantSpend(t, reader, Query{Zone: time.UTC}, shared)

	ledgertest.Reprice(t, reader, meter.Prices{"big": {Rates: meter.Rates{Input: 1000 * dollar}}})
	wantSpend(t, reader, Query{Zone: time.UTC}, shared)
}

func TestAnImportedWeekComesOutOfABillThatNamesNoTeam(t *testing.T) {
	reader := contents{bill: []fleetdata.BillLine{firstHour(168, 1680*dollar, func(l *fleetdata.BillLine) { l.End = hour(168) })}}.open(t)
	week := fleetdata.WeekFacts{Week: "2026-03-02", Team: "a", Model: "big", GPUSpend: new(10 * dollar)}
	check(t, fleetdata.ImportWeeks(t.Context(), reader.Editor("test"), []fleetdata.WeekFacts{week}, func(int) string { return "a week" }))

	card, err := ReadScorecard(t.Context(), reader, Query{Zone: time.UTC})
	check(t, err)
	spend := map[string]meter.USD{}
	for _, part := range card.Parts {
		spend[part.Labels[meter.DimTeam]] += part.Spend.Value
	}
	if spend["a"] != 10*dollar || spend[""] != 1670*dollar || card.Replaced != 10*dollar {
		t.Errorf("the spend is %v with $%s replaced, want $10 for a, $1,670 for no team and $10 replaced", spend, card.Replaced)
	}
}

func TestAPartOfAMonthHasThatPartOfItsBudget(t *testing.T) {
	q := Query{Zone: time.UTC, Plan: finance.Plan{Budget: finance.Budget{USD: 8680 * dollar, Per: "month"}}}
	q.From, q.To = time.Date(2026, 2, 22, 0, 0, 0, 0, time.UTC), time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC)
	card, err := ReadScorecard(t.Context(), ledgertest.Filled(t), q)
	check(t, err)
	// That is seven days of February at $310, and three of March at $280.
	if got := card.Budget(time.Time{}); got != 3010*dollar {
		t.Errorf("the budget is $%s, want $3,010", got)
	}
}
