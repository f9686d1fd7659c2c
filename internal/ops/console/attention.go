package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	mostAttention = 8
	nearlySpent   = 0.8
)

// attention lists all that is wrong now.
func (v *visit) attention() []item {
	s, scores := v.status(), v.recentScores.byTeam(v)
	return slices.Concat(
		v.troubles(s), v.poolTroubles(s), v.drains(s), v.spentErrorBudgets(), v.budgetTroubles(s), v.bestGain(), v.breaches(scores), v.replacedSpend(scores),
	)
}

// attentionPanel shows the worst items first, and all of them if the address asks.
func (v *visit) attentionPanel(items []item) *panel {
	slices.SortStableFunc(items, func(a, b item) int {
		order := []tone{bad, warn, plain}
		return slices.Index(order, a.Tone) - slices.Index(order, b.Tone)
	})
	pane := &panel{ID: "attention", Title: "Needs attention now", Items: items}
	if more := len(items) - mostAttention; more > 1 && v.query.Get("attention") != "all" {
		pane.Items, pane.More = items[:mostAttention], &link{Text: fmt.Sprintf("And %d more", more), Href: v.here("attention", "all") + "#attention"}
	}
	return pane
}

// troubles are the gateway's own, and its alerts.
func (v *visit) troubles(s status.Status) (items []item) {
	for _, alert := range s.Alerts {
		items = append(items, item{
			Tone: bad, Text: fmt.Sprintf("The class %s is burning its %s error budget.", alert.Class, alert.Objective), Detail: sentence(alert.String()),
			Href: v.link("/operations") + "#error-budgets", Action: "Error budgets",
		})
	}
	for _, problem := range s.Ledger.Problems {
		items = append(items, item{Tone: bad, Text: "The ledger has a problem.", Detail: sentence(problem)})
	}
	if s.Sharing != nil && !s.Sharing.Connected {
		items = append(items, item{Tone: bad, Text: "Redis is out of reach, so this gateway goes by its own share of each limit.", Detail: sentence(s.Sharing.Problem)})
	}
	if s.ReloadError != "" {
		items = append(items, item{Tone: warn, Text: "The last reload was refused, and the old configuration is running.", Detail: s.ReloadError})
	}
	for _, lookup := range s.Discovery {
		if lookup.Problem != "" {
			items = append(items, item{Tone: warn, Text: "The name " + lookup.Name + " can't be looked up.", Detail: sentence(lookup.Problem)})
		}
	}
	for _, hook := range s.Webhooks {
		if hook.Problem != "" {
			items = append(items, item{Tone: warn, Text: "The webhook " + hook.Name + " is failing.", Detail: sentence(hook.Problem)})
		}
	}
	return items
}

func (v *visit) pools(s status.Status) []status.Model {
	return slices.DeleteFunc(slices.Clone(s.Models), func(m status.Model) bool { return v.model != "" && m.Name != v.model })
}

func (v *visit) poolTroubles(s status.Status) (items []item) {
	operations := v.link("/operations")
	for _, m := range v.pools(s) {
		var down []string
		for _, b := range m.Backends {
			if _, feeling := health(b); feeling == bad {
				down = append(down, b.Name)
			}
		}
		lost := item{Tone: bad, Detail: strings.Join(down[:min(len(down), 5)], ", ")}
		if v.seesFleet() {
			lost.Href, lost.Action = operations+"#replicas", "Replicas"
		}
		if m.Scaling.Replicas == 0 {
			lost.Text = m.Name + " has no usable replica."
		} else if len(down) > 0 {
			lost.Text = fmt.Sprintf("%s has lost %d of its %d replicas.", m.Name, len(down), len(m.Backends))
		}
		if lost.Text != "" {
			items = append(items, lost)
		}
		if text := v.levelTrouble(m); text != "" {
			items = append(items, item{Tone: warn, Text: text, Detail: v.explanation(m.Explanation...), Href: operations + "#switch", Action: "The switch"})
		}
		for _, class := range m.Classes {
			if class.QueueAgeMS > float64(time.Second.Milliseconds()) {
				items = append(items, item{
					Text:   fmt.Sprintf("%s %s requests are waiting for %s.", grouped(float64(class.Queued)), class.Name, m.Name),
					Detail: "The longest wait is " + duration(class.QueueAgeMS) + ".", Href: operations + "#queues", Action: "Queues",
				})
			}
		}
	}
	return items
}

