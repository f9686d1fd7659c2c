package demo

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

var someNow = time.Date(2026, time.March, 18, 10, 25, 0, 0, time.UTC)

// newStage has engines that are never called.
func newStage(t *testing.T) (*environment, *config.Config) {
	t.Helper()
	s := &environment{
		Big: []string{"http://127.0.0.1:1", "http://127.0.0.1:2", "http://127.0.0.1:3"}, Small: []string{"http://127.0.0.1:4"},
		Teams: newTeams(), overrides: config.Overrides{DataDir: t.TempDir()},
	}
	return s, must(s.Load())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type reportRow struct {
	Team, Class, Cause, Suggestion, Scope, Number, Owner string

	Requests    int
	Latency     float64
	Missing     string
	HitRate     float64 `json:"token_hit_rate"`
	Cost        float64 `json:"cost_usd"`
	Lost        float64 `json:"lost_usd"`
	PerAnswer   float64 `json:"cost_per_answer_usd"`
	GPUAnswer   float64 `json:"gpu_cost_per_answer_usd"`
	Busy        float64 `json:"busy_fraction"`
	Unseen      float64 `json:"unseen_gpu_hours"`
	ToBudget    float64 `json:"spend_to_budget"`
	CommitGPUs  float64 `json:"commit_gpus"`
	OnDemandGPU float64 `json:"on_demand_gpu_hours"`
}

type reportJSON struct {
	Data, Holdout, Breaches []reportRow
	Total                   reportRow
}

func TestAQuarterFillsEveryReport(t *testing.T) {
	t.Parallel()
	s, cfg := newStage(t)
	if err := s.prepareLedger(t.Context(), 91*day, someNow, io.Discard); err != nil {
		t.Fatal(err)
	}
	reader := must(ledger.OpenReader(cfg.DataDir))
	defer reader.Close()
	run := func(name string, from, to time.Time, by ...string) (result reportJSON) {
		t.Helper()
		var text bytes.Buffer
		table := must(report.Run(t.Context(), reader, name, report.Request{By: by, From: from, To: to, Now: someNow, Plan: cfg.Fleet}))
		if err := table.Write(&text, "json"); err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(text.Bytes(), &result); err != nil || len(result.Data) == 0 {
			t.Fatalf("%s is %s (%v)", name, &text, err)
		}
		return result
	}
	ago := func(days int) time.Time { return someNow.AddDate(0, 0, -days).Truncate(day) }
	of := func(team string, rows []reportRow) reportRow {
		return rows[slices.IndexFunc(rows, func(r reportRow) bool { return r.Team == team })]
	}

	early, late := run("usage", ago(84), ago(70), "team"), run("usage", ago(14), ago(0), "team")
	if len(late.Data) != len(s.Teams) || late.Total.Requests < early.Total.Requests*6/5 {
		t.Errorf("traffic did not grow from %+v to %+v", early, late)
	}
	if before, after := of("agents", early.Data), of("agents", late.Data); before.HitRate > 0.05 || after.HitRate < 0.7 || after.PerAnswer > 0.7*before.PerAnswer {
		t.Errorf("the rule took agents from %+v to %+v", before, after)
	}

	misses := run("misses", ago(30), someNow)
	if top := misses.Data[0]; top.Cause != "volatile_line" || top.Lost < 10 || !strings.Contains(top.Suggestion, "^Current time: ") {
		t.Errorf("the dearest miss is %+v", top)
	}
	if len(misses.Holdout) < 2 || misses.Holdout[0].HitRate < misses.Holdout[1].HitRate+0.4 {
		t.Errorf("the holdout shows %+v", misses.Holdout)
	}

	for _, row := range run("slo", ago(30), someNow, "class").Data {
		if row.Class != "batch" && (row.Latency < 0.98 || row.Latency == 1) {
			t.Errorf("%s met its latency in %v of its calls", row.Class, row.Latency)
		}
	}
	if kpis := run("kpis", ago(7), someNow).Total; kpis.Missing != "" || kpis.GPUAnswer > kpis.PerAnswer || kpis.GPUAnswer < kpis.PerAnswer/3 {
		t.Errorf("the KPIs are %+v", kpis)
	}

	card := run("scorecard", ago(90), someNow)
	if n := card.Total; n.Missing != "" || n.Unseen > 0.01 || n.Busy < 0.4 || n.ToBudget < 0.8 || n.ToBudget > 1.05 {
		t.Errorf("the scorecard is %+v", n)
	}
	breaches := slices.DeleteFunc(card.Breaches, func(r reportRow) bool { return r.Scope != "total" })
	if len(breaches) != 1 || breaches[0].Number != "busy_fraction" || breaches[0].Owner == "" {
		t.Errorf("the fleet's breaches are %+v", breaches)
	}
	if advice := run("commitment", ago(35), someNow).Total; advice.CommitGPUs < 0.5 || advice.OnDemandGPU < 100 {
		t.Errorf("the advice is %+v", advice)
	}

	start, end := calendar.Month(someNow)
	month, week := run("usage", start, someNow, "team").Data, run("usage", someNow.Add(-7*day), someNow, "team").Data
	for _, team := range s.Teams {
		spent, budget := of(team.Name, month).Cost, float64(team.Budget)
		forecast := spent + of(team.Name, week).Cost*float64(end.Sub(someNow))/float64(7*day)
		if budget > 0 && (spent >= budget || forecast > budget != (team.Name == "agents")) || team.Name == "agents" && budget == 0 {
			t.Errorf("%s has spent %v of %v, and is heading for %v", team.Name, spent, budget, forecast)
		}
	}
}

func TestGeneratedCallsAreSoundAtAnyTime(t *testing.T) {
	t.Parallel()
	s, cfg := newStage(t)
	generate := func(now time.Time) (calls []meter.Record) {
		h := newHistory(cfg, s.Teams, 12*day, now)
		for hour := h.start; hour.Before(now); hour = hour.Add(time.Hour) {
			tasks := h.tasksIn(hour)
			for _, m := range cfg.Models {
				h.serve(m, hour, tasks)
			}
			for _, task := range tasks {
				calls = append(calls, task.calls...)
			}
		}
		return calls
	}
	for n := range 7 { // each day of the week, at another time
		now := someNow.Add(time.Duration(n) * (day + 205*time.Minute))
		calls, causes := generate(now), map[meter.DegradeCause]int{}
		for _, r := range calls {
			causes[r.DegradeCause]++
			routed := r.Backend != "" && r.Route != ""
			if r.Gateway != historyGateway || !endOf(&r).Before(now) || r.Tokens != r.Tokens.Clamped() || r.LostTokens > r.Tokens.Uncached() ||
				routed == (r.Result == meter.Rejected) || (r.Queue > 0) != (r.WaitedFor != "") {
				t.Fatalf("at %s there is %+v", now, r)
			}
		}
		if causes[meter.ByOrder] == 0 || causes[meter.ByOverload] == 0 {
			t.Errorf("at %s the incident left %v", now, causes)
		}
		if n == 0 && !slices.EqualFunc(calls, generate(now), func(a, b meter.Record) bool { return bytes.Equal(a.AppendJSON(nil), b.AppendJSON(nil)) }) {
			t.Error("the same moment gave another history")
		}
	}
}

func TestALedgerWithRecordsGetsNoHistory(t *testing.T) {
	t.Parallel()
	s, cfg := newStage(t)
	prepare := func(length time.Duration) (records int, notice string) {
		again := &environment{Big: s.Big, Small: s.Small, Teams: newTeams(), overrides: s.overrides}
		if err := again.prepareLedger(t.Context(), length, someNow, io.Discard); err != nil {
			t.Fatal(err)
		}
		reader := must(ledger.OpenReader(cfg.DataDir))
		defer reader.Close()
		return len(must(reader.Records(t.Context(), ledger.Query{Limit: sqldb.MaxPageSize})).Data), must(again.Load()).Admin.Notice
	}
	if n, notice := prepare(0); n != 0 || !strings.Contains(notice, "simulated") || strings.Contains(notice, "generated") {
		t.Errorf("no history gave %d records, and the notice %q", n, notice)
	}
	first, _ := prepare(3 * time.Hour)
	if n, notice := prepare(day); first == 0 || n != first || !strings.Contains(notice, "generated") {
		t.Errorf("%d records became %d, with the notice %q", first, n, notice)
	}
}
