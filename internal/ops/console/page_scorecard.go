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

// scorecardPage shows the fleet's cost. Each filter goes down one level: from the fleet to its teams, then a
// team's models, then their weeks.
type scorecardPage struct{ *pageContext }

func (c scorecardPage) fill(p *page) {
	p.Lead = "What the GPUs really cost, and whether they earn it. " + c.filter.dates() + "."
	by := "team"
	if c.user.seesFleet() && c.filter.team+c.filter.model != "" {
		p.Trail = []link{{Text: "Fleet", Href: c.links.here("team", "", "model", "")}}
	}
	if c.filter.team != "" {
		by, p.Trail = "model", append(p.Trail, link{c.filter.team, c.links.here("model", ""), c.filter.model == ""})
	}
	if c.filter.model != "" {
		p.Trail = append(p.Trail, link{Text: c.filter.model, Current: true})
	}
	step := "week"
	if c.filter.end().Sub(c.filter.from) < 5*7*day {
		step = "day"
	}
	scores, trend := c.data.scores(by), c.data.scores(step)
	for _, number := range sixNumbers {
		p.Figures = append(p.Figures, c.numberFigure(number, scores, trend.Data, step))
	}
	problems := newAttention(c.pageContext)
	if items := slices.Concat(problems.replacedSpend(scores), problems.drains(c.data.status()), problems.spentErrorBudgets()); len(items) > 0 {
		p.add(problems.panel(items))
	}
	p.add(c.breachesPanel(scores, by), c.scoresPanel(scores, by), c.kpisPanel())
	if c.user.seesFleet() {
		p.add(c.commitmentPanel(), importPanel(c.ui))
	}
}

func (c scorecardPage) numberFigure(number string, scores report, trend []row, step string) figure {
	f := c.filter.figure(number, scores.Total, trend, step)
	if plan := c.cfg.Fleet; plan != nil {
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
		judged = append(judged, string(finance.LeadTimeP90))
		if total[number] != "" {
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
func (c scorecardPage) deeper(by string, name value) string {
	switch {
	case name == "":
		return ""
	case by == "model" && c.filter.model != "":
		return c.links.drill("/requests")
	}
	return c.links.here(by, string(name))
}

func (c scorecardPage) breachesPanel(scores report, by string) *panel {
	// A breach of the whole names the teams that drive it, and the next table marks each of them.
	breaches := slices.DeleteFunc(slices.Clone(scores.Breaches), func(part row) bool {
		return part["scope"] != "total" && slices.ContainsFunc(scores.Breaches, func(r row) bool { return r["scope"] == "total" && r["number"] == part["number"] })
	})
	pane := c.ui.table(tableSpec{
		id: "breaches", title: "Breaches", rows: breaches, columns: []string{"scope", "number", "value", "threshold", "owner", "teams", "action"},
		empty: "No number is beyond a threshold. Thresholds, with an owner and an action for each, are set under fleet in the configuration.",
		decorate: func(r row, column string, out *cell) {
			number := termOf(r.text("number"))
			switch column {
			case "scope":
				if r[column] == "total" {
					out.Text = "All"
				} else if r[column] != "(none)" {
					out.Href = c.deeper(by, r[column])
				}
			case "number":
				out.Text = number.Title
			case "value":
				out.Text, out.Tone = number.unit.format(r[column]), bad
			case "threshold":
				out.Text = number.unit.format(r[column])
			}
		},
	})
	packet := withParams(c.filter.apiQuery(), "to", apiTime(c.filter.through))
	for _, term := range commitmentTerms(c.cfg.Fleet, c.links.query) {
		packet = withParams(packet, term.Name, term.Value)
	}
	pane.Links = []link{{Text: "Review packet", Href: address("/downloads/packet", packet)}}
	return pane
}

func (c scorecardPage) scoresPanel(scores report, by string) *panel {
	columns := slices.Concat([]string{by}, sixNumbers, []string{"qualified_tasks", "gpu_spend_usd"})
	if scores.Total["provider_spend_usd"].number() > 0 {
		columns = append(columns, "provider_spend_usd")
	}
	pane := c.ui.table(tableSpec{
		id: "scores", title: "By " + by, rows: scores.Data, total: scores.Total, empty: noCosts,
		columns: columns,
		decorate: func(r row, column string, out *cell) {
			if column != by {
				markBreach(r, column, out)
			} else if out.Href = c.deeper(by, r[by]); r[by] == "" {
				out.Text = "(no " + by + ")"
			}
		},
	})
	for _, r := range scores.Missing {
		pane.Notes = append(pane.Notes, item{Text: "Missing: " + r.text("input") + ".", Detail: sentence(r.text("remedy"))})
	}
	if c.filter.team != "" {
		pane.More = &link{Text: "See the requests", Href: c.links.drill("/requests")}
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

func (c scorecardPage) kpisPanel() *panel {
	kpis := c.data.report("kpis", "to", apiTime(c.filter.through))
	return c.ui.table(tableSpec{
		id: "kpis", title: "The seven KPIs", rows: kpis.Data, total: kpis.Total, empty: noCosts,
		columns: []string{
			"model", "cache_hit_rate", "ttft_cost_usd", "tbt_cost_usd", "bandwidth_cost_usd",
			"cost_per_answer_usd", "gpu_cost_per_answer_usd", "serving_cost_per_hour_usd", "productive_runtime",
		},
	})
}
