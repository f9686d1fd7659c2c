package main

import (
	"database/sql"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// columnSum adds up a column of a table, which must also have some others.
func columnSum(t *testing.T, table, column string, others ...string) (sum decimal.Decimal, rows int) {
	t.Helper()
	layout := &sheet.Layout{Columns: []sheet.Column{{Name: column, Kind: sheet.Number}}}
	for _, name := range others {
		layout.Columns = append(layout.Columns, sheet.Column{Name: name})
	}
	for row, err := range sheet.Rows(strings.NewReader(table), sheet.Options{}, layout) {
		if err != nil {
			t.Fatal(err)
		}
		sum, rows = sum.Add(row.Number(column)), rows+1
	}
	return sum, rows
}

var mandatoryInFOCUS = strings.Fields(`BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd BillingPeriodStart
	ChargeCategory ChargeClass ChargeDescription ChargePeriodEnd ChargePeriodStart ContractedCost EffectiveCost InvoiceIssuerName
	ListCost PricingQuantity PricingUnit ProviderName PublisherName ServiceCategory ServiceName`)

func TestExportsSumToUsage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	importText(t, dir, "journal", recordLines(1200))
	for _, period := range [][]string{nil, {"--timezone=Asia/Kolkata", "--from=2026-03-01T06:59:00Z", "--to=2026-03-04T05:01:00Z"}} {
		flags := append([]string{"--data-dir", dir}, period...)
		usage := totalRow(t, append(flags, "usage")...)
		for _, format := range []string{"--format=csv", "--format=parquet"} {
			focus, _ := columnSum(t, sluice(t, append([]string{"export", "focus", format}, flags...)...), "BilledCost", mandatoryInFOCUS...)
			records, rows := columnSum(t, sluice(t, append([]string{"export", "records", format}, flags...)...), "cost_usd")
			wantTotal(t, usage, "cost_usd="+focus.String(), "cost_usd="+records.String(), "requests="+decimal.NewFromInt(int64(rows)).String())
		}
	}
	if _, rows := columnSum(t, sluice(t, "export", "focus", "--team=red", "--to=2026-03-03", "--data-dir", dir), "BilledCost"); rows != 6 {
		t.Errorf("two days of one team and model have %d rows", rows)
	}
}

func TestExportedTextIsNoFormula(t *testing.T) {
	t.Parallel()
	dir, output := t.TempDir(), filepath.Join(t.TempDir(), "records.csv")
	importText(t, dir, "journal", recordLines(2))
	exits(t, 0, "export", "records", "--team", "=blue", "--output", output, "--data-dir", dir)
	text, _ := os.ReadFile(output)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil || len(rows) != 2 {
		t.Fatalf("%v in %s", err, text)
	}
	for column, want := range map[string]string{
		"team": "'=blue", "user": "'@sum(A1)", "tags": `{"note":"=1+1"}`, "saved_usd": "-0.000000001", "price_input": "0.27", "gpu_cost_usd": "",
	} {
		if got := rows[1][slices.Index(rows[0], column)]; got != want {
			t.Errorf("%s is %q, want %q", column, got, want)
		}
	}
}

// idleProcess is a gateway of which only the ledger is asked for.
type idleProcess struct{ admin.Process }

func (idleProcess) Config() *config.Config { return &config.Config{} }

func TestAnExportThatFailsNeverLooksWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	importText(t, dir, "journal", recordLines(1200))
	db, err := sql.Open("sqlite", filepath.Join(dir, "ledger.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`UPDATE records SET json = '{' WHERE id = 'req_0'`); err != nil { // on the second page
		t.Fatal(err)
	}
	reader, err := ledger.OpenReader(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	port := admin.New(idleProcess{}, reader, gatewaytest.Clock)

	for _, ledgerFlag := range []string{"--data-dir=" + dir, "--admin=" + gatewaytest.Serve(t, port).URL} {
		output := fileOf(t, "records.csv", "the last export")
		_, log := exits(t, exitFailure, "export", "records", "--output", output, ledgerFlag)
		wantText(t, log, "cut short")
		files, _ := os.ReadDir(filepath.Dir(output))
		if text, _ := os.ReadFile(output); string(text) != "the last export" || len(files) != 1 {
			t.Errorf("%s left %v, with %.40q", ledgerFlag, files, text)
		}
	}
}
