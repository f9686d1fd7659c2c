package report

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/imports"
)

func TestTheLastFewDaysDoNotHaveTheBudgetOfDaysToCome(t *testing.T) {
	reader := ledgerOf(t)
	bill := imports.File{Name: "bill.csv", Reader: strings.NewReader("start,end,gpu_hours,usd,purchase\n2026-03-09,2026-03-15,144,833,committed\n")}
	_, err := imports.Bill(t.Context(), reader.Editor("ann"), func(yield func(imports.File, error) bool) { yield(bill, nil) }, imports.Options{})
	check(t, err)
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
