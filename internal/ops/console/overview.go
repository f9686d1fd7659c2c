package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const noTraffic = "No requests in this period. Point an OpenAI SDK at the gateway's /v1, or choose a longer period."

func overview(v *visit, p *page) {
	p.Lead = "What answers cost, how fast they are, and what needs you."
	step := v.step()
	usage := v.report("usage", "by", step)
	var before row
	if earlier := v.from.Add(-v.end().Sub(v.from)); earlier.Unix() > 0 { // no record is older
		before = v.report("usage", "by", "model", "from", apiTime(earlier), "to", apiTime(v.from)).Total
	}
	compared := func(column, href string, higherIsBetter bool) figure {
		f := v.figure(column, usage.Total, usage.Data, step)
		f.Href = href
		f.Detail, f.Tone = change(column, before, usage.Total, higherIsBetter)
		return f
	}
	saved := v.figure("saved_usd", usage.Total, usage.Data, step)
	if saved.Href = v.drill("/cache"); usage.Total["cost_usd"].number() > 0 {
		saved.Detail = "Beside " + usage.Total.shown("cost_usd") + " spent"
	}
	p.Figures = []figure{
		compared("cost_per_answer_usd", v.drill("/teams"), false), compared("token_hit_rate", v.drill("/cache"), true), v.sloFigure(step), saved,
	}

	attention := v.attentionPanel(v.attention())
	attention.Empty = "Nothing. Replicas are healthy, nothing is degraded, and no budget is close to spent."
	spending := v.stacked("spending", "Cost by team", v.report("usage", "by", step+",team").Data, "cost_usd", "team", noTraffic)
	byModel := v.report("usage", "by", "model")
	p.add(attention, spending, v.table(tableSpec{
		id: "models", title: "Models", rows: byModel.Data, total: byModel.Total, empty: noTraffic,
		columns: []string{"model", "answers", "token_hit_rate", "ttft_mean_ms", "cost_per_answer_usd", "cost_usd", "saved_usd"},
		decorate: func(r row, column string, c *cell) {
			if column == "model" && r[column] != "" {
				c.Href = v.drill("/requests", "model", r.text(column))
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
	direction, feeling := "▼ ", warn
	switch {
	case math.Abs(is/was-1) < noise:
		return "As in the period before", plain
	case is > was:
		direction = "▲ "
	}
	if is > was == higherIsBetter {
		feeling = good
	}
	return direction + by + " on the period before", feeling
}

// sloFigure shows the class that is furthest below its target, since classes are never blended.
func (v *visit) sloFigure(step string) figure {
	judged := slices.DeleteFunc(v.report("slo").Data, func(r row) bool { return r["latency"] == "" })
	if len(judged) == 0 {
		return v.figure("latency", nil, nil, step)
	}
	margin := func(r row) float64 { return r["latency"].number() - r["latency_target"].number() }
	worst := slices.MinFunc(judged, func(a, b row) int { return cmp.Compare(margin(a), margin(b)) })
	trend := slices.DeleteFunc(v.report("slo", "by", "class,"+step).Data, func(r row) bool { return r["class"] != worst["class"] })
	f := v.figure("latency", worst, trend, step)
	f.Definition += " This is the class that is doing worst against its target."
	f.Href, f.Tone = v.drill("/operations"), good
	if f.Detail = fmt.Sprintf("%s, whose target is %s", worst["class"], worst.shown("latency_target")); margin(worst) < 0 {
		f.Detail, f.Tone = fmt.Sprintf("%s is below its target of %s", worst["class"], worst.shown("latency_target")), bad
	}
	return f
}
