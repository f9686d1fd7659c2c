package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
)

// commitmentTerms returns the fields in which a user can try other rates than those of the configuration.
func commitmentTerms(plan *finance.Plan, query url.Values) []field {
	terms := []field{
		{Name: "committed_rate", Label: "Committed, $ a GPU-hour"}, {Name: "on_demand_rate", Label: "On demand"},
		{Name: "growth", Label: "Growth", Hint: "1.2 for a fifth more"}, {Name: "committed_gpus", Label: "GPUs committed now"},
	}
	if plan != nil && plan.CommittedRate > 0 {
		terms[0].Hint, terms[1].Hint = plan.CommittedRate.String(), plan.OnDemandRate.String()
	}
	for i, f := range terms {
		terms[i].Value = query.Get(f.Name)
	}
	return terms
}

// commitmentPanel draws how many GPUs were needed for how much of the time. The best commitment is a line across that.
func (c scorecardPage) commitmentPanel() *panel {
	terms, changes := commitmentTerms(c.cfg.Fleet, c.links.query), []string{"team", "", "model", ""}
	for _, term := range terms {
		changes = append(changes, term.Name, term.Value)
	}
	advice, err := c.data.tryReport("commitment", changes...)
	pane := c.ui.table(tableSpec{
		id: "commitment", title: "Demand and commitment", rows: advice.Data, empty: noCosts,
		columns: []string{"gpu_type", "commit_gpus", "present_gpus", "saving_usd", "premium_usd"},
		lead:    "The whole fleet's hours, from the busiest to the quietest. GPUs below the line are needed often enough to pay for a commitment.",
		decorate: func(r row, column string, out *cell) {
			if column == "gpu_type" {
				out.Href = c.links.here("gpu", r.text(column)) + "#commitment"
			}
		},
	})
	pane.Form = c.links.searchForm("Work it out", terms...)
	pane.Form.Action += "#commitment"
	switch {
	case statusOf(err) == http.StatusBadRequest && !slices.ContainsFunc(terms, func(f field) bool { return f.Value != "" }):
		pane.Empty = "Enter the two rates to see how many GPUs to commit to, or set them under fleet in the configuration."
	case statusOf(err) == http.StatusBadRequest:
		pane.Empty = sentence(withFieldLabels(terms, err.Error()))
	case c.data.ok(err) && len(advice.Data) > 0:
		chosen := advice.Data[max(slices.IndexFunc(advice.Data, func(r row) bool { return r.text("gpu_type") == c.links.query.Get("gpu") }), 0)]
		pane.Chart = demandCurve(chosen, advice.Demand)
		if chosen["warning"] != "" {
			pane.Notes = []item{{Tone: warn, Text: withFieldLabels(terms, chosen.text("warning"))}}
		}
	}
	return pane
}

func demandCurve(advice row, demand []row) *chart {
	curve := plot{title: "GPUs needed", unit: amount, series: []series{{name: cmp.Or(advice.text("gpu_type"), "GPUs") + " needed"}}}
	for _, r := range demand {
		if r["gpu_type"] == advice["gpu_type"] {
			curve.labels = append(curve.labels, grouped(100*r["share_of_hours"].number())+"% of hours")
			curve.series[0].values = append(curve.series[0].values, r["gpus"])
		}
	}
	for _, column := range []string{"commit_gpus", "present_gpus"} {
		if advice[column] != "" {
			curve.marks = append(curve.marks, mark{termOf(column).Title + " " + advice.shown(column), advice[column].number()})
		}
	}
	return curve.draw()
}
