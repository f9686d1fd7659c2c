package report

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

const dollar = meter.USD(1e9)

func load(t *testing.T, reader *ledger.Reader, importer imports.Importer, text string) {
	t.Helper()
	files := func(yield func(imports.File, error) bool) {
		yield(imports.File{Name: "file.csv", Reader: strings.NewReader(text)}, nil)
	}
	_, err := importer(t.Context(), reader.Editor("ann"), files, imports.Options{})
	check(t, err)
}

func run(t *testing.T, reader *ledger.Reader, name string, req Request) *Report {
	t.Helper()
	report, err := Run(t.Context(), reader, name, req)
	check(t, err)
	return report
}

// wantJSON checks a report's JSON. Pairs are a path and the exact text that is wanted there.
func wantJSON(t *testing.T, report *Report, pairs ...string) {
	t.Helper()
	text := asJSON(t, report)
	for pair := range slices.Chunk(pairs, 2) {
		if got := gjson.Get(text, pair[0]).Raw; got != pair[1] {
			t.Errorf("%s is %s, want %s", pair[0], got, pair[1])
		}
	}
}

func costing(t *testing.T, when string, result meter.Result, cost meter.USD) meter.Record {
	return meter.Record{Time: at(t, when), Team: "a", Model: "big", Result: result, Tokens: meter.Tokens{Output: 1e6}, Cost: meter.Some(meter.Cost{Output: cost})}
}

const marchBill = `start,end,gpu_hours,usd,purchase,team
2026-03-01,2026-04-01,800000,1600000,committed,a
2026-03-01,2026-04-01,400000,1320000,on-demand,b
2026-03-01,2026-04-01,,-20000,credit,
2026-03-01,2026-04-01,,5000,tax,
`

func TestAllocationAddsUpToTheBillWithCreditsAndTaxApart(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Bill, marchBill)
	wantJSON(t, run(t, reader, "allocation", Request{}),
		"data.#.gpu_spend_usd", "[1600000,1320000]", "total.gpu_spend_usd", "2920000", "total.paid_gpu_hours", "1200000",
		"credits_and_tax.#.effective_usd", "[-20000,5000]")

	// Neither amount divides evenly by the 31 days or the 744 hours of March.
	for _, by := range []string{"day", "week", "hour"} {
		var sum meter.USD
		for _, spend := range gjson.Get(asJSON(t, run(t, reader, "allocation", Request{By: []string{by}})), "data.#.gpu_spend_usd").Array() {
			amount, err := meter.ParseUSD(spend.Raw)
			check(t, err)
			sum += amount
		}
		if sum != 2_920_000*dollar {
			t.Errorf("the rows by %s add up to $%s, want $2,920,000", by, sum)
		}
	}
}

func TestTheScorecardOfAMonth(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Bill, marchBill)
	load(t, reader, imports.Facts, "week,team,model,busy_gpu_hours,qualified_tasks\n2026-03-02,a,big,840000,146000000\n")
	plan := &finance.Plan{
		Budget: finance.Budget{USD: 4_000_000 * dollar, Per: "month"},
		Limits: map[finance.Number]finance.Limit{finance.CommitCoverage: {Threshold: 0.75}, finance.BusyFraction: {Threshold: 0.7}},
	}
	req := Request{From: at(t, "2026-03-01T00:00:00Z"), To: at(t, "2026-04-01T00:00:00Z"), Plan: plan}
	wantJSON(t, run(t, reader, "scorecard", req),
		"total.gpu_spend_usd", "2920000", "total.busy_fraction", "0.7", "total.cost_per_task_usd", "0.02",
		"total.commit_coverage", "0.666667", "total.spend_to_budget", "0.73",
		"total.breaches", `"commit_coverage"`, // a number exactly at its threshold is not in breach
		"breaches.0.teams", `"b"`)

	req.Commitment = Commitment{CommittedRate: 2 * dollar, OnDemandRate: 33 * dollar / 10}
	wantJSON(t, run(t, reader, CommitmentReport, req), "total.premium_usd", "520000")
}

func TestATotalIsARatioOfSumsAndNotAMeanOfRatios(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Facts, "week,team,model,busy_gpu_hours,paid_gpu_hours\n2026-03-02,a,big,900,1000\n2026-03-02,b,big,30,100\n")
	wantJSON(t, run(t, reader, "scorecard", Request{}),
		"data.#.busy_fraction", "[0.9,0.3]", "total.busy_fraction", "0.845455",
		"total.gpu_spend_usd", "null", "total.cost_per_task_usd", "null")
}

func TestABillIsSplitBetweenTheMonthsOfTheZone(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Bill, "start,end,gpu_hours,usd,purchase\n2026-03-01,2026-04-01,744,744,committed\n") // $1 an hour, in UTC
	for name, want := range map[string]string{
		"UTC":              `[["2026-03",744]]`,
		"Asia/Tokyo":       `[["2026-03",735],["2026-04",9]]`,
		"Asia/Kolkata":     `[["2026-03",738.5],["2026-04",5.5]]`,
		"America/New_York": `[["2026-02",5],["2026-03",739]]`,
	} {
		wantJSON(t, run(t, reader, "allocation", Request{By: []string{"month"}, Zone: zone(t, name)}), "data.#.[month,gpu_spend_usd]", want)
	}
}

