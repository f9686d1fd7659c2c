package main

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

const plainHeader = "start,end,gpu_hours,usd,purchase\n"

func fileOf(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// importText imports a file into a data directory, and returns the summary.
func importText(t *testing.T, dir, kind, text string, flags ...string) string {
	t.Helper()
	out, _ := exits(t, 0, append([]string{"import", kind, fileOf(t, kind+".csv", text), "--data-dir", dir}, flags...)...)
	return out
}

func storedIn[T any](t *testing.T, dir string, between func(context.Context, sqldb.Querier, time.Time, time.Time) ([]T, error)) []T {
	t.Helper()
	reader, err := ledger.OpenReader(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	all, err := between(t.Context(), reader.DB(), time.Time{}, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func wantBilled(t *testing.T, dir, want string) {
	t.Helper()
	var sum meter.USD
	for _, line := range storedIn(t, dir, fleetdata.BillLines.Between) {
		sum += line.Effective
	}
	if sum.String() != want {
		t.Errorf("the ledger's bills come to %s, want %s", sum, want)
	}
}

func TestACorrectedBillReplacesAndAnotherAdds(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	const first = plainHeader + "2026-02-01,2026-03-01,10,1,spot\n2026-03-01,2026-03-16,10,20,committed\n2026-03-16,2026-04-01,10,300,On Demand\n"
	importText(t, dir, "bill", first)
	wantText(t, importText(t, dir, "bill", first), "3 GPU rows", "in place of $321")
	wantBilled(t, dir, "321")

	importText(t, dir, "bill", plainHeader+"2026-03-01,2026-03-08,5,10,committed\n2026-03-08,2026-03-16,5,11,committed\n")
	wantBilled(t, dir, "22")
	importText(t, dir, "bill", plainHeader+"2026-03-16,2026-04-01,10,400,spot\n")
	wantBilled(t, dir, "422")
	wantText(t, importText(t, dir, "bill", first, "--source", "colo"), `adds to the bill of "plain"`)
	wantBilled(t, dir, "743")

	_, log := exits(t, exitFailure, "import", "bill", fileOf(t, "bad.csv", first+"2026-04-01,2026-05-01,ten,1,spot\n"), "--data-dir", dir)
	wantText(t, log, "Nothing was imported", "bad.csv", "row 5, column gpu_hours")
	wantBilled(t, dir, "743")
	wantText(t, sluice(t, "audit", "--kind", "import", "--data-dir", dir), "Imported bill.csv: 3 GPU rows")
}

func TestTheNextMonthInAnotherZoneIsNoCorrection(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const april = plainHeader + "2026-04-01,2026-05-01,10,20,spot\n"
	importText(t, dir, "bill", plainHeader+"2026-03-01,2026-04-01,10,1,spot\n")
	importText(t, dir, "bill", april, "--timezone=Asia/Kolkata")
	wantBilled(t, dir, "21")
	wantText(t, importText(t, dir, "bill", april), `Replaced the earlier bill of "plain" for 2026-04.`)
	wantBilled(t, dir, "21")
}

func TestAMonthThatRunsOnIsNotReplacedByTheNext(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	importText(t, dir, "bill", plainHeader+"2026-08-03,2026-08-10,10,1,spot\n2026-08-31,2026-09-07,10,2,spot\n")
	wantText(t, importText(t, dir, "bill", plainHeader+"2026-09-01,2026-10-01,10,20,committed\n"), "covers some of the same time")
	wantBilled(t, dir, "23")
}

const focusHeader = "ProviderName,BillingAccountId,BillingCurrency,BillingPeriodStart,ChargePeriodStart,ChargePeriodEnd," +
	"ChargeCategory,ChargeDescription,ConsumedQuantity,ConsumedUnit,EffectiveCost,BilledCost,PricingCategory," +
	"CommitmentDiscountId,CommitmentDiscountStatus,ResourceId,Tags\n"

// focusRow is a row for an hour of March, from ChargeCategory on.
func focusRow(hour int, rest string) string {
	start := time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC)
	return fmt.Sprintf("AWS,111,USD,2026-03-01,%s,%s,%s\n", start.Format(time.RFC3339), start.Add(time.Hour).Format(time.RFC3339), rest)
}

func focusBill() string {
	bill := focusHeader
	for hour := range 100 {
		bill += focusRow(hour, `Usage,p5.48xlarge Instance Hour,1,Hours,16,0,Committed,plan,Used,i-1,"{""serves"": ""big""}"`)
	}
	return bill +
		focusRow(0, "Usage,m5.large Instance Hour,1,Hours,1600,0,Committed,plan,Used,i-9,NULL") +
		focusRow(1, "Usage,Savings plan,,,64,0,Committed,plan,Unused,plan,NULL") +
		focusRow(2, "Purchase,Savings plan,,,0,3264,Standard,plan,NULL,plan,NULL") +
		focusRow(3, "Usage,g5.12xlarge Instance Hour,1800,Seconds,3,3,Standard,NULL,NULL,i-2,NULL") +
		focusRow(4, "Usage,g4dn.xlarge Instance Hour,1,Hours,0.2,0.2,Dynamic,NULL,NULL,i-3,NULL") +
		focusRow(5, "Usage,p9.48xlarge Instance Hour,1,Hours,99,99,Standard,NULL,NULL,i-4,NULL") +
		focusRow(6, "Credit,Promotion,,,-5,-5,,NULL,NULL,NULL,NULL") +
		focusRow(7, "Tax,VAT,,,7,7,,NULL,NULL,NULL,NULL")
}

func TestImportFOCUS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out := importText(t, dir, "bill", focusBill(), "--model-tag", "serves", "--map", "resource=I-2*,team=red")
	wantText(t, out, "104 GPU rows of 108, 819 GPU hours, $1635.2 effective and $1635.2 billed", "Not recognised", "p9.48xlarge")
	var got []string
	for _, l := range storedIn(t, dir, fleetdata.BillLines.Between) {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(l.End.Sub(l.Start), l.Kind, l.Purchase, l.GPUType, l.GPUHours, l.Effective, l.Billed, l.Model, l.Team)), " "))
	}
	if want := []string{
		"100h0m0s usage committed H100-SXM 800 1600 0 big",
		"1h0m0s unused committed H100-SXM 16 32 0", // half of the plan went on GPUs
		"1h0m0s usage committed H100-SXM 0 0 1632",
		"1h0m0s usage on-demand A10G 2 3 3 red",
		"1h0m0s usage spot T4 1 0.2 0.2",
		"1h0m0s credit 0 -5 -5",
		"1h0m0s tax 0 7 7",
	}; !slices.Equal(got, want) {
		t.Errorf("got lines:\n%s", strings.Join(got, "\n"))
	}

	wantText(t, importText(t, dir, "bill", focusBill(), "--gpu", "p9.48xlarge=4xX1", "--only", "resource=i-4"), "X1 on-demand: 4 GPU hours")
	wantBilled(t, dir, "99")

	inEuros := strings.ReplaceAll(focusBill(), "111,USD", "222,EUR")
	_, log := exits(t, exitFailure, "import", "bill", fileOf(t, "eu.csv", inEuros), "--data-dir", dir)
	wantText(t, log, "row 2, column BillingCurrency", "--rate EUR=")
	importText(t, dir, "bill", inEuros, "--rate", "EUR=1.5", "--only", "resource=i-2")
	wantBilled(t, dir, "103.5")
}

