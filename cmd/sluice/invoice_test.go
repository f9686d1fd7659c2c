package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

func marchHour(n float64) time.Time { return secondOfMarch.Add(time.Duration(n * float64(time.Hour))) }

func TestProvidersChargesCountInTheCostOfTheirTasks(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "models: {gpt: {backends: [{url: %q, name: provider, engine: openai}]}}", gatewaytest.Serve(t, http.NotFoundHandler()).URL)
	g.Shutdown(t.Context())
	a := accounts{t, g.DataDir, writeConfig(t, "data_dir: %q", g.DataDir)}
	var calls []meter.Record
	for range 100 {
		calls = append(calls, streamedCall(secondOfMarch, "a", time.Second))
	}
	a.loadCalls(calls...)
	a.loadHours(h100Hour(secondOfMarch))
	a.load("bill", plainHeader+"2026-03-02T00:00:00Z,2026-03-02T01:00:00Z,1,6.60,on-demand")
	a.want(a.report("scorecard").Total, "cost_per_task_usd=0.066")

	bought := streamedCall(secondOfMarch, "a", time.Second)
	bought.Model, bought.Backend, bought.Cost = "gpt", "provider", meter.Some(meter.Cost{Output: 150_000_000})
	for range 300 {
		calls = append(calls, bought)
	}
	a.loadCalls(calls...)
	a.want(a.report("scorecard").Total, "cost_per_task_usd=0.129", "qualified_tasks=400", "gpu_spend_usd=6.6", "provider_spend_usd=45")
	a.want(a.report("scorecard", "--model=gpt").Total, "cost_per_task_usd=0.15")
	a.want(a.report("kpis").Total, "gpu_cost_per_answer_usd=0.066")

	// Tasks whose cost nobody knows make none of the others look cheaper.
	unpriced, elsewhere := bought, bought
	unpriced.Cost, elsewhere.Backend = meter.Opt[meter.Cost]{}, "unwatched"
	unpriced.Team = "b"
	a.loadCalls(append(calls, unpriced, elsewhere)...)
	a.want(a.report("scorecard").Total, "cost_per_task_usd=0.129", "qualified_tasks=402", "uncosted_tasks=2")
}

func TestTheConfigurationNamesProvidersWithoutAGateway(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "models: {gpt: {backends: [{url: 'https://api.example.com/v1', name: provider, api_key: '${UNSET}'}]}}")
	bought := streamedCall(secondOfMarch, "a", time.Second)
	bought.Model, bought.Backend, bought.Cost = "gpt", "provider", meter.Some(meter.Cost{Output: 3e9})
	a.loadCalls(bought, streamedCall(secondOfMarch, "a", time.Second))
	a.load("bill", plainHeader+"2026-03-02,2026-03-03,24,1,on-demand")
	a.want(a.report("scorecard").Total, "cost_per_task_usd=2", "provider_spend_usd=3")
}

func TestABillForOtherTimesGivesNoCostPerTask(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "")
	a.loadCalls(streamedCall(secondOfMarch, "a", time.Second))
	a.load("bill", plainHeader+"2026-02-01,2026-03-01,24,48,on-demand")
	total := a.report("scorecard").Total
	a.want(total, "cost_per_task_usd=null", "uncosted_tasks=1")
	wantText(t, string(total["missing"]), "task_costs")
}

// scalingFleet has one replica for two days, and two more from 8:00 to 20:00: 96 GPU hours.
func scalingFleet() (hours []fleetdata.ReplicaHour) {
	for h := range 48 {
		for n := range 3 {
			if n == 0 || h%24 >= 8 && h%24 < 20 {
				hour := h100Hour(marchHour(float64(h)))
				hour.Backend = fmt.Sprint("gpu-", n+1)
				hours = append(hours, hour)
			}
		}
	}
	return hours
}

