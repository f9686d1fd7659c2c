//go:build unix

package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/oklog/ulid/v2"

	"github.com/sluice-gateway/sluice/internal/finops/imports"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

// The budget is by the week, so that a period of seven days has the same one on any day of the month.
const ledgerConfig = `
timezone: %s
fleet: {budget: {usd: 1000, per: week}, scorecard: {spend_to_budget: {threshold: 105%%, action: Hold new capacity, owner: FinOps}}}
teams:
  support: {keys: [sk-support]}
  bulk: {keys: [sk-bulk]}
  held: {keys: [sk-held], standardize: {holdout: 1}}
  agents: {keys: [sk-agents]}
  search: {keys: [sk-search], standardize: safe}
  shop: {keys: [sk-shop], standardize: safe}
  desk: {keys: [sk-desk], standardize: safe}
models:
  big: {backends: [{name: gpu-1, url: %q, reports_cache: true}], price: {input: 10, cached_input: 1, output: 2}, standardize: %s}
  small: {backends: [{name: gpu-1, url: %[2]q, reports_cache: true}]}
  broken: {backends: [{name: gpu-2, url: %[4]q}], price: {input: 1, output: 2}}`

// ledgerTrial is a console on a ledger with a history.
type ledgerTrial struct {
	consoleTrial
	today   time.Time // its start, in the gateway's zone
	setMode func(standardize string)
}

func TestTheConsolesFiguresInChromium(t *testing.T) {
	t.Parallel()
	browser, zone := newBrowser(t), middayZone()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1})
	broken := gatewaytest.Scripted(t, "vllm", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	site := newSite(t, ledgerConfig, zone, backend.URL, "auto", broken.URL)
	g := site.serve()
	setMode := func(standardize string) {
		reloads := strings.Count(g.log.String(), "audit=reload")
		site.configure(ledgerConfig, zone, backend.URL, standardize, broken.URL)
		g.signal(syscall.SIGHUP)
		eventually(t, "the gateway has reloaded", func() bool { return strings.Count(g.log.String(), "audit=reload") > reloads })
	}
	year, month, day := time.Now().In(zone).Date()

	for _, part := range []struct {
		name string
		run  func(ledgerTrial)
	}{
		{"AHoldoutsMissesAreNothingToFix", ledgerTrial.missInTheHoldout},
		{"MissesFromBeforeTheirRuleAreNothingToFix", ledgerTrial.missBeforeARule},
		{"AMissComesWithTheButtonThatMendsIt", ledgerTrial.mendAMiss},
		{"ATemplateShowsItsSavingAndIsSwitchedOnByItsButton", ledgerTrial.switchOnATemplate},
		{"ARuleThatCannotActIsNotOn", ledgerTrial.idleARule},
		{"ARefusedImportKeepsWhatWasTyped", ledgerTrial.refuseAnImport},
		{"SpendToBudgetIsTheSameForAPeriodAndItsDates", ledgerTrial.compareSpendToBudget},
		{"SpendThatWeeklyFactsReplaceIsShown", ledgerTrial.replaceSpend},
		{"ADownloadHasEveryRow", ledgerTrial.downloadEveryRow},
		{"ExportsLinksAndFormsKeepAllFilters", ledgerTrial.keepFilters},
		{"TheTimeThatMissedIsShownWithItsObjective", ledgerTrial.streamSlowly},
		{"AFailureIsNotBlamedOnSpeed", ledgerTrial.failWithA502},
		{"EachPriceHasALineThatMultipliesOut", ledgerTrial.writeToTheCache},
		{"ASpentErrorBudgetNeedsAttention", ledgerTrial.spendAnErrorBudget},
		{"ChosenDatesAreNamed", ledgerTrial.chooseDates},
		{"CostIsOnAPhonesScreen", ledgerTrial.readCostOnAPhone},
	} {
		t.Run(part.name, func(t *testing.T) {
			part.run(ledgerTrial{consoleTrial{browser.in(t), g}, time.Date(year, month, day, 0, 0, 0, 0, zone), setMode})
		})
	}
}

