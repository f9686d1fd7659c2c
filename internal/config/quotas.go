package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/meter"
)

// TeamLimits bound how fast a team may call. Zero sets no limit.
type TeamLimits struct {
	RequestsPerMinute int
	TokensPerMinute   int // prompt and output together
	Concurrency       int // open requests, those that wait included
}

// Budget bounds what a team may spend in each period of the calendar.
type Budget struct {
	USD       meter.USD
	Per       Per
	WhenSpent WhenSpent
	Alerts    []float64 // the shares of USD at which to alert, in rising order
	Strict    bool      // requests hold their worst case, so no answer is cut or capped for the budget
	Ceiling   meter.USD // the spending at which downshifted requests are refused too; 0 unless WhenSpent is SpentDownshift
}

// Per is the length of a budget's period.
type Per string

// The periods, which follow the configured time zone. A week starts on Monday.
const (
	PerDay   Per = "day"
	PerWeek  Per = "week"
	PerMonth Per = "month"
)

// WhenSpent is what becomes of a team's requests once its budget is spent.
type WhenSpent string

// Either all requests are refused, or the eligible ones go to their model's degrade_to.
const (
	SpentRefuse    WhenSpent = "refuse"
	SpentDownshift WhenSpent = "downshift"
)

// HasQuota reports whether anything bounds the team.
func (t *Team) HasQuota() bool { return t.Budget != nil || t.Limits != TeamLimits{} }

func readQuotas(team *section, t *Team) {
	limits := team.key("limits").section()
	limits.key("requests_per_minute").integer(&t.Limits.RequestsPerMinute, 1)
	limits.key("tokens_per_minute").integer(&t.Limits.TokensPerMinute, 1)
	limits.key("concurrency").integer(&t.Limits.Concurrency, 1)

	switch v := team.key("budget"); {
	case v.is(scalar):
		v.errorf("is not a whole budget; write it like {usd: 5000, per: month}")
	case v.given():
		t.Budget = readBudget(v.section())
	}
}

func readBudget(s *section) *Budget {
	b := &Budget{WhenSpent: SpentRefuse, Alerts: []float64{0.5, 0.8, 1}}
	convert(s.require("usd", "add an amount, such as usd: 5000"), &b.USD, parseBudget)
	choose(s.require("per", "add per: day, week or month"), &b.Per, PerDay, PerWeek, PerMonth)
	choose(s.key("when_spent"), &b.WhenSpent, SpentRefuse, SpentDownshift)
	readCeiling(s.key("ceiling_usd"), b)
	s.key("strict").boolean(&b.Strict)
	if alerts := s.key("alerts"); alerts.given() {
		b.Alerts = nil
		for _, item := range alerts.items() {
			var share float64
			if convert(item, &share, parseAlert) {
				b.Alerts = append(b.Alerts, share)
			}
		}
		slices.Sort(b.Alerts)
		b.Alerts = slices.Compact(b.Alerts)
	}
	return b
}

func readCeiling(v value, b *Budget) {
	if b.WhenSpent == SpentDownshift {
		b.Ceiling = 2 * b.USD
	}
	switch {
	case !v.given():
	case b.WhenSpent != SpentDownshift:
		v.errorf("bounds only downshifted requests; add when_spent: downshift, or leave it out")
	case convert(v, &b.Ceiling, parseBudget) && b.Ceiling < b.USD:
		v.errorf("is below the budget of $%s, which counts towards it; raise it", b.USD)
	}
}

func parseBudget(s string) (meter.USD, error) {
	const largest = 1e9 * 1e9 // a billion dollars, which leaves room to add to it
	amount, err := meter.ParseUSD(strings.ReplaceAll(s, "_", ""))
	if err != nil || amount > largest {
		return 0, errors.New("is not an amount from 0 to a billion; write dollars like 5000 or 12.50, with no sign or commas")
	}
	return amount, nil
}

func parseAlert(s string) (float64, error) {
	share, err := parseShare(s)
	if err != nil || share == 0 {
		return 0, errors.New("is not a share of the budget, above 0 and up to 100%; write it like 80% or 0.8")
	}
	return share, nil
}

// checkBudgets warns of budgets that can't do what they say.
func checkBudgets(teams value, c *Config) {
	for _, t := range c.Teams {
		if t.Budget == nil {
			continue
		}
		mayUse := func(model string) bool { return len(t.Models) == 0 || slices.Contains(t.Models, model) }
		var unpriced []string
		canDownshift := false
		for _, m := range c.Models {
			if !mayUse(m.Name) {
				continue
			}
			if m.Price == nil {
				unpriced = append(unpriced, m.Name)
			}
			canDownshift = canDownshift || t.Degrade && slices.ContainsFunc(m.DegradeTo, mayUse)
		}
		at := budgetOf(teams, t.Name)
		if len(unpriced) > 0 {
			at.warnf("does not count calls to a model with no price (%s); add a price, or leave it out of the team's models", strings.Join(unpriced, ", "))
		}
		if t.Budget.WhenSpent == SpentDownshift && !canDownshift {
			at.warnf("can't downshift, so it will refuse when spent; the team needs degrade: true, and a model with a degrade_to that it may use")
		}
	}
}

// budgetOf finds where a team's budget is written.
func budgetOf(teams value, name string) value {
	at := teams.child(name+".budget", teams.line, nil)
	if team, ok := teams.node.find(name); ok && team.value != nil {
		if budget, ok := team.value.find("budget"); ok {
			at.line = budget.key.line
		}
	}
	return at
}