func TestALongLineOfABillIsSpreadByWhatWasWatched(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "")
	a.loadHours(scalingFleet()...)
	night := []string{"scorecard", "--from=2026-03-02", "--to=2026-03-02T08:00:00Z"}

	a.load("bill", plainHeader+"2026-03-01,2026-04-01,48,96,committed", "2026-03-01,2026-04-01,48,192,on-demand")
	a.want(a.report("scorecard").Total, "unseen_gpu_hours=0", "gpu_spend_usd=288", "busy_fraction=0.5")
	a.want(a.report(night...).Total, "unseen_gpu_hours=0", "gpu_spend_usd=24")

	// Three GPUs for the whole month are three in each hour, whatever was watched.
	a.load("bill", plainHeader+"2026-03-01,2026-04-01,2232,2232,committed")
	a.want(a.report(night...).Total, "paid_gpu_hours=24", "unseen_gpu_hours=16")

	// Equal rows for each day keep to their days.
	a.load("bill", plainHeader+"2026-03-01,2026-03-02,24,10,spot", "2026-03-02,2026-03-03,24,10,spot")
	a.want(a.report("scorecard", "--from=2026-03-02", "--to=2026-03-03").Total, "gpu_spend_usd=10")
}

func TestBilledIsOnlyWhatABillSays(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "")
	a.loadHours(scalingFleet()...)
	a.load("bill", plainHeader+"2026-03-02,2026-03-03,48,144,on-demand")
	for _, report := range []string{"allocation", "scorecard", "kpis"} {
		a.want(a.report(report).Total, "billed_usd=144", "gpu_spend_usd=240", "estimated_gpu_spend_usd=96")
		a.want(a.report(report, "--from=2026-03-03").Total, "billed_usd=null", "gpu_spend_usd=96")
	}
}

func TestAGatewayWithNoBillHasNothingBilled(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	g := gatewaytest.Start(t, "models: {big: {backends: [{url: %q, gpu: {type: L4, usd_per_hour: 3600}}]}}", backend.URL)
	g.Shutdown(t.Context())
	total := totalRow(t, "allocation", "--data-dir", g.DataDir)
	wantTotal(t, total, "billed_usd=null", "estimated_gpu_spend_usd="+string(total["gpu_spend_usd"]))
}

func TestTheSameInstantsCostTheSameInAnyZone(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "")
	a.loadCalls(streamedCall(marchHour(10.1), "a", time.Second), streamedCall(marchHour(20.1), "b", time.Second), streamedCall(marchHour(20.6), "a", time.Second))
	var hours []fleetdata.ReplicaHour
	for h := range 24 {
		hour := h100Hour(marchHour(float64(h)))
		if h != 10 && h != 20 {
			hour.Worked.Used = 0
		}
		hours = append(hours, hour)
	}
	a.loadHours(hours...)
	for _, zone := range []string{"UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/Los_Angeles"} {
		card := a.report("scorecard", "--from=2026-03-02T00:00:00Z", "--to=2026-03-03T00:00:00Z", "--timezone", zone)
		a.want(card.Data[0], "team=a", "gpu_spend_usd=36")
		a.want(card.Data[1], "team=b", "gpu_spend_usd=12")
	}
}

func TestCommitmentAdviceKeepsAWholeReplicaOfEachModel(t *testing.T) {
	t.Parallel()
	const rates = "fleet: {committed_rate: 2.00, on_demand_rate: 3.30"
	a := newAccounts(t, rates+"}")
	var hours []fleetdata.ReplicaHour
	for h := range 100 {
		big := h100Hour(marchHour(float64(h)))
		big.Purchase, big.Worked.Used = fleetdata.Committed, time.Duration(h%5)*10*time.Minute
		small := big
		small.Backend, small.Models, small.GPUs = "gpu-2", []string{"small"}, 0.5
		hours = append(hours, big, small)
	}
	a.loadHours(hours...)
	a.want(a.report("commitment").Total, "commit_gpus=1.5", "present_gpus=1.5", "saving_usd=0", "saving_as_run_usd=0")

	a.config = writeConfig(t, "data_dir: %q\n%s, models: {big: {min_replicas: 2}}}", a.dir, rates)
	a.want(a.report("commitment").Total, "commit_gpus=2.5")
}