func (b ledgerTrial) date(daysAgo int) string {
	return b.today.AddDate(0, 0, -daysAgo).Format(time.DateOnly)
}

func (b ledgerTrial) file(text string) string {
	path := filepath.Join(b.t.TempDir(), "upload.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.t.Fatal(err)
	}
	return path
}

// load takes as long as it needs, which on a busy machine is long for many records.
func (b ledgerTrial) load(kind, text string) {
	b.t.Helper()
	api := admin.NewClient(b.gateway.adminURL, "")
	defer api.Close()
	file := func(yield func(imports.File, error) bool) {
		yield(imports.File{Name: "upload", Reader: strings.NewReader(text)}, nil)
	}
	if _, err := api.Import(b.t.Context(), kind, nil, file); err != nil {
		b.t.Fatal(err)
	}
}

// past is the record of a streamed answer of some days ago, for the caller to change.
func (b ledgerTrial) past(daysAgo int, team string) meter.Record {
	return meter.Record{
		ID: "req_" + ulid.Make().String(), Time: b.today.AddDate(0, 0, -daysAgo), Team: team, Class: "standard", Endpoint: "/v1/chat/completions", Stream: true,
		ModelRequested: "big", Model: "big", Backend: "gpu-1", Attempts: 1, Result: meter.Answered, Status: http.StatusOK,
		Tokens: meter.Tokens{Prompt: 100, Output: 11}, UsageSource: meter.Reported, CacheSource: meter.Reported,
		TTFT: meter.Some(17 * time.Millisecond), TBTMean: meter.Some(time.Millisecond), Total: 27 * time.Millisecond, WithinSLO: meter.Some(true),
	}
}

func (b ledgerTrial) loadRecords(records ...meter.Record) {
	var lines []byte
	for i := range records {
		lines = append(records[i].AppendJSON(lines), '\n')
	}
	b.load("journal", string(lines))
}