// levelTrouble is empty if the chosen traffic is served as usual.
func (v *visit) levelTrouble(m status.Model) string {
	if m.Level != string(policy.Normal) {
		return m.Name + " is at the level " + m.Level + "."
	}
	orders := slices.DeleteFunc(slices.Clone(m.Orders), func(o policy.Order) bool {
		return o.Level == policy.Auto || v.team != "" && o.Team != "" && o.Team != v.team
	})
	switch len(orders) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("%s is set to %s.", orders[0].Subject(), orders[0].Level)
	}
	return fmt.Sprintf("Operators have given %d orders for parts of %s's traffic.", len(orders), m.Name)
}

// drains lists the replicas that are out of service by choice, and so are easily forgotten.
func (v *visit) drains(s status.Status) (items []item) {
	seen := map[string]bool{}
	for _, m := range v.pools(s) {
		for _, b := range m.Backends {
			if b.Drain == nil || seen[b.Name] {
				continue
			}
			seen[b.Name] = true
			items = append(items, item{
				Tone: warn, Text: fmt.Sprintf("The replica %s of %s is drained.", b.Name, strings.Join(modelsOn(s, b.Name), ", ")),
				Detail: sentence(v.drainedBy(*b.Drain)), Href: v.link("/operations") + "#replicas", Action: "Replicas",
			})
		}
	}
	return items
}

// spentErrorBudgets goes by the budgets' own window, whatever period the page shows.
func (v *visit) spentErrorBudgets() (items []item) {
	for _, class := range v.report("slo", "by", "class", "from", "", "to", "").Data {
		for _, o := range slo.Objectives {
			if left := class[string(o)+"_budget_left"]; left != "" && left.number() <= 0 {
				items = append(items, item{
					Tone: bad, Text: fmt.Sprintf("The class %s has spent its %s error budget.", class["class"], o),
					Detail: fmt.Sprintf("In the last 30 days %s of its calls met that objective, against a target of %s.",
						percent.format(class[string(o)]), percent.format(class[string(o)+"_target"])),
					Href: v.link("/operations", "period", "30d", "from", "", "to", "") + "#error-budgets", Action: "Error budgets",
				})
			}
		}
	}
	return items
}

func (v *visit) budgetTroubles(s status.Status) (items []item) {
	for _, team := range s.Teams {
		b := team.Budget
		if b == nil || v.team != "" && team.Name != v.team || float64(b.Spent) < nearlySpent*float64(b.USD) {
			continue
		}
		found := item{
			Tone: warn, Text: fmt.Sprintf("Team %s has used %s of its budget.", team.Name, percent.format(share(float64(b.Spent), float64(b.USD)))),
			Detail: fmt.Sprintf("%s of %s for the %s.", dollars.format(value(b.Spent.String())), dollars.format(value(b.USD.String())), b.Per),
			Href:   v.link("/teams") + "#budgets", Action: "Budgets",
		}
		if b.Remaining == 0 {
			found.Tone, found.Text = bad, "Team "+team.Name+" has spent its budget."
		}
		items = append(items, found)
	}
	return items
}

// breaches sums up the scorecard's, which has the details.
func (v *visit) breaches(scores report) []item {
	var numbers []string
	for _, b := range scores.Breaches {
		if number := termOf(b.text("number")); b["scope"] == "total" {
			numbers = append(numbers, fmt.Sprintf("%s: %s, against a threshold of %s.", number.Title, number.unit.format(b["value"]), number.unit.format(b["threshold"])))
		}
	}
	if numbers == nil {
		return nil
	}
	return []item{{Tone: warn, Text: "The scorecard is in breach for this period.", Detail: strings.Join(numbers, " "), Href: v.drill("/scorecard") + "#breaches", Action: "Breaches"}}
}

// replacedSpend says why the scorecard's spend is not that of the bill.
func (v *visit) replacedSpend(scores report) (items []item) {
	for _, r := range scores.ReplacedSpend {
		items = append(items, item{
			Tone: warn, Text: "Imported weekly facts have replaced some of this period's GPU spend.",
			Detail: fmt.Sprintf("%s from weekly facts stands in place of %s that was billed or measured, so the scorecard can differ from the bill.",
				dollars.format(r["imported_usd"]), dollars.format(r["measured_usd"])),
			Href: v.drill("/scorecard") + "#scores", Action: "GPU spend",
		})
	}
	return items
}