func TestCommitmentAdviceIsCheckedAgainstWhatRan(t *testing.T) {
	t.Parallel()
	a := newAccounts(t, "fleet: {committed_rate: 2.00, on_demand_rate: 3.00}")
	var hours []fleetdata.ReplicaHour
	for h := range 10 {
		for n := range 4 {
			idle := h100Hour(marchHour(float64(h)))
			idle.Backend, idle.Purchase, idle.Worked.Used = fmt.Sprint("gpu-", n), fleetdata.Committed, time.Minute
			hours = append(hours, idle)
		}
		if h%5 == 0 {
			rare := h100Hour(marchHour(float64(h)))
			rare.Backend, rare.Models, rare.GPUType = "rare", []string{"small"}, "L4"
			hours = append(hours, rare)
		}
	}
	a.loadHours(hours...)
	advice := a.report("commitment")
	// Three of the four would go on running, at $1 more for each of 10 hours.
	a.want(advice.Data[0], "commit_gpus=1", "saving_usd=60", "saving_as_run_usd=-30")
	wantText(t, string(advice.Data[0]["warning"]), "$30 more")
	a.want(advice.Data[1], "gpu_type=L4", "hours=10", "commit_gpus=0")

	a.load("bill", "start,end,gpu_hours,usd,purchase,gpu_type", "2026-03-02T00:00:00Z,2026-03-02T10:00:00Z,50,100,committed,NVIDIA H100")
	a.want(a.report("commitment").Data[0], "gpu_type=H100-SXM", "present_gpus=5")
}

func TestImportsAndRestatementsReachWebhooks(t *testing.T) {
	t.Parallel()
	receiver := gatewaytest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	g := startGateway(t, "webhooks: [{url: '"+receiver.URL+"', events: [import, restate, drain, key, level, reload]}]")
	sent := func(text string) (times int) {
		for _, request := range receiver.Requests() {
			if strings.Contains(request.Body, text) {
				times++
			}
		}
		return times
	}
	importBill := func(name string, flags ...string) {
		exits(t, 0, append([]string{"import", "bill", fileOf(t, name, plainHeader+"2026-03-01,2026-04-01,10,1,spot\n")}, flags...)...)
	}
	admin := "--admin=" + g.AdminURL
	importBill("uploaded.csv", admin)
	importBill("beside.csv", "--data-dir", g.DataDir)
	sluice(t, "restate", "--data-dir", g.DataDir)
	gatewaytest.Eventually(t, "the restatement is sent", func() bool { return sent(`"kind":"restate"`) > 0 })

	exits(t, 0, "keys", "create", "--team=red", admin)
	exits(t, 0, "degrade", "big", "shed", "--reason=a test", admin)
	exits(t, 0, "drain", "gpu-1", "--reason=a test", admin)
	succeed(t, g.Reload())
	importBill("last.csv", admin)
	g.Shutdown(t.Context())
	importBill("meanwhile.csv", "--data-dir", g.DataDir)
	g.Restart().Shutdown(t.Context())
	for _, text := range []string{"uploaded.csv", "beside.csv", "last.csv", "meanwhile.csv", `"kind":"key"`, `"kind":"level"`, `"kind":"drain"`, `"kind":"reload"`} {
		if times := sent(text); times != 1 {
			t.Errorf("%s was sent %d times, want once", text, times)
		}
	}
}

func TestOnlyOneOfSeveralGatewaysSendsAnImport(t *testing.T) {
	t.Parallel()
	receiver := gatewaytest.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	url := pgtest.Database(t)
	settings := fmt.Sprintf("ledger: %q\nwebhooks: [{url: %q, events: [import]}]", url, receiver.URL)
	gateways := []*gatewaytest.Gateway{startGateway(t, settings), startGateway(t, settings)}
	exits(t, 0, "import", "bill", fileOf(t, "bill.csv", plainHeader+"2026-03-01,2026-04-01,10,1,spot\n"), "--ledger", url)
	for _, g := range gateways {
		g.Shutdown(t.Context())
	}
	if sent := receiver.Requests(); len(sent) != 1 || !strings.Contains(sent[0].Body, "Imported bill.csv") {
		t.Errorf("the webhook got %+v", sent)
	}
}
