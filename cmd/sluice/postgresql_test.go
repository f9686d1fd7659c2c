package main

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

// fillLedger gives a ledger some of everything that reports read.
func fillLedger(a accounts, at ledger.Location) {
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	var calls []meter.Record
	var hours []fleetdata.ReplicaHour
	for i := range 200 {
		hour := start.Add(time.Duration(i) * time.Hour)
		calls = append(calls, meter.Record{
			Time: hour.Add(time.Minute), Team: fmt.Sprint("team-", i%3), Model: "m", Backend: "gpu", Class: "standard", Task: strings.Repeat("t", i%2),
			Result: meter.Answered, Attempts: 1, Total: time.Second, WithinSLO: meter.Some(i%9 > 0), CacheSource: meter.Reported, MissCause: "evicted",
			Tokens: meter.Tokens{Prompt: 1000, Cached: 100, Output: int64(i)}, LostTokens: 10, Cost: meter.Some(meter.Cost{Output: meter.USD(i) * 1e6}),
		})
		hours = append(hours, fleetdata.ReplicaHour{
			Start: hour, Backend: "gpu", Models: []string{"m"}, GPUs: 2, Purchase: fleetdata.OnDemand, PerGPUHour: new(meter.USD(2e9)),
			Allocated: time.Hour, InService: time.Hour, Busy: fleetdata.Gauge{Seen: time.Hour, Used: time.Hour / 2},
		})
	}
	a.loadCalls(calls...)
	for range 2 { // the second replaces the first
		a.load("bill", "start,end,gpu_hours,usd,purchase", "2026-03-02,2026-03-09,336,700,on-demand")
		a.load("facts", "week,team,model,qualified_tasks", "2026-02-23,team-0,m,5")
		a.load("releases", "team,model,ready_at,live_at", "team-0,m,2026-03-02,2026-03-04")
	}
	reader, err := at.OpenReader()
	a.must(err)
	defer reader.Close()
	a.must(fleetdata.PutReplicaHours(a.Context(), reader.Editor("test"), hours...))
}

func TestEveryReportIsTheSameOnPostgreSQL(t *testing.T) {
	t.Parallel()
	own, moved := pgtest.Database(t), pgtest.Database(t)
	sqlite, postgres := newAccounts(t, ""), newAccounts(t, "ledger: "+own)
	fillLedger(sqlite, ledger.Location{DataDir: sqlite.dir})
	fillLedger(postgres, ledger.Location{URL: own})
	wantText(t, sluice(t, "import", "ledger", sqlite.dir, "--ledger", moved), "200 new records", "The totals agree: 200 requests")

	commands := []string{"records", "export records", "export focus", "restate"}
	for _, name := range report.Names() {
		commands = append(commands, "report "+name)
		if name == report.CommitmentReport {
			commands[len(commands)-1] += " --on-demand-rate 2 --committed-rate 1"
		}
	}
	// The packet says when it was made, and the minute may turn between two runs.
	made := regexp.MustCompile(`Made by Sluice at \d{4}-\d\d-\d\d \d\d:\d\d`)
	output := func(command, ledger string) string {
		args := append(strings.Fields(command), "--from", "2026-03-02T00:00:30Z", "--to", "2026-03-16", ledger)
		return made.ReplaceAllString(sluice(t, args...), "Made by Sluice at TIME")
	}
	for _, command := range commands {
		want := output(command, "--config="+sqlite.config)
		for _, ledger := range []string{"--config=" + postgres.config, "--ledger=" + moved} {
			if got := output(command, ledger); got != want || len(got) < 50 {
				t.Errorf("sluice %s %s gave\n%s\nwant\n%s", command, ledger, got, want)
			}
		}
	}
	wantText(t, sluice(t, "audit", "--ledger", moved), "Restated 200 records", "from a SQLite ledger")
}

func TestGatewaysShareALedgerAndSendAnAlertOnce(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var posted []string
	hook := gatewaytest.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		posted = append(posted, string(body))
	}))
	url := pgtest.Database(t)
	more := fmt.Sprintf("  small-spender: {keys: [small], budget: {usd: 0.001, per: month}}\nledger: %s\nwebhooks: [{name: h, url: %q, events: [budget]}]", url, hook.URL+"/hook")
	first, second := startGateway(t, more), startGateway(t, more)
	want := []string{ask(t, first, "red", "big").ID(), ask(t, second, "blue", "big").ID()}
	gatewaytest.Eventually(t, "each has the other's record", func() bool {
		return len(idsOf(t, sluice(t, "records", "--admin", first.AdminURL))) == 2
	})
	got := idsOf(t, sluice(t, "records", "--config", second.ConfigFile))
	if slices.Reverse(got); !slices.Equal(got, want) {
		t.Errorf("the ledger has %q, want %q", got, want)
	}

	for _, g := range []*gatewaytest.Gateway{first, second} {
		g.Post("/v1/chat/completions", `{"model":"big","messages":[{"role":"user","content":"Hi"}],"max_tokens":4}`, "x-api-key", "small")
	}
	first.Shutdown(t.Context())
	second.Shutdown(t.Context())
	const spent = "has reached 100% of its budget"
	if sent, kept := strings.Count(strings.Join(posted, "\n"), `"text":"Team small-spender `+spent), strings.Count(sluice(t, "audit", "--ledger", url), spent); sent != 1 || kept != 1 {
		t.Errorf("the alert was kept %d times, and sent as %q", kept, posted)
	}

	_, log := exits(t, exitFailure, "report", "usage", "--data-dir", first.DataDir)
	wantText(t, log, "keeps its ledger in PostgreSQL", "--ledger URL")
	for _, flag := range []string{"--data-dir=" + first.DataDir, "--config=" + first.ConfigFile} {
		_, log = exits(t, exitFailure, "backup", filepath.Join(t.TempDir(), "copy"), flag)
		wantText(t, log, "pg_dump")
	}
}

func TestTheJournalOfAGatewayThatNeverReachedPostgreSQLIsImported(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{})
	url := server.Database(t)
	server.Stop()
	// With teams it would serve nobody, since it can't know which keys are revoked.
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	g := gatewaytest.Start(t, "models: {big: {backends: [%q]}}\nledger: %s", backend.URL, url)
	id := ask(t, g, "red", "big").ID()
	wantText(t, sluice(t, "status", "--admin", g.AdminURL), "no connection to PostgreSQL")
	_, log := exits(t, exitFailure, "check", "--probe", "--config", g.ConfigFile)
	wantText(t, log, "no connection to PostgreSQL")
	g.Shutdown(t.Context())

	server.Start(t)
	wantText(t, sluice(t, "check", "--probe", "--config", g.ConfigFile), "ok: the ledger", "will set up its tables")
	for _, want := range []string{"1 new record of 1", "0 new records of 1"} {
		wantText(t, sluice(t, "import", "journal", g.DataDir, "--ledger", url), want)
	}
	wantText(t, sluice(t, "records", "--ledger", url), id)
}
