package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/cache"
)

var causeNames = map[cache.Cause]string{
	cache.NewPrompt: "New prompt", cache.ToolOrder: "Tools in another order", cache.ToolsChanged: "Tools changed",
	cache.SchemaOrder: "Schema in another order", cache.Volatile: "A line that keeps changing", cache.SystemChanged: "System prompt changed",
	cache.HistoryRewritten: "History rewritten", cache.Evicted: "Evicted", cache.RoutedAway: "Routed away",
	cache.ModelSwitched: "Model switched", cache.TooShort: "Too short", cache.Unknown: "Not known",
}

func causeName(cause value) string {
	return cmp.Or(causeNames[cache.Cause(cause)], word.format(cause))
}

func cachePage(v *visit, p *page) {
	p.Lead = "Why prompts missed the prefix cache, what that cost, and how to fix it."
	step := v.step()
	usage, misses := v.report("usage", "by", step), v.report("misses")
	byTime := slices.DeleteFunc(v.report("misses", "by", step).Data, func(r row) bool { return r["lost_tokens"].number() == 0 })
	lost := v.figure("lost_usd", misses.Total, byTime, step)
	if part := share(misses.Total["lost_usd"].number(), usage.Total["cost_usd"].number()); part != "" {
		lost.Detail = percent.format(part) + " of all token cost"
	}
	p.Figures = []figure{v.figure("token_hit_rate", usage.Total, usage.Data, step), v.figure("saved_usd", usage.Total, usage.Data, step), lost}

	noLoss := "No prompt missed what it could have hit."
	if len(usage.Data) == 0 {
		noLoss = noTraffic
	} else if usage.Total["token_hit_rate"] == "" {
		noLoss = "No engine said which tokens were cached, so misses are not known."
	}
	overTime := v.stacked("losses", "Lost over time", byTime, "lost_usd", "cause", noLoss)
	if overTime.Chart != nil {
		for i, s := range overTime.Chart.Series {
			overTime.Chart.Series[i].Name = causeName(value(s.Name))
		}
	}
	p.add(v.missesPanel(misses, noLoss), v.rulesPanel(), v.holdoutPanel(misses.Holdout), overTime)
}

const ruleCannotAct = "It moves nothing: none of the team's models has standardize.mode: auto, or a rule in the configuration takes its line first."

// idleRule is the state of a rule that is switched on and can't act.
const idleRule = "idle"

func (v *visit) rulesPanel() *panel {
	rules, err := v.api.Rules(v.r.Context())
	v.ok(err)
	var rows []row
	var notes []item
	for _, rule := range rules.Data {
		if v.team != "" && rule.Team != v.team {
			continue
		}
		models := slices.DeleteFunc(rule.Models, func(model string) bool { return v.model != "" && model != v.model })
		if rule.Enabled && len(models) == 0 {
			rule.State, notes = idleRule, []item{{Tone: warn, Text: "An idle rule can't act here.", Detail: ruleCannotAct}}
		}
		rows = append(rows, row{
			"id": value(rule.ID), "team": value(rule.Team), "pattern": value(rule.Pattern), "state": value(rule.State),
			"acts_on": value(strings.Join(models, ", ")), "since": timeValue(rule.Since), "by": value(rule.By),
		})
	}
	pane := v.table(tableSpec{
		id: "rules", title: "Learned rules", rows: rows, columns: []string{"team", "pattern", "state", "acts_on", "since", "by"},
		lead:  "A rule moves a line that keeps changing to the end of the conversation, so that what follows it can hit.",
		empty: "None yet. With standardize: {mode: auto}, the gateway learns a rule from a handful of a team's prompts.",
		decorate: func(r row, column string, c *cell) {
			if column == "state" {
				c.Tone = map[cache.LineState]tone{cache.On: good, cache.Suggested: warn, idleRule: warn}[cache.LineState(r[column])]
			}
		},
		button: func(r row) *form {
			id := hidden("id", r.text("id"))
			switch {
			case r["state"] == value(cache.On) || r["state"] == idleRule:
				return v.action("rule", "Switch off", id, hidden("enabled", "false"))
			case r["acts_on"] == "":
				return nil
			}
			return v.action("rule", "Switch on", id, hidden("enabled", "true"))
		},
	})
	pane.Notes = notes
	return pane
}

func (v *visit) holdoutPanel(rows []row) *panel {
	for _, r := range rows {
		if r["prompts"] = "standardised"; r["holdout"] == "true" {
			r["prompts"] = "left alone"
		}
	}
	return v.table(tableSpec{
		id: "holdout", title: "With and without standardising", rows: rows,
		columns: []string{"team", "model", "prompts", "requests", "token_hit_rate", "ttft_mean_ms", "cost_per_answer_usd", "pass_rate"},
		empty:   "Set standardize: {holdout: 0.05} on a model or a team, and that share of its conversations is left alone for comparison.",
		decorate: func(r row, column string, c *cell) {
			if column == "token_hit_rate" {
				c.Bar = bar(r[column].number(), 1)
			}
		},
	})
}