// send returns a request's id once the ledger has it.
func (b ledgerTrial) send(team, model, system string) string {
	b.t.Helper()
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"system","content":%q},{"role":"user","content":"Hello"}]}`, model, system)
	request, _ := http.NewRequest(http.MethodPost, b.gateway.url+"/v1/chat/completions", strings.NewReader(body))
	request.Header.Set("X-Api-Key", "sk-"+team)
	response, err := client.Do(request)
	if err != nil || response.Body.Close() != nil {
		b.t.Fatal(response, err)
	}
	return response.Header.Get("X-Request-Id")
}

func (b ledgerTrial) await(id string) {
	eventually(b.t, "the ledger has "+id, func() bool {
		status, _ := get(b.gateway.adminURL + "/api/v1/records/" + id)
		return status == http.StatusOK
	})
}

// vary sends a long system prompt whose first line takes each of some values.
func (b ledgerTrial) vary(team, label string, values ...string) {
	var last string
	for _, value := range values {
		last = b.send(team, "big", label+value+"\n"+strings.Repeat("You help "+team+" with their orders. ", 100))
	}
	b.await(last)
}

var clockReadings = []string{"10:11", "10:12", "10:13", "10:14", "10:15", "10:16"}

func (b ledgerTrial) wantNothingToFix(team string) {
	b.t.Helper()
	b.visit("/?team=" + team)
	b.wantNoText("#attention", "Fix it")
	b.visit("/cache?team=" + team)
	b.wantText("#misses", "A line that keeps changing", "Nothing to do")
	b.wantNoText("#misses", "standardize.rules")
}

func (b ledgerTrial) rule(team string) status.Rule {
	b.t.Helper()
	rules := b.gateway.state().Rules
	i := slices.IndexFunc(rules, func(r status.Rule) bool { return r.Team == team })
	if i < 0 {
		b.t.Fatalf("%s has no rule among %v", team, rules)
	}
	return rules[i]
}

// teach has a team's template learned, which happens in the background.
func (b ledgerTrial) teach(team, label string, values ...string) {
	b.vary(team, label, values...)
	eventually(b.t, "the ledger has a template of "+team, func() bool {
		_, text := get(b.gateway.adminURL + "/api/v1/reports/misses?team=" + team)
		return strings.Contains(text, "template t") || strings.Contains(text, "sluice rules on t")
	})
}

func (b ledgerTrial) missInTheHoldout() {
	b.vary("held", "Current time: ", clockReadings...)
	b.wantNothingToFix("held")
}

func (b ledgerTrial) missBeforeARule() {
	b.teach("agents", "Current time: ", clockReadings...)
	b.wantNothingToFix("agents")
}

func (b ledgerTrial) mendAMiss() {
	b.teach("search", "Workspace: ", "apples", "pears", "plums", "cherries", "quinces")
	b.visit("/")
	b.wantText("#attention", "Team search", "Switch on")
	b.follow("attention", "Switch on")
	if !b.rule("search").Enabled {
		b.t.Error("the rule is not on")
	}
	b.wantNothingToFix("search")
}

func (b ledgerTrial) switchOnATemplate() {
	b.teach("shop", "Current time: ", clockReadings...)
	b.vary("shop", "Current time: ", "11:21", "11:22")
	b.visit("/cache?team=shop")
	b.wantText("#templates", "Estimated saving", "Estimated TTFT saving", "$0.0", "Current time: {time} → ", "(lasts a conversation)")
	b.wantNoText("#templates", "11:2")
	b.wantText("#rules .pill", "suggested")
	b.follow("templates", "Switch on")
	b.wantText("#feedback", "is on", "It acts on big")
	if !b.rule("shop").Enabled {
		b.t.Error("the template is not on")
	}
	b.wantNothingToFix("shop")
	if b.count("#templates") != 0 {
		b.t.Error("the template is still offered")
	}
}

func (b ledgerTrial) idleARule() {
	b.teach("agents", "Current time: ", clockReadings...)
	b.visit("/cache?team=agents")
	b.wantText("#rules .pill", "on")
	b.setMode("safe")
	b.visit("/cache?team=agents")
	b.wantText("#rules .pill", "suggested")
	b.wantText("#misses", "sluice rules on "+b.rule("agents").ID)
	b.follow("rules", "Switch on")
	b.setMode("off")
	b.visit("/cache?team=agents&model=big")
	b.wantText("#rules .pill", "idle")
	b.wantText("#misses", "Turn standardising on")

	// These are too few to learn from, so a rule has to be written.
	b.setMode("safe")
	b.vary("desk", "Current time: ", clockReadings[:3]...)
	b.visit("/cache?team=desk")
	b.wantText("#misses", "Add to standardize.rules: {match: '^Current time: .+$', action: move}")
	b.setMode("{mode: safe, rules: [{match: '^Current time:', action: move}]}")
	b.wantNothingToFix("desk")
}

func (b ledgerTrial) upload(text string) {
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#import [type=file]"), []string{b.file(text)}))
	b.follow("import", "Import")
}

func (b ledgerTrial) refuseAnImport() {
	const header = "start,end,gpu_hours,usd,purchase\n"
	b.load("bill", header+"2025-03-01,2025-03-02,24,100,committed\n")
	b.visit("/scorecard?from=2025-03-01&to=2025-04-01")
	b.fill("#import", "source", "azure", "decimal", "point")
	ambiguous := header + "01/03/2025,02/03/2025,24,50,committed\n"
	b.upload(ambiguous)
	b.wantValues("#import", "source", "azure", "decimal", "point")
	b.wantText("#feedback", "“Dates” as “Day first”")
	b.wantNoText("#feedback", "--")

	b.fill("#import", "date_order", "dmy")
	b.upload(ambiguous)
	b.wantText("#scores", "$150")
	b.visit("/scorecard?committed_rate=2")
	b.wantText("#commitment .empty", "“On demand”")
}

func (b ledgerTrial) loadAWeeksBill() {
	b.load("bill", fmt.Sprintf("start,end,gpu_hours,usd,purchase,model,team\n%s,%s,144,1190,committed,big,support\n", b.date(6), b.date(0)))
}

func (b ledgerTrial) compareSpendToBudget() {
	b.loadAWeeksBill()
	for _, query := range []string{"period=7d", "from=" + b.date(6) + "&to=" + b.date(-1), "from=" + b.date(6)} {
		b.visit("/scorecard?" + query)
		b.wantText("#figure-spend_to_budget", "119%", "In breach")
	}
	b.visit("/scorecard?period=7d")
	b.follow("breaches", "Review packet")
	b.wantText("body", "119")
}

func (b ledgerTrial) replaceSpend() {
	b.loadAWeeksBill()
	b.load("facts", fmt.Sprintf("week,team,model,gpu_spend_usd\n%s,support,big,300\n", b.date(6)))
	for _, path := range []string{"/scorecard", "/"} {
		b.visit(path)
		b.wantText("#attention", "weekly facts", "$300", "$1,190")
	}
}

func (b ledgerTrial) downloadRows(selector string) (rows int, text string) {
	b.t.Helper()
	_, text = b.download(selector)
	lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		b.t.Fatal(err)
	}
	return len(lines) - 1, text
}

// Three of the failures lie behind more records than one search of the ledger reads.
func (b ledgerTrial) downloadEveryRow() {
	var records []meter.Record
	for _, daysAgo := range []int{40, 41, 42, 43, 44, 80, 81, 82} {
		failure := b.past(daysAgo, "bulk")
		failure.Result, failure.Status = meter.Failed, http.StatusBadGateway
		records = append(records, failure)
	}
	for range 19_000 {
		records = append(records, b.past(60, "support"))
	}
	for range 1100 {
		records = append(records, b.past(20, "bulk"))
	}
	b.loadRecords(records...)

	b.visit("/requests?period=90d&team=bulk&result=failed")
	if rows, _ := b.downloadRows("#requests a[download]"); rows != 8 {
		b.t.Errorf("the download has %d of the 8 failures", rows)
	}
	b.visit("/requests?period=30d&team=bulk")
	b.follow("requests", "Older requests →")
	if rows, _ := b.downloadRows("#requests a[download]"); rows != 1100 {
		b.t.Errorf("the download has %d of the month's 1,100 requests", rows)
	}
}

func (b ledgerTrial) wantAddress(pairs ...string) {
	b.t.Helper()
	query, err := url.ParseQuery(strings.TrimPrefix(evaluate[string](b.browser, "location.search"), "?"))
	for pair := range slices.Chunk(pairs, 2) {
		if err != nil || query.Get(pair[0]) != pair[1] {
			b.t.Errorf("the address has %v, want %s=%s (%v)", query, pair[0], pair[1], err)
		}
	}
}

func (b ledgerTrial) keepFilters() {
	wanted, ofAnotherClass, ofAnotherModel := b.past(3, "support"), b.past(3, "support"), b.past(3, "support")
	wanted.Class, wanted.Model, ofAnotherClass.Model, ofAnotherModel.Class = "batch", "small", "small", "batch"
	b.loadRecords(wanted, ofAnotherClass, ofAnotherModel)

	b.visit("/requests?period=7d&team=support&model=small&class=batch")
	if rows, text := b.downloadRows(`#requests a[href^="/downloads/"]`); rows != 1 || !strings.Contains(text, wanted.ID) {
		b.t.Errorf("the export has %d rows, want only %s", rows, wanted.ID)
	}
	b.arrive(chromedp.Click(chromedp.CSS("#requests td a")))
	b.arrive(chromedp.Click(chromedp.CSS(".trail a")))
	b.wantAddress("period", "7d", "team", "support", "model", "small", "class", "batch")

	b.visit("/teams?period=7d&model=small&by=team,class")
	if _, text := b.downloadRows(`#meters a[href^="/downloads/"]`); strings.Contains(text, "big") || !strings.Contains(text, "small") {
		b.t.Errorf("the FOCUS export for small is:\n%s", text)
	}
	b.follow("meters", "support")
	b.wantAddress("period", "7d", "team", "support", "model", "small", "class", "batch")

	for _, button := range [][2]string{{"search", "Search"}, {"filter", "Show"}} {
		b.visit("/requests?result=failed")
		b.fill("#filter", "period", "7d", "model", "small")
		b.fill("#search", "class", "batch", "result", "")
		b.follow(button[0], button[1])
		b.wantAddress("period", "7d", "model", "small", "class", "batch", "result", "")
	}
}