func TestImportFactsAndReleases(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const facts, releases = "week,team,model,busy_gpu_hours,gpu_spend_usd\n", "team,model,ready_at,live_at\n"
	importText(t, dir, "facts", facts+"2026-03-02,red,big,900,1\n2026-03-09,red,big,30,2\n2026-03-02,blue,big,,3\n")
	wantText(t, importText(t, dir, "facts", facts+"2026-W10,red,big,901,$1.50\n"), "in place of 1", "paid_gpu_hours is not known")
	weeks := storedIn(t, dir, fleetdata.Weeks.Between)
	if len(weeks) != 3 || weeks[0].BusyGPUHours != nil || *weeks[1].BusyGPUHours != 901 || weeks[1].GPUSpend.String() != "1.5" {
		t.Errorf("got weeks %+v", weeks)
	}

	wantText(t, importText(t, dir, "releases", releases+"red,big,2026-03-01,2026-03-05\nred,big,2026-04-01,\n"), "1 release", "no live_at")
	importText(t, dir, "releases", releases+"red,big,01/03/2026,06/03/2026\n", "--date-order", "dmy")
	if got := storedIn(t, dir, fleetdata.Releases.Between); len(got) != 1 || got[0].Live.Sub(got[0].Ready) != 5*24*time.Hour {
		t.Errorf("got releases %+v", got)
	}
}

// recordLines are records seven hours apart, of two teams, as JSON Lines.
func recordLines(n int) string {
	var lines []byte
	for i := range int64(n) {
		r := meter.Record{
			ID: fmt.Sprint("req_", i), Time: time.Date(2026, 3, 1, 7*int(i%20), 0, 0, 0, time.UTC), Result: meter.Answered,
			Team: []string{"red", "=blue"}[i%2], Model: "big", User: "@sum(A1)", Tags: []meter.Tag{{Key: "note", Value: "=1+1"}},
			Tokens: meter.Tokens{Prompt: 1000 + i, Cached: 800, Output: 100}, Price: meter.Some(meter.Rates{Input: 270_000_000}),
			Cost: meter.Some(meter.Cost{Cached: 56_001, Uncached: meter.USD(54_000 + i), Output: 110_000, Saved: -1}),
		}
		lines = append(r.AppendJSON(lines), '\n')
	}
	return string(lines)
}