func TestCostPerAnswerIncludesWasteAndRoundsToTheNearest(t *testing.T) {
	const when = "2026-03-02T09:00:00Z"
	answer := costing(t, when, meter.Answered, dollar/2)
	reader := ledgertest.Filled(t, answer, answer, answer, costing(t, when, meter.Cancelled, dollar/4), costing(t, when, meter.Failed, dollar/4))
	wantJSON(t, run(t, reader, "usage", Request{}), "total.cost_usd", "2", "total.wasted_usd", "0.5", "total.cost_per_answer_usd", "0.666666667")
}

func TestLateAndRestatedRecordsChangeTheMonthInWhichTheyArrived(t *testing.T) {
	reader := ledgertest.Filled(t, costing(t, "2026-03-31T23:59:59Z", meter.Answered, dollar), costing(t, "2026-04-01T00:00:00Z", meter.Answered, dollar))
	wantMonths := func(want string) {
		t.Helper()
		wantJSON(t, run(t, reader, "usage", Request{By: []string{"month"}}), "data.#.[month,cost_usd]", want)
	}
	wantMonths(`[["2026-03",1],["2026-04",1]]`)

	ledgertest.AddLate(t, reader, "late", costing(t, "2026-03-15T12:00:00Z", meter.Answered, dollar))
	wantMonths(`[["2026-03",2],["2026-04",1]]`)

	ledgertest.Reprice(t, reader, meter.Prices{"big": {Rates: meter.Rates{Output: 3 * dollar}}}) // each call has a million tokens
	wantMonths(`[["2026-03",6],["2026-04",3]]`)
}

func TestKPIsKeepGPUCostApartFromTokenCost(t *testing.T) {
	call := costing(t, "2026-03-02T09:00:00Z", meter.Answered, 5*dollar)
	call.Backend, call.TTFT = "one", meter.Some(500*time.Millisecond)
	reader := ledgertest.Filled(t, call, call)
	check(t, fleetdata.PutReplicaHours(t.Context(), reader.Editor("ann"), fleetdata.ReplicaHour{
		Start: call.Time, Backend: "one", Models: []string{"big"}, GPUType: "H100-SXM", GPUs: 1, PerGPUHour: new(2 * dollar), PeakGBs: 3350,
		Allocated: time.Hour, InService: time.Hour,
		Busy: fleetdata.Gauge{Seen: time.Hour, Used: 30 * time.Minute}, Bandwidth: fleetdata.Gauge{Seen: time.Hour, Used: 36 * time.Minute},
	}))
	// The GPU's $2 and $5.20 of overhead make $7.20 an hour, which is $0.001 in half a second.
	plan := &finance.Plan{Overhead: finance.Overhead{Network: 52 * dollar / 10}}
	wantJSON(t, run(t, reader, "kpis", Request{Plan: plan}),
		"total.serving_cost_per_hour_usd", "7.2", "total.ttft_cost_usd", "0.001",
		"total.bandwidth_cost_usd", "0.000995025", // $2 ÷ (3,350 GB/s × 60%)
		"total.gpu_spend_usd", "2", "total.gpu_cost_per_answer_usd", "3.6", "total.cost_per_answer_usd", "5")
}

func TestACommitmentIsTheQuantileAtWhichAGPUPaysOff(t *testing.T) {
	var demand Demand
	for gpus := range 101 {
		demand.Hourly = append(demand.Hourly, float64(101-gpus))
	}
	terms := Commitment{CommittedRate: 12 * dollar / 10, OnDemandRate: 2 * dollar, Present: meter.Some(0.0)}
	advice, err := terms.AdviseAll([]Demand{demand})
	check(t, err)
	// 41 GPUs for 101 hours at $1.20 are $4,969.20, and the 1 + 2 + … + 60 hours above them are $3,660.
	// With no commitment, all 5,151 hours cost $2.
	wantJSON(t, terms.Report(advice),
		"total.commit_gpus", "41", "total.commit_cost_usd", "8629.2", "total.present_cost_usd", "10302", "total.saving_usd", "1672.8")
}

func TestANameInABillCannotBecomeAFormula(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Bill, "start,end,gpu_hours,usd,purchase,team\n2026-03-01,2026-03-02,-1,-5,spot,=HYPERLINK(A1)\n")
	var out strings.Builder
	check(t, run(t, reader, "allocation", Request{}).Write(&out, "csv"))
	lines, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	check(t, err)
	// The refund must stay a number, and there must be no total for a spreadsheet to add to the rows.
	if len(lines) != 2 || lines[1][0] != "'=HYPERLINK(A1)" || lines[1][slices.Index(lines[0], "gpu_spend_usd")] != "-5" {
		t.Errorf("the CSV is\n%s", &out)
	}
}

func TestTheLastFewDaysDoNotHaveTheBudgetOfDaysToCome(t *testing.T) {
	reader := ledgertest.Filled(t)
	load(t, reader, imports.Bill, "start,end,gpu_hours,usd,purchase\n2026-03-09,2026-03-15,144,833,committed\n")
	plan := &finance.Plan{Budget: finance.Budget{USD: 3100e9, Per: "month"}}
	for from, want := range map[string]string{"2026-03-09T00:00:00Z": `"spend_to_budget":1.19,`, "2026-03-01T00:00:00Z": `"budget_usd":3100,`} {
		report, err := Run(t.Context(), reader, "scorecard", Request{From: at(t, from), Now: at(t, "2026-03-15T12:00:00Z"), Plan: plan})
		check(t, err)
		var out strings.Builder
		if check(t, report.Write(&out, "json")); !strings.Contains(out.String(), want) {
			t.Errorf("from %s, the scorecard lacks %s: %s", from, want, &out)
		}
	}
}