func (b ledgerTrial) streamSlowly() {
	slow := b.past(1, "support")
	slow.Class, slow.TBTMean, slow.Total, slow.WithinSLO = "interactive", meter.Some(250*time.Millisecond), 2517*time.Millisecond, meter.Some(false)
	b.loadRecords(slow)
	b.visit("/requests/" + slow.ID)
	b.wantText(".figure.bad", "TBT", "250 ms", "objective of 100 ms")
	b.visit("/requests?q=" + slow.ID)
	b.wantText("#requests .pill.bad", "250 ms > 100 ms")
}

func (b ledgerTrial) failWithA502() {
	id := b.send("support", "broken", "You help.")
	b.await(id)
	b.visit("/requests/" + id)
	b.wantText("#figure-result.bad", "failed", "502")
	red := b.count(".figure.bad")
	b.visit("/requests?q=" + id)
	red += b.count("#requests .pill.bad")
	if red != 2 {
		b.t.Errorf("%d things are in red on the two pages, want only the result on each", red)
	}
}

func (b ledgerTrial) writeToTheCache() {
	const dollar = 1_000_000_000
	r := b.past(1, "support")
	r.Tokens = meter.Tokens{Prompt: 10_000, Cached: 4000, CacheWrite: 5000, CacheWrite1h: 2000, Output: 100}
	r.Charge(&meter.Price{Rates: meter.Rates{Input: 4 * dollar, CachedInput: dollar, CacheWrite: 5 * dollar, CacheWrite1h: 8 * dollar, Output: 20 * dollar}}, nil)
	b.loadRecords(r)
	b.visit("/requests/" + r.ID)
	b.wantText("#cost table",
		"4,000 $1.00 $0.004", "1,000 $4.00 $0.004", "3,000 $5.00 $0.015", "2,000 $8.00 $0.016", "100 $20.00 $0.002", "Total 10,100 $0.041")
}