func TestImportJournal(t *testing.T) {
	t.Parallel()
	dir, segment := t.TempDir(), ""
	for line := range strings.Lines(recordLines(3)) {
		segment += fmt.Sprintf("%08x %s", crc32.Checksum([]byte(strings.TrimSpace(line)), crc32.MakeTable(crc32.Castagnoli)), line)
	}
	journal := filepath.Dir(fileOf(t, "0000000000000001.v1.journal", segment[:len(segment)-20]))
	out, _ := exits(t, 0, "import", "journal", journal, "--data-dir", dir)
	wantText(t, out, "2 new records", "Skipped 1 line")

	_, log := exits(t, exitFailure, "import", "journal", fileOf(t, "r.jsonl", recordLines(5)+"{}\n"), "--data-dir", dir)
	wantText(t, log, "line 6")
	wantText(t, importText(t, dir, "journal", recordLines(5)), "3 new records of 5")
	wantText(t, importText(t, dir, "journal", sluice(t, "records", "--data-dir", dir)), "0 new records of 5")
	if total := totalRow(t, "usage", "--data-dir", dir); string(total["requests"]) != "5" {
		t.Errorf("the ledger has %s requests", total["requests"])
	}
}

func TestImportJournalTakesItsOutcomes(t *testing.T) {
	t.Parallel()
	var record struct{ ID, Team string }
	if err := json.Unmarshal([]byte(recordLines(1)), &record); err != nil {
		t.Fatal(err)
	}
	outcome := fmt.Sprintf(`{"outcome":{"team":%q,"request_id":%q,"time":"2026-06-01T00:00:00Z","success":false}}`, record.Team, record.ID)
	dir := t.TempDir()
	wantText(t, importText(t, dir, "journal", outcome+"\n"+recordLines(2)), "2 new records of 2", "1 outcome")
	wantTotal(t, totalRow(t, "tasks", "--data-dir", dir), "qualified_tasks=1")
}

func totalRow(t *testing.T, args ...string) map[string]json.RawMessage {
	t.Helper()
	var table struct{ Total map[string]json.RawMessage }
	if err := json.Unmarshal([]byte(sluice(t, append([]string{"report", "--format=json"}, args...)...)), &table); err != nil {
		t.Fatal(err)
	}
	return table.Total
}

func TestImportThroughAGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const bill = plainHeader + "2026-03-01,2026-04-01,744,1488,committed\n"
	exits(t, 0, "import", "bill", fileOf(t, "bill.csv", bill), "--admin", g.AdminURL)
	reply, err := http.Post(g.AdminURL+"/api/v1/imports/bill?source=colo", "text/csv", strings.NewReader(bill))
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	wantTotal(t, totalRow(t, "commitment", "--committed-rate=2", "--on-demand-rate=3", "--admin", g.AdminURL), "present_gpus=2")

	_, log := exits(t, exitFailure, "import", "bill", fileOf(t, "long.csv", plainHeader+strings.Repeat("x,y,1,1,spot\n", 200_000)), "--admin", g.AdminURL)
	wantText(t, log, "row 2, column start")
	_, log = exits(t, exitUsage, "import", "bill", fileOf(t, "bill.csv", bill), "--rate", "1.08", "--admin", g.AdminURL)
	wantText(t, log, "EUR=1.08")
}

func TestImportsNoteNamesThatTheConfigurationLacks(t *testing.T) {
	t.Parallel()
	file := writeConfig(t, "models: {big: {backends: [http://127.0.0.1:1]}}\nteams: {red: {keys: [\"${UNSET_KEY}\"]}}")
	for kind, table := range map[string]string{
		"bill":     "start,end,gpu_hours,usd,purchase,team,model\n2026-03-01,2026-04-01,1,2,spot,%s\n",
		"facts":    "week,paid_gpu_hours,team,model\n2026-03-02,1,%s\n",
		"releases": "ready_at,live_at,team,model\n2026-03-01,2026-03-02,%s\n",
	} {
		importing := func(names string) string {
			return importText(t, t.TempDir(), kind, fmt.Sprintf(table, names), "--config", file)
		}
		wantText(t, importing("rde,BIG"), `no model named "BIG".`, `no team named "rde".`)
		for _, names := range []string{"red,big", ",big", "red\x00,big"} {
			if out := importing(names); strings.Contains(out, "The configuration") {
				t.Errorf("%s of %q: %s", kind, names, out)
			}
		}
		if out := importText(t, t.TempDir(), kind, fmt.Sprintf(table, "rde,BIG")); strings.Contains(out, "The configuration") {
			t.Errorf("%s with no configuration: %s", kind, out)
		}
	}

	many := "week,paid_gpu_hours,team,model\n"
	for _, model := range "gfabdec" {
		many += fmt.Sprintf("2026-03-02,1,red,%c\n", model)
	}
	wantText(t, importText(t, t.TempDir(), "facts", many, "--config", file), `"a", "b", "c", "d", "e", and others.`)
}

func TestAnAliasSelectsItsModelByTheFileToo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	importText(t, dir, "facts", "week,team,model,paid_gpu_hours\n2026-03-02,red,big,7\n")
	file := writeConfig(t, "models: {big: {aliases: [gpt-4o], backends: [http://127.0.0.1:1]}}")
	wantTotal(t, totalRow(t, "scorecard", "--model=gpt-4o", "--data-dir", dir, "--config", file), "paid_gpu_hours=7")
}
