package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// Each answer of this configuration's model costs its output price ÷ 1,000.
const tasksConfig = `
models: {m: {backends: [%q], aliases: [alias], price: {input: 0, output: %d}, standardize: {holdout: %v}}}
teams: {red: {keys: [red]}, blue: {keys: [blue]}}
%s`

type taskRig struct {
	*gatewaytest.Gateway
	t       *testing.T
	backend string
}

func startTasks(t *testing.T, holdout float64, more string) taskRig {
	backend := gatewaytest.Scripted(t, "vllm", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"model":"m","choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":1000}}`)
	})
	return taskRig{gatewaytest.Start(t, tasksConfig, backend.URL, 1, holdout, more), t, backend.URL}
}

func (g taskRig) call(team, task string) string {
	return g.Post("/v1/chat/completions", `{"model":"alias","messages":[{"role":"user","content":"Hi"}]}`, "x-api-key", team, "x-sluice-task", task).ID()
}

func (g taskRig) tell(team, outcomes string, args ...any) string {
	g.t.Helper()
	reply := g.Post("/v1/outcomes", fmt.Sprintf(outcomes, args...), "x-api-key", team)
	if reply.Status != http.StatusOK {
		g.t.Fatalf("%d %s", reply.Status, reply.Body)
	}
	return reply.Body
}

func (g taskRig) report(args ...string) string {
	g.t.Helper()
	g.Records(0) // waits for the journal
	return sluice(g.t, append([]string{"report", "--admin", g.AdminURL}, args...)...)
}

func TestOutcomesDecideTasksAndObjectives(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 1, "classes: {standard: {slo: {ttft: none, tbt: none, quality: 0.6, cost_per_answer: 0.001}}}")
	g.tell("red", `{"task":"refund","success":true}`)
	g.call("red", "refund")
	g.call("red", "refund")
	failed, untold := g.call("red", ""), g.call("red", "")
	g.call("blue", "refund")
	g.tell("red", `[{"request_id":%q,"success":true},{"request_id":%[1]q,"success":false,"score":0.1}]`, failed)
	const failure = `{"request_id":%q,"success":false}`
	if foreign, unknown := g.tell("blue", failure, untold), g.tell("blue", failure, "req_none"); foreign != unknown {
		t.Errorf("another team's id gives %s, and an unknown one %s", foreign, unknown)
	}

	wantText(t, g.report("tasks", "--by=team", "--format=csv"), "\nblue,1,1,1,0,,1,1,0.001,0.001,0.001,", "\nred,3,2,0.666667,0.666667,0.5,4,1.333333,0.004,0.001333333,0.002,")
	wantText(t, g.report("usage", "--format=json"), `"basis":{"definition_version":"default","outcome_share":0.5,"unpriced_token_share":0,`)
	wantText(t, g.report("misses", "--format=json"), `"holdout":true`, `"pass_rate":0.5`)
	wantText(t, g.report("slo", "--by=day", "--format=json"), `"quality_status":"missed"`, `"cost_per_answer_status":"met"`)
	out, log := exits(t, exitFailure, "report", "slo", "--fail-on-breach", "--admin", g.AdminURL)
	wantText(t, strings.Join(strings.Fields(out), " ")+log, "standard (all) quality 2 50% 60% MISSED", "in breach: 1 of 3", "Tasks with an outcome: 50%.")

	g.tell("red", `{"request_id":%q,"success":true}`, failed)
	g.report("slo", "--fail-on-breach")
	g.Shutdown(t.Context())
	thrifty := writeConfig(t, "data_dir: %q\nclasses: {standard: {slo: {cost_per_answer: 0.0009}}}", g.DataDir)
	out, _ = exits(t, exitFailure, "report", "slo", "--fail-on-breach", "--format=json", "--config", thrifty)
	wantText(t, out, `"cost_per_answer_status":"missed"`)
}

func TestRestateUnderANewDefinitionAndNewPrices(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 0, "")
	admin := "--admin=" + g.AdminURL
	g.tell("red", `{"request_id":%q,"score":0.9}`, g.call("red", "plan"))
	id := g.call("red", "")
	g.Records(2)

	g.WriteConfig(tasksConfig, g.backend, 3, 0, "qualified: {version: v2, min_score: 0.5}")
	if err := g.Reload(); err != nil {
		t.Fatal(err)
	}
	g.call("blue", "")
	wantText(t, g.report("tasks", "--format=json"), `"definition_version":"default, v2"`, `"tasks":3,"qualified_tasks":2,`)
	wantText(t, sluice(t, "restate", admin), `Restated 3 records under the definition "v2": -1 qualified tasks.`)
	wantText(t, sluice(t, "restate", "--prices", admin), "+0 qualified tasks, and 2 records repriced, which changes their cost by 0.004 dollars")
	wantText(t, g.report("tasks", "--format=json"), `"definition_version":"v2"`, `"cost_per_qualified_task_usd":0.009`)
	if cost := g.Record(id).Cost.Value.Total().String(); cost != "0.003" {
		t.Errorf("the record costs %s", cost)
	}
	wantText(t, sluice(t, "audit", "--kind=restate", admin), "anonymous", "2 records repriced")

	g.WriteConfig(tasksConfig, g.backend, 3, 0, "qualified: {version: v2, min_score: 0.95}")
	wantText(t, fmt.Sprint(g.Reload()), "qualified.version")
	g.Shutdown(t.Context())
	_, log := exits(t, exitFailure, "serve", "--config", g.ConfigFile, "--data-dir", g.DataDir, "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0")
	wantText(t, log, "qualified.version")

	// With no gateway, the terms are those that it last had, or else the file's.
	wantText(t, sluice(t, "restate", "--prices", "--data-dir", g.DataDir), `"v2": +0 qualified tasks.`)
	const file = "data_dir: %q\nmodels: {m: {backends: ['${UNSET}'], price: {input: 0, %s: 2}}}\nqualified: {version: %s, require_within_slo: false}"
	for says, words := range map[string][2]string{"qualified.version": {"output", "v2"}, `"outptu"`: {"outptu", "v3"}} {
		_, log = exits(t, exitFailure, "restate", "--prices", "--config", writeConfig(t, file, g.DataDir, words[0], words[1]))
		wantText(t, log, says)
	}
	out := sluice(t, "restate", "--prices", "--config", writeConfig(t, file, g.DataDir, "output", "v3"))
	wantText(t, out, `"v3": +2 qualified tasks, and 3 records repriced, which changes their cost by -0.003 dollars`)
}

func TestABudgetFollowsCorrectedPrices(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 0, "")
	const yaml = "models: {m: {backends: [%q], aliases: [alias], price: {input: 0, output: %d}}}\nteams: {red: {keys: [red], budget: {usd: 1, per: month}}}"
	g.WriteConfig(yaml, g.backend, 1000)
	g.Gateway = g.Restart()
	g.call("red", "")
	g.Records(1)
	spent := func(usd string) func() bool {
		return func() bool {
			return strings.Contains(g.Do(http.MethodGet, g.URL+"/v1/usage", "", "x-api-key", "red").Body, `"spent_usd":`+usd+",")
		}
	}
	gatewaytest.Eventually(t, "the budget is spent", spent("1"))
	sluice(t, "restate", "--prices", "--data-dir", g.DataDir, "--config", writeConfig(t, yaml, g.backend, 1))
	gatewaytest.Eventually(t, "the budget has the new cost", spent("0.001"))
}

func TestOnlyAnOperatorRestates(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 0, "admin: {tokens: [{name: ann, role: operator, token: op}, {name: bob, role: viewer, token: view}]}")
	_, log := exits(t, exitFailure, "restate", "--admin", g.AdminURL, "--token=view")
	wantText(t, log, "operator")
	sluice(t, "restate", "--admin", g.AdminURL, "--token=op")
	wantText(t, sluice(t, "audit", "--by=ann", "--data-dir", g.DataDir), "Restated 0 records")
}

func TestAccountingSettingsAreChecked(t *testing.T) {
	t.Parallel()
	for setting, says := range map[string]string{
		"qualified: {require_outcome: true}":          "has no version",
		"qualified: {version: default, min_score: 1}": "built-in",
		"qualified: {version: v2, min_score: high}":   "not a number",
		"retention: 90m": "less than a day",
	} {
		_, log := exits(t, exitFailure, "check", "--config", writeConfig(t, tasksConfig, "http://127.0.0.1:1", 1, 0, setting))
		wantText(t, log, says)
	}
}

func TestABackupOfALiveLedgerCanBeRestored(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 0, "retention: 90d")
	g.tell("red", `{"request_id":%q,"success":true}`, g.call("red", "plan"))
	want, restored := g.report("tasks"), t.TempDir()
	file := filepath.Join(restored, "ledger.db")
	sluice(t, "backup", file, "--data-dir", g.DataDir)
	if files, _ := os.ReadDir(restored); len(files) != 1 {
		t.Errorf("the backup left %v", files)
	}
	const walAt, wal = 18, 2 // in SQLite's file header
	if data, err := os.ReadFile(file); err != nil || data[walAt] != wal {
		t.Errorf("the copy is not in WAL mode (%v)", err)
	}
	if got := sluice(t, "report", "tasks", "--data-dir", restored); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	_, log := exits(t, exitFailure, "backup", file, "--data-dir", g.DataDir)
	wantText(t, log, "already exists")
	exits(t, exitUsage, "backup", file)
}

func TestRetentionKeepsReportsAndLimitsRestating(t *testing.T) {
	t.Parallel()
	g := startTasks(t, 0, "")
	g.Shutdown(t.Context())
	store, err := ledger.Open(g.DataDir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	store.Append(&meter.Record{ID: "req_old", Time: time.Date(2020, 3, 1, 12, 0, 0, 0, time.UTC), Team: "red", Result: meter.Answered})
	if err := store.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	g.WriteConfig(tasksConfig, g.backend, 1, 0, "retention: 30d")
	g.Gateway = g.Restart()
	id := g.call("red", "")
	gatewaytest.Eventually(t, "only the new record is left", func() bool {
		records := g.Records(1)
		return len(records) == 1 && records[0].ID == id
	})
	wantText(t, g.report("tasks", "--by=month", "--format=csv"), "\n2020-03,1,1,")
	wantText(t, sluice(t, "restate", "--admin", g.AdminURL), "Restated 1 records", "before 2020-03-01T12:00:00Z can no longer be reached")
}
