package config

import (
	"strings"
	"testing"
)

const pricedModel = "\nmodels: {m: {backends: [http://a], price: {input: 1, output: 1}}}"

func TestQuotas(t *testing.T) {
	c := mustParse(t, `
teams:
  a: {keys: [a], limits: {requests_per_minute: 600, tokens_per_minute: 2_000_000, concurrency: 50}, budget: {usd: 5_000, per: month}}
  b: {keys: [b], budget: {usd: 0.25, per: Week, alerts: [90%, 0.25, 90%], strict: true}}
  c: {keys: [c], budget: {usd: 0, per: day, alerts: []}}
  d: {keys: [d], limits: {}}
  e: {keys: [e], budget: {usd: 10, per: day, when_spent: downshift}}
  f: {keys: [f], budget: {usd: 10, per: day, when_spent: downshift, ceiling_usd: 12}}`+pricedModel)
	assertEqual(t, "warnings, that e and f can't downshift", len(c.Warnings), 2)
	assertEqual(t, "the default ceiling", c.Teams[4].Budget.Ceiling, 20e9)
	assertEqual(t, "a ceiling that is set", c.Teams[5].Budget.Ceiling, 12e9)
	assertEqual(t, "limits", c.Teams[0].Limits, TeamLimits{600, 2e6, 50})
	assertEqual(t, "a", *c.Teams[0].Budget, Budget{5000e9, PerMonth, SpentRefuse, []float64{0.5, 0.8, 1}, false, 0})
	assertEqual(t, "b", *c.Teams[1].Budget, Budget{0.25e9, PerWeek, SpentRefuse, []float64{0.25, 0.9}, true, 0})
	assertEqual(t, "c", *c.Teams[2].Budget, Budget{Per: PerDay, WhenSpent: SpentRefuse})
	assertEqual(t, "d has a quota", c.Teams[3].HasQuota(), false)
}

func TestMistakesInQuotas(t *testing.T) {
	for settings, want := range map[string]string{
		"limits: {concurrency: 0}":                                          "teams.a.limits.concurrency is too small",
		"limits: {request_per_minute: 1}":                                   `did you mean "requests_per_minute"?`,
		"budget: {usd: 1, per: day, ceiling_usd: 2}":                        "ceiling_usd bounds only downshifted requests",
		"budget: {usd: 2, per: day, when_spent: downshift, ceiling_usd: 1}": "ceiling_usd is below the budget of $2",
		"budget: 100":                                  "teams.a.budget is not a whole budget",
		"budget: {per: day}":                           "teams.a.budget has no usd",
		"budget: {usd: 1}":                             "teams.a.budget has no per",
		"budget: {usd: 1, per: year}":                  "teams.a.budget.per is not a known choice",
		"budget: {usd: -1, per: day}":                  "teams.a.budget.usd is not an amount",
		"budget: {usd: 2e9, per: day}":                 "teams.a.budget.usd is not an amount",
		"budget: {usd: 1, per: day, alerts: [80]}":     "teams.a.budget.alerts[0] is not a share",
		"budget: {usd: 1, per: day, when_spent: warn}": "teams.a.budget.when_spent is not a known choice",
	} {
		_, err := Parse("f", []byte("teams: {a: {keys: [k], "+settings+"}}"+pricedModel), Overrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %q", settings, err, want)
		}
	}
}

func TestWarningsAboutBudgets(t *testing.T) {
	c, err := Parse("f", []byte(`models:
  big: {backends: [http://a], price: {input: 1, output: 1}, degrade_to: [free]}
  free: {backends: [http://b]}
teams:
  all:
    keys: [a]
    budget: {usd: 1, per: day, when_spent: downshift}
  few:
    keys: [b]
    models: [big]
    budget: {usd: 1, per: day, when_spent: downshift}`), Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	assertLines(t, strings.Join(c.Warnings, "\n"),
		"f:7: teams.all.budget does not count calls to a model with no price (free)", "f:11: teams.few.budget can't downshift")
}
