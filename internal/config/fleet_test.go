package config

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
)

func TestFleet(t *testing.T) {
	c := mustParse(t, `
fleet:
  budget: {usd: $250_000, per: Quarter}
  idle: none
  models: {gone: {usd_per_hour: {network: 0.4}}}
  target_utilisation: 70%
  scorecard:
    spend_to_budget: {threshold: 105%, action: Hold new capacity, owner: FinOps lead}`+oneModel)
	assertEqual(t, "fleet", *c.Fleet, finance.Plan{
		Budget: finance.Budget{USD: 250_000e9, Per: "quarter"}, IdleRule: finance.ToNobody, TargetUtilisation: 0.7,
		ModelOverhead: map[string]finance.Overhead{"gone": {Network: 0.4e9}},
		Limits:        map[finance.Number]finance.Limit{finance.SpendToBudget: {Threshold: 1.05, Action: "Hold new capacity", Owner: "FinOps lead"}},
	})
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "fleet.models.gone is no model's own name") {
		t.Errorf("the warnings are %q", c.Warnings)
	}
}

func TestLoadForReportsChecksTheFleet(t *testing.T) {
	for yaml, want := range map[string]string{
		"{budget: {usd: '1,200'}}":                     "fleet.budget.usd is not an amount",
		"{budget: {per: month}}":                       "fleet.budget has no usd",
		"{target_utilization: 0.7}":                    `did you mean "target_utilisation"`,
		"{target_utilisation: 0}":                      "is not a share above 0",
		"{scorecard: {busy_fraction: {threshold: 1}}}": "has no owner",
	} {
		if _, err := LoadForReports(writeFile(t, t.TempDir(), "f.yaml", "fleet: "+yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", yaml, err, want)
		}
	}
}