func (b ledgerTrial) spendAnErrorBudget() {
	failure := b.past(10, "support")
	failure.Class, failure.Result, failure.Status, failure.WithinSLO = "interactive", meter.Failed, http.StatusBadGateway, meter.Some(false)
	b.loadRecords(failure)
	for _, path := range []string{"/?period=24h", "/scorecard"} {
		b.visit(path)
		b.wantText("#attention", "interactive has spent its availability error budget")
	}
}

func (b ledgerTrial) chooseDates() {
	b.visit("/teams?from=2025-03-01&to=2025-03-08")
	if got := evaluate[string](b.browser, `document.querySelector("#filter [name=period]").selectedOptions[0].text`); got != "1 Mar 2025 to 7 Mar 2025" {
		b.t.Errorf("the period reads %q", got)
	}
}

func (b ledgerTrial) readCostOnAPhone() {
	const width = 375
	id := b.send("support", "big", "You help.")
	b.await(id)
	b.do(chromedp.EmulateViewport(width, 800))
	defer b.do(chromedp.ResetViewport())
	for path, label := range map[string]string{"/": "Cost", "/teams": "Cost", "/requests": "Cost", "/requests/" + id: "Amount"} {
		b.visit(path)
		edges := evaluate[[]float64](b.browser, `[...document.querySelectorAll('td[data-label=%q]')].map((cell) => cell.getBoundingClientRect().right)`, label)
		if len(edges) == 0 || slices.Max(edges) > width {
			b.t.Errorf("on %s, the cells of %s end at %v", path, label, edges)
		}
	}
}
