package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// accounts is a ledger and its configuration, with no gateway.
type accounts struct {
	*testing.T
	dir, config string
}

func newAccounts(t *testing.T, yaml string) accounts {
	dir := t.TempDir()
	return accounts{t, dir, writeConfig(t, "data_dir: %q\n%s", dir, yaml)}
}

func (a accounts) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a accounts) load(kind string, lines ...string) {
	a.Helper()
	path := filepath.Join(a.TempDir(), kind)
	a.must(os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	exits(a.T, 0, "import", kind, path, "--config", a.config)
}

func (a accounts) loadCalls(records ...meter.Record) {
	a.Helper()
	var lines []string
	for i, r := range records {
		r.ID = fmt.Sprint("call-", i)
		line, err := json.Marshal(&r)
		a.must(err)
		lines = append(lines, string(line))
	}
	a.load("journal", lines...)
}

func (a accounts) loadHours(hours ...fleetdata.ReplicaHour) {
	a.Helper()
	a.must(ledger.Location{DataDir: a.dir}.Create())
	reader, err := ledger.OpenReader(a.dir)
	a.must(err)
	defer reader.Close()
	a.must(fleetdata.PutReplicaHours(a.Context(), reader.Editor("test"), hours...))
}

// figures is a row of a report, with each value as it was written.
type figures map[string]json.RawMessage

type figuresReport struct {
	Data, Breaches []figures
	Total          figures
}

func (a accounts) report(args ...string) (r figuresReport) {
	a.Helper()
	a.must(json.Unmarshal([]byte(sluice(a.T, append([]string{"report", "--format", "json", "--config", a.config}, args...)...)), &r))
	return r
}

// want checks pairs of column=value.
func (a accounts) want(row figures, pairs ...string) {
	a.Helper()
	for _, pair := range pairs {
		column, want, _ := strings.Cut(pair, "=")
		if got := strings.Trim(string(row[column]), `"`); got != want {
			a.Errorf("%s is %s, want %s", column, got, want)
		}
	}
}

var secondOfMarch = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func streamedCall(at time.Time, team string, ttft time.Duration) meter.Record {
	return meter.Record{
		Time: at, Team: team, Class: "standard", Model: "big", Backend: "gpu-1", Attempts: 1, Result: meter.Answered, Status: 200,
		Tokens: meter.Tokens{Prompt: 1000, Cached: 800, Output: 100}, UsageSource: meter.Reported, CacheSource: meter.Reported,
		Stream: true, TTFT: meter.Some(ttft), TBTMean: meter.Some(20 * time.Millisecond), Total: 3 * time.Second, WithinSLO: meter.Some(true),
	}
}

func h100Hour(start time.Time) fleetdata.ReplicaHour {
	return fleetdata.ReplicaHour{
		Start: start, Backend: "gpu-1", Models: []string{"big"}, GPUType: "H100-SXM", GPUs: 1, PerGPUHour: new(meter.USD(2e9)), PeakGBs: 3350,
		Purchase: fleetdata.OnDemand, Allocated: time.Hour, InService: time.Hour,
		Worked: fleetdata.Gauge{Seen: time.Hour, Used: 30 * time.Minute}, Bandwidth: fleetdata.Gauge{Seen: time.Hour, Used: 36 * time.Minute},
	}
}

func TestWorkedTokenCosts(t *testing.T) {
	backend := gatewaytest.Scripted(t, "vllm", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices":[{"index":0,"message":{"role":"assistant","content":"Hi"},"finish_reason":"stop"}],
			"usage":{"prompt_tokens":1000,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":800}}}`)
	})
	for price, want := range map[string][]string{
		"{input: 0.27, cached_input: 0.07, output: 1.10}":  {"cost_usd=0.00022", "saved_usd=0.00016"},
		"{input: 3.00, cached_input: 0.30, output: 15.00}": {"cost_usd=0.00234", "saved_usd=0.00216"},
	} {
		g := gatewaytest.Start(t, "models: {big: {backends: [%q], price: %s}}", backend.URL, price)
		ask(t, g, "any", "big")
		g.Records(1)
		a := newAccounts(t, "")
		a.load("journal", sluice(t, "records", "--admin", g.AdminURL))
		a.want(a.report("usage").Total, want...)
		a.want(a.report("kpis").Total, strings.Replace(want[0], "cost", "cost_per_answer", 1), "gpu_cost_per_answer_usd=null")
	}
}

func TestWorkedLatencyCost(t *testing.T) {
	a := newAccounts(t, "")
	a.load("bill", "start,end,gpu_hours,usd,purchase,model", "2026-03-02,2026-03-03,48,172.80,on-demand,big", "2026-03-03,2026-03-04,72,220.80,on-demand,big")
	a.loadCalls(streamedCall(secondOfMarch, "a", 500*time.Millisecond), streamedCall(secondOfMarch.AddDate(0, 0, 1), "a", 400*time.Millisecond))
	kpis := a.report("kpis", "--by", "model,day")
	a.want(kpis.Data[0], "serving_cost_per_hour_usd=7.2", "ttft_cost_usd=0.001", "tbt_cost_usd=0.00004", "cost_per_ms_usd=0.000002",
		"cache_hit_rate=1", "token_hit_rate=0.8", "gpu_cost_per_answer_usd=172.8", "ttft_ms_gained=null",
		"cost_per_answer_usd=null", "productive_runtime=null", "missing=price bandwidth_samples busy_gpu_hours")
	a.want(kpis.Data[1], "ttft_ms_gained=100", "ttft_cost_per_ms_gained_usd=0.02", "tbt_cost_per_ms_gained_usd=null")
	a.want(kpis.Total, "hours_in_service=48", "serving_cost_per_hour_usd=8.2")
}

func TestWorkedBandwidthCost(t *testing.T) {
	a := newAccounts(t, "fleet: {models: {big: {usd_per_hour: {network: 0.3, storage: 0.2}}}}")
	cancelled := streamedCall(secondOfMarch.Add(time.Minute), "b", time.Second)
	cancelled.Result = meter.Cancelled
	a.loadCalls(streamedCall(secondOfMarch, "a", time.Second), cancelled)
	a.loadHours(h100Hour(secondOfMarch))
	a.want(a.report("kpis").Data[0], "model=big", "bandwidth_cost_usd=0.000995025", "bandwidth_use=0.6", "serving_cost_per_hour_usd=2.5",
		"productive_runtime=0.25", "waste=0.75", "gpu_activity=0.5", "busy_source=estimated", "success_rate=0.5", "throughput_to_best=1", "kv_use=null")

	a.want(a.report("scorecard").Total, "qualified_tasks=1", "cost_per_task_usd=2", "busy_fraction=0.5", "busy_source=estimated", "commit_coverage=0")

	lines := a.report("allocation")
	a.want(lines.Data[0], "team=a", "cost_line=busy", "gpu_spend_usd=0.5", "estimated_busy_gpu_hours=0.25")
	a.want(lines.Total, "gpu_spend_usd=2", "overhead_usd=0.5")
	wantText(t, sluice(t, "records", "--config", a.config), `"gpu_cost_usd":0.5`)
	wantText(t, sluice(t, "records", "--config", a.config, "--team", "b"), `"gpu_cost_usd":0.5`)

	a.load("bill", "start,end,gpu_hours,usd,purchase", "2026-03-02T00:00:00Z,2026-03-02T01:00:00Z,1,3,committed")
	wantText(t, sluice(t, "records", "--config", a.config), `"gpu_cost_usd":0.75`)
	wantText(t, sluice(t, "export", "records", "--config", a.config), "gpu_cost_usd", ",0.75")
}

func TestWorkedBusyFraction(t *testing.T) {
	a := newAccounts(t, "timezone: Asia/Kolkata\nfleet: {scorecard: {busy_fraction: {threshold: 85%, action: Merge pools, owner: Platform lead}}}")
	a.load("facts", "week,team,model,busy_gpu_hours,paid_gpu_hours", "2026-03-02,search,big,900,1000", "2026-03-30,support,small,30,100")
	a.load("releases", "team,model,ready_at,live_at", "search,big,2026-03-01,2026-03-03", "support,small,2026-03-01,2026-03-13")
	for by, rows := range map[string]int{"team": 2, "model": 2, "week": 3, "month": 1, "quarter": 1, "class": 1} {
		card := a.report("scorecard", "--by", by, "--from", "2026-03-02", "--to", "2026-04-01")
		a.want(card.Total, "busy_fraction=0.845455", "busy_source=imported", "lead_time_p50_days=7", "lead_time_p90_days=11",
			"gpu_spend_usd=null", "cost_per_task_usd=null", "missing=committed_gpu_hours gpu_spend_usd qualified_tasks req_minutes budget")
		a.want(card.Breaches[0], "scope=total", "number=busy_fraction", "threshold=0.85", "action=Merge pools", "owner=Platform lead", "teams=support")
		if len(card.Data) != rows {
			t.Errorf("by %s there are %d rows, want %d", by, len(card.Data), rows)
		}
	}
}

func TestWorkedFleet(t *testing.T) {
	a := newAccounts(t, `fleet:
  budget: {usd: 2500000}
  committed_rate: 2.00
  on_demand_rate: 3.30
  scorecard: {commit_coverage: {threshold: 0.75, action: "Commit <b>more</b>", owner: FinOps lead}}`)
	a.load("bill", "start,end,gpu_hours,usd,purchase", "2026-03-01,2026-04-01,800000,1600000,committed", "2026-03-01,2026-04-01,400000,1320000,on-demand")
	a.load("facts", "week,team,model,busy_gpu_hours,qualified_tasks", "2026-03-02,<script>,big,400000,46000000", "2026-03-09,search,big,440000,100000000")
	a.want(a.report("scorecard").Total, "gpu_spend_usd=2920000", "paid_gpu_hours=1200000", "busy_fraction=0.7", "cost_per_task_usd=0.02",
		"commit_coverage=0.666667", "spend_to_budget=1.168", "breaches=commit_coverage")
	a.want(a.report("allocation", "--by", "day").Total, "gpu_spend_usd=2920000")
	a.want(a.report("commitment").Total, "premium_usd=520000")

	path := filepath.Join(t.TempDir(), "packet.html")
	sluice(t, "report", "packet", "--config", a.config, "--output", path)
	page, err := os.ReadFile(path)
	a.must(err)
	wantText(t, string(page), "$2,920,000.00", ">70.0%<", ">$0.02<", "$520,000.00", "In breach", "Definition of qualified", "Commit &lt;b&gt;more", "FinOps lead", "&lt;script&gt;", "<svg")
	for _, outside := range []string{"<script", "http:", "https:", "ZgotmplZ"} {
		if strings.Contains(string(page), outside) {
			t.Errorf("the packet has %q", outside)
		}
	}
}

func TestImportedWeeksDoNotCountTwice(t *testing.T) {
	a := newAccounts(t, "fleet: {budget: {usd: 20, per: week}}")
	next := secondOfMarch.AddDate(0, 0, 7)
	a.loadCalls(streamedCall(secondOfMarch, "a", time.Second), streamedCall(secondOfMarch, "b", time.Second), streamedCall(next, "a", time.Second))
	a.loadHours(h100Hour(secondOfMarch), h100Hour(next))
	a.load("facts", "week,team,model,gpu_spend_usd", "2026-03-02,a,big,10")
	card := a.report("scorecard", "--by", "week,team")
	a.want(card.Data[0], "team=a", "gpu_spend_usd=10", "paid_gpu_hours=0.5")
	a.want(card.Data[1], "team=b", "gpu_spend_usd=1")
	a.want(card.Total, "gpu_spend_usd=13", "paid_gpu_hours=2", "req_minutes=0.15")
	a.want(a.report("scorecard", "--by", "week", "--to", "2026-03-04").Data[0], "gpu_spend_usd=11", "budget_usd=20")
}

func TestOneTeamsImportedWeekLeavesTheRestOfTheBill(t *testing.T) {
	a := newAccounts(t, "")
	a.load("bill", "start,end,gpu_hours,usd,purchase", "2026-03-01,2026-04-01,744,7440,committed")
	a.load("facts", "week,team,model,gpu_spend_usd,paid_gpu_hours", "2026-03-02,a,big,10,42", "2026-03-09,a,big,700,", "2026-03-09,b,big,1000,")
	a.want(a.report("scorecard", "--to", "2026-03-09").Total, "gpu_spend_usd=1920", "paid_gpu_hours=192")
	a.want(a.report("scorecard", "--team", "a").Total, "gpu_spend_usd=710")
	// The second week's facts are $20 more than its part of the bill.
	a.want(a.report("scorecard").Total, "gpu_spend_usd=7460", "paid_gpu_hours=744")
	// A part of a week loses the same share as in a report on all of it.
	a.want(a.report("scorecard", "--from", "2026-03-08", "--to", "2026-03-09").Total, "paid_gpu_hours=18")
}

func TestTheScorecardSaysWhatImportedWeeksReplace(t *testing.T) {
	a := newAccounts(t, "")
	a.load("bill", "start,end,gpu_hours,usd,purchase,model,team", "2026-03-01,2026-04-01,744,7440,committed,big,a")
	a.load("facts", "week,team,model,gpu_spend_usd", "2026-03-02,a,big,10")
	wantText(t, sluice(t, "report", "scorecard", "--format=json", "--config", a.config), `"replaced_spend":[{"measured_usd":1680,"imported_usd":10}]`)
	wantText(t, sluice(t, "report", "packet", "--config", a.config), "$10.00 stand in place of $1,680.00")
}

func TestBusyTimeIsCalledMeasuredOnlyIfAllOfItIs(t *testing.T) {
	a := newAccounts(t, "")
	measured, unsized := h100Hour(secondOfMarch), h100Hour(secondOfMarch)
	measured.Busy, measured.Worked = measured.Worked, fleetdata.Gauge{}
	unsized.Backend, unsized.Models, unsized.GPUs, unsized.PerGPUHour = "gpu-2", []string{"small"}, 0, nil
	a.load("facts", "week,team,model,busy_gpu_hours", "2026-03-09,a,big,900")
	a.loadHours(measured, unsized)
	kpis := a.report("kpis")
	a.want(kpis.Data[0], "model=big", "busy_source=measured")
	a.want(kpis.Data[1], "model=small", "gpu_activity=0.5", "busy_source=estimated")
	a.want(kpis.Total, "busy_source=partly estimated")
	a.want(a.report("scorecard").Total, "busy_gpu_hours=900.5", "busy_source=partly imported")
}

func TestTheLedgerKnowsTheGatewaysPlan(t *testing.T) {
	g := startGateway(t, "fleet: {budget: {usd: 3100}}")
	page := g.Do(http.MethodGet, g.AdminURL+"/api/v1/reports/packet", "")
	wantText(t, page.Header.Get("Content-Type")+page.Body, "text/html", "GPU fleet review", "fleet.committed_rate")
	g.Shutdown(t.Context())
	wantText(t, sluice(t, "report", "scorecard", "--format=json", "--from=2026-03-01", "--to=2026-03-11", "--data-dir", g.DataDir), `"budget_usd":1000,`)
}

func TestTheLedgerKnowsTheGatewaysZone(t *testing.T) {
	g := startGateway(t, "timezone: Asia/Kolkata")
	g.Shutdown(t.Context())
	importText(t, g.DataDir, "bill", plainHeader+"2026-03-01,2026-04-01,10,744,spot\n")
	if start := storedIn(t, g.DataDir, fleetdata.BillLines.Between)[0].Start; !start.Equal(time.Date(2026, 2, 28, 18, 30, 0, 0, time.UTC)) {
		t.Errorf("March begins at %v", start)
	}
	march := []string{"report", "allocation", "--format=json", "--from=2026-03-01", "--to=2026-04-01", "--data-dir", g.DataDir}
	wantText(t, sluice(t, march...), `"gpu_spend_usd":744,`)
	wantText(t, sluice(t, append(march, "--timezone=UTC")...), `"gpu_spend_usd":738.5,`)
}

func TestANarrowedReportKeepsItsShareOfTheGPUs(t *testing.T) {
	a := newAccounts(t, "fleet: {budget: {usd: 20, per: week}}")
	next := secondOfMarch.AddDate(0, 0, 7)
	a.loadCalls(streamedCall(secondOfMarch, "a", time.Second), streamedCall(secondOfMarch, "b", time.Second), streamedCall(next, "a", time.Second))
	a.loadHours(h100Hour(secondOfMarch), h100Hour(next))
	a.load("facts", "week,team,model,gpu_spend_usd", "2026-03-02,b,big,10", "2026-03-02,b,small,7")
	a.want(a.report("allocation", "--team", "a").Total, "gpu_spend_usd=3")
	a.want(a.report("scorecard", "--team", "a").Total, "gpu_spend_usd=3", "paid_gpu_hours=1.5")
	a.want(a.report("scorecard", "--team", "b").Total, "gpu_spend_usd=17")
	a.want(a.report("scorecard", "--model", "big").Total, "gpu_spend_usd=13")
	a.want(a.report("kpis", "--model", "big", "--by", "team").Total, "hours_in_service=2")
	wantText(t, sluice(t, "report", "scorecard", "--format=json", "--team=a", "--config", a.config), `"replaced_spend":[]`)
}
