package console

import (
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
)

var sixNumbers = []string{
	string(finance.BusyFraction), string(finance.CostPerTask), string(finance.SLOAttainment),
	string(finance.CommitCoverage), string(finance.LeadTimeP50), string(finance.SpendToBudget),
}

const noCosts = "No GPU cost is known for this period. Give the backends their gpu settings, or import a bill below."

// scorecard goes down a level with each filter: from the fleet to its teams, a team's models, and their weeks.
func scorecard(v *visit, p *page) {
	p.Lead = "What the GPUs really cost, and whether they earn it. " + v.dates() + "."
	by := "team"
	if v.seesFleet() && v.team+v.model != "" {
		p.Trail = []link{{Text: "Fleet", Href: v.here("team", "", "model", "")}}
	}
	if v.team != "" {
		by, p.Trail = "model", append(p.Trail, link{v.team, v.here("model", ""), v.model == ""})
	}
	if v.model != "" {
		p.Trail = append(p.Trail, link{Text: v.model, Current: true})
	}
	step := "week"
	if v.end().Sub(v.from) < 5*7*day {
		step = "day"
	}
	scores, trend := v.scores(by), v.scores(step)
	for _, number := range sixNumbers {
		p.Figures = append(p.Figures, v.numberFigure(number, scores, trend.Data, step))
	}
	if items := slices.Concat(v.replacedSpend(scores), v.drains(v.status()), v.spentErrorBudgets()); len(items) > 0 {
		p.add(v.attentionPanel(items))
	}
	p.add(v.breachesPanel(scores, by), v.scoresPanel(scores, by), v.kpisPanel())
	if v.seesFleet() {
		p.add(v.commitmentPanel(), v.importPanel())
	}
}

// scores names the period's end. Without one, the budget would run on to the end of its own month.
func (v *visit) scores(by string) report {
	return v.report("scorecard", "by", by, "to", apiTime(v.through))
}

func (v *visit) numberFigure(number string, scores report, trend []row, step string) figure {
	f := v.figure(number, scores.Total, trend, step)
	if plan := v.cfg.Fleet; plan != nil {
		if limit, ok := plan.Limits[finance.Number(number)]; ok {
			f.Detail = "Threshold " + termOf(number).unit.formatNumber(limit.Threshold)
		}
	}
	judged := []string{number}
	switch total := scores.Total; finance.Number(number) {
	case finance.SpendToBudget:
		if total["gpu_spend_usd"] != "" {
			f.Detail = total.shown("gpu_spend_usd") + " spent"
			if total["budget_usd"] != "" {
				f.Detail += " of " + dollars.format(total["budget_usd"])
			}
		}
	case finance.LeadTimeP50:
		if judged = append(judged, string(finance.LeadTimeP90)); total[number] != "" {
			f.Detail = "p90 " + total.shown(string(finance.LeadTimeP90))
		}
	case finance.BusyFraction:
		if total["estimated_busy_gpu_hours"].number() > 0 {
			f.Detail = "Estimated, at least in part"
		}
	}
	for _, b := range scores.Breaches {
		if b["scope"] == "total" && slices.Contains(judged, b.text("number")) {
			side := "above"
			if finance.Number(number).HasFloor() {
				side = "below"
			} else if b.text("number") != number {
				side = "p90 above"
			}
			f.Tone, f.Detail = bad, "In breach: "+side+" "+termOf(number).unit.format(b["threshold"])
		}
	}
	return f
}

// deeper returns the address of the next level down from a row.
func (v *visit) deeper(by string, name value) string {
	switch {
	case name == "":
		return ""
	case by == "model" && v.model != "":
		return v.drill("/requests")
	}
	return v.here(by, string(name))
}

func (v *visit) breachesPanel(scores report, by string) *panel {
	// A breach of the whole names the teams that drive it, and the next table marks each of them.
	breaches := slices.DeleteFunc(slices.Clone(scores.Breaches), func(part row) bool {
		return part["scope"] != "total" && slices.ContainsFunc(scores.Breaches, func(r row) bool { return r["scope"] == "total" && r["number"] == part["number"] })
	})
	pane := v.table(tableSpec{
		id: "breaches", title: "Breaches", rows: breaches, columns: []string{"scope", "number", "value", "threshold", "owner", "teams", "action"},
		empty: "No number is beyond a threshold. Thresholds, with an owner and an action for each, are set under fleet in the configuration.",
		decorate: func(r row, column string, c *cell) {
			number := termOf(r.text("number"))
			switch column {
			case "scope":
				if r[column] == "total" {
					c.Text = "All"
				} else if r[column] != "(none)" {
					c.Href = v.deeper(by, r[column])
				}
			case "number":
				c.Text = number.Title
			case "value":
				c.Text, c.Tone = number.unit.format(r[column]), bad
			case "threshold":
				c.Text = number.unit.format(r[column])
			}
		},
	})
	packet := changed(v.apiQuery(), "to", apiTime(v.through))
	for _, term := range v.commitmentTerms() {
		packet = changed(packet, term.Name, term.Value)
	}
	pane.Links = []link{{Text: "Review packet", Href: address("/downloads/packet", packet)}}
	return pane
}

func (v *visit) scoresPanel(scores report, by string) *panel {
	columns := slices.Concat([]string{by}, sixNumbers, []string{"qualified_tasks", "gpu_spend_usd"})
	if scores.Total["provider_spend_usd"].number() > 0 {
		columns = append(columns, "provider_spend_usd")
	}
	pane := v.table(tableSpec{
		id: "scores", title: "By " + by, rows: scores.Data, total: scores.Total, empty: noCosts,
		columns: columns,
		decorate: func(r row, column string, c *cell) {
			if column != by {
				markBreach(r, column, c)
			} else if c.Href = v.deeper(by, r[by]); r[by] == "" {
				c.Text = "(no " + by + ")"
			}
		},
	})
	for _, r := range scores.Missing {
		pane.Notes = append(pane.Notes, item{Text: "Missing: " + r.text("input") + ".", Detail: sentence(r.text("remedy"))})
	}
	if v.team != "" {
		pane.More = &link{Text: "See the requests", Href: v.drill("/requests")}
	}
	return pane
}

// markBreach shows the lead time's p90, which has no column, beside the median when it is in breach.
func markBreach(r row, column string, c *cell) {
	const p90 = string(finance.LeadTimeP90)
	switch breaches := r.text("breaches"); {
	case column == string(finance.LeadTimeP50) && strings.Contains(breaches, p90):
		c.Text, c.Tone = c.Text+", p90 "+r.shown(p90), bad
	case strings.Contains(breaches, column):
		c.Tone = bad
	}
}

func (v *visit) kpisPanel() *panel {
	kpis := v.report("kpis", "to", apiTime(v.through))
	return v.table(tableSpec{
		id: "kpis", title: "The seven KPIs", rows: kpis.Data, total: kpis.Total, empty: noCosts,
		columns: []string{
			"model", "cache_hit_rate", "ttft_cost_usd", "tbt_cost_usd", "bandwidth_cost_usd",
			"cost_per_answer_usd", "gpu_cost_per_answer_usd", "serving_cost_per_hour_usd", "productive_runtime",
		},
	})
}
