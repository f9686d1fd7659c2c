package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const noTraffic = "No requests in this period. Point an OpenAI SDK at the gateway's /v1, or choose a longer period."

// overviewPage shows the headline figures, and what needs attention.
type overviewPage struct {
	*pageContext
	scorecards *scorecardCache
	isRefresh  bool // the page's script is asking, and not the user
}

func (c overviewPage) fill(p *page) {
	p.Lead = "What answers cost, how fast they are, and what needs you."
	step := c.filter.step()
	usage := c.data.report("usage", "by", step)
	var before row
	if earlier := c.filter.from.Add(-c.filter.end().Sub(c.filter.from)); earlier.Unix() > 0 { // no record is older
		before = c.data.report("usage", "by", "model", "from", apiTime(earlier), "to", apiTime(c.filter.from)).Total
	}
	compared := func(column, href string, higherIsBetter bool) figure {
		f := c.filter.figure(column, usage.Total, usage.Data, step)
		f.Href = href
		f.Detail, f.Tone = change(column, before, usage.Total, higherIsBetter)
		return f
	}
	saved := c.filter.figure("saved_usd", usage.Total, usage.Data, step)
	saved.Href = c.links.drill("/cache")
	if usage.Total["cost_usd"].number() > 0 {
		saved.Detail = "Beside " + usage.Total.shown("cost_usd") + " spent"
	}
	p.Figures = []figure{
		compared("cost_per_answer_usd", c.links.drill("/teams"), false), compared("token_hit_rate", c.links.drill("/cache"), true), c.sloFigure(step), saved,
	}

	problems := newAttention(c.pageContext)
	needsAttention := problems.panel(problems.all(c.scorecards.byTeam(c.pageContext, c.isRefresh)))
	needsAttention.Empty = "Nothing. Replicas are healthy, nothing is degraded, and no budget is close to spent."
	spending := stackedChart(c.filter, c.links, "spending", "Cost by team", c.data.report("usage", "by", step+",team").Data, "cost_usd", "team", noTraffic)
	byModel := c.data.report("usage", "by", "model")
	p.add(needsAttention, spending, c.ui.table(tableSpec{
		id: "models", title: "Models", rows: byModel.Data, total: byModel.Total, empty: noTraffic,
		columns: []string{"model", "answers", "token_hit_rate", "ttft_mean_ms", "cost_per_answer_usd", "cost_usd", "saved_usd"},
		decorate: func(r row, column string, out *cell) {
			if column == "model" && r[column] != "" {
				out.Href = c.links.drill("/requests", "model", r.text(column))
			}
		},
	}))
}

// change compares a column with its value in the period before.
func change(column string, before, now row, higherIsBetter bool) (string, tone) {
	was, is := before[column].number(), now[column].number()
	if was == 0 || now[column] == "" {
		return "", plain
	}
	by := percentage(math.Abs(is/was - 1))
	if termOf(column).unit == percent {
		by = significant(100*math.Abs(is-was), 2) + " points"
	}
	const noise = 0.005
	direction, severity := "▼ ", warn
	switch {
	case math.Abs(is/was-1) < noise:
		return "As in the period before", plain
	case is > was:
		direction = "▲ "
	}
	if is > was == higherIsBetter {
		severity = good
	}
	return direction + by + " on the period before", severity
}

// sloFigure shows the class that is furthest below its target, since classes are never blended.
func (c overviewPage) sloFigure(step string) figure {
	judged := slices.DeleteFunc(c.data.report("slo").Data, func(r row) bool { return r["latency"] == "" })
	if len(judged) == 0 {
		return plainFigure("latency", nil)
	}
	margin := func(r row) float64 { return r["latency"].number() - r["latency_target"].number() }
	worst := slices.MinFunc(judged, func(a, b row) int { return cmp.Compare(margin(a), margin(b)) })
	trend := slices.DeleteFunc(c.data.report("slo", "by", "class,"+step).Data, func(r row) bool { return r["class"] != worst["class"] })
	f := c.filter.figure("latency", worst, trend, step)
	f.Definition += " This is the class that is doing worst against its target."
	f.Href, f.Tone = c.links.drill("/operations"), good
	f.Detail = fmt.Sprintf("%s, whose target is %s", worst["class"], worst.shown("latency_target"))
	if margin(worst) < 0 {
		f.Detail, f.Tone = fmt.Sprintf("%s is below its target of %s", worst["class"], worst.shown("latency_target")), bad
	}
	return f
}
