package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	operationsPeriod = "1h"
	// latest is how many requests show what the traffic is like now.
	latest = 100
)

func operations(v *visit, p *page) {
	p.Lead = "The pools as they are now, and the switch that steers them."
	s := v.status()
	pools := v.pools(s)
	traffic, queues := v.trafficPanel(), v.queuesPanel(pools)
	traffic.Half, queues.Half = true, true
	summary := v.poolsPanel(pools)
	summary.Items = v.troubles(s)
	p.add(summary, v.switchPanel(pools), traffic, queues)
	p.add(v.objectivePanels()...)
	if v.seesFleet() {
		p.add(v.replicasPanel(s))
	}
	p.add(v.auditPanel())
}

func levelTone(level string) tone {
	switch policy.Level(level) {
	case policy.Normal, policy.Auto:
		return good
	case policy.Shed:
		return bad
	}
	return warn
}

func (v *visit) poolsPanel(pools []status.Model) *panel {
	var rows []row
	var why []item
	for _, m := range pools {
		inFlight := 0
		for _, class := range m.Classes {
			inFlight += class.InFlight
		}
		rows = append(rows, row{
			"model": value(m.Name), "level": value(m.Level), "mode": value(m.Mode), "in_flight": numeric(inFlight), "queued": numeric(m.Queued),
			"load": numeric(m.Scaling.Load), "replicas": numeric(m.Scaling.Replicas), "desired_replicas": numeric(m.Scaling.DesiredReplicas),
		})
		if m.Level != string(policy.Normal) && len(m.Orders) == 0 || m.Scaling.Replicas == 0 {
			why = append(why, item{Tone: warn, Text: m.Name, Detail: v.explanation(m.Explanation...)})
		}
	}
	pane := v.table(tableSpec{
		id: "pools", title: "Pools", rows: rows, empty: "There are no models yet.",
		columns: []string{"model", "level", "mode", "in_flight", "queued", "load", "replicas", "desired_replicas"},
		decorate: func(r row, column string, c *cell) {
			if column == "level" {
				c.Tone = levelTone(r.text(column))
			}
		},
	})
	pane.Notes = why
	return pane
}

func (v *visit) switchPanel(pools []status.Model) *panel {
	var rows []row
	for _, m := range pools {
		for _, o := range m.Orders {
			r := row{
				"model": value(o.Model), "level": value(o.Level), "team": value(o.Team), "class": value(o.Class),
				"until": timeValue(o.Until), "by": value(o.By), "reason": value(o.Reason),
			}
			if admin.MayEnd(v.cfg.Admin.Tokens, v.token, o) {
				r["since"] = value(o.Since.Format(time.RFC3339Nano)) // by which End names this very order
			}
			rows = append(rows, r)
		}
	}
	pane := v.table(tableSpec{
		id: "switch", title: "Degradation switch", rows: rows, columns: []string{"model", "level", "team", "class", "until", "by", "reason"},
		lead: "An order takes effect at once, on every gateway and for requests that already wait. The other steps stay automatic.",
		decorate: func(r row, column string, c *cell) {
			switch {
			case column == "level":
				c.Tone = levelTone(r.text(column))
			case r[column] == "" && (column == "team" || column == "class"):
				c.Text = "all"
			case r[column] == "" && column == "until":
				c.Text = "changed"
			}
		},
		button: func(r row) *form {
			if r["since"] == "" {
				return nil
			}
			return v.action("end-order", "End",
				hidden("model", r.text("model")), hidden("team", r.text("team")), hidden("class", r.text("class")), hidden("since", r.text("since")))
		},
	})
	team := choice("team", "Team", v.team, "All teams", v.teamNames()...)
	levels := []option{
		{"delay", "Delay background work"}, {"trim", "Trim answers"}, {"downshift", "Downshift"},
		{"shed", "Shed lower classes"}, {"off", "Off: only queue"}, {"auto", "Automatic"},
	}
	if !v.seesFleet() {
		team, levels = hidden("team", v.token.Team), slices.DeleteFunc(levels, func(o option) bool { return o.Value == string(policy.Off) })
	}
	pane.Form = v.action("degrade", "Apply",
		choice("model", "Model", v.model, "", v.modelNames()...),
		field{Name: "level", Label: "Level", Value: "downshift", Options: levels},
		team, choice("class", "Class", "", "All classes", slices.Sorted(maps.Keys(v.cfg.Classes))...),
		field{Name: "for", Label: "For", Value: "30m", Options: []option{
			{"1m", "1 minute"}, {"5m", "5 minutes"}, {"30m", "30 minutes"}, {"2h", "2 hours"}, {"8h", "8 hours"}, {"24h", "24 hours"}, {"", "Until changed"},
		}},
		field{Name: "reason", Label: "Reason", Hint: "For the audit log", Wide: true},
	)
	return pane
}

// trafficPanel shows at once what a change of level has done.
func (v *visit) trafficPanel() *panel {
	records, _, err := v.records(changed(url.Values{}, "team", v.team, "limit", strconv.Itoa(latest)))
	v.ok(err)
	records = slices.DeleteFunc(records, func(r row) bool {
		return v.model != "" && r.text("model_requested") != v.model && r.text("model") != v.model
	})
	type kind struct{ asked, served, fate value }
	counts := map[kind]float64{}
	for _, r := range records {
		counts[kind{r["model_requested"], r["model"], fate(r)}]++
	}
	empty := "No requests yet."
	if v.model != "" {
		empty = "None of them was for " + v.model + "."
	}
	var rows []row
	for k, n := range counts {
		rows = append(rows, row{"model_requested": k.asked, "served_by": k.served, "result": k.fate, "share": share(n, float64(len(records)))})
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a["model_requested"], b["model_requested"]), cmp.Compare(a["result"], b["result"]), cmp.Compare(a["served_by"], b["served_by"]))
	})
	return v.table(tableSpec{
		id: "traffic", title: "The latest " + strconv.Itoa(latest) + " requests", rows: rows, empty: empty,
		columns: []string{"model_requested", "served_by", "result", "share"},
		decorate: func(r row, column string, c *cell) {
			switch column {
			case "share":
				c.Bar = bar(r[column].number(), 1)
			case "result":
				c.Tone = fateTone(r[column])
			}
		},
	})
}

func (v *visit) queuesPanel(pools []status.Model) *panel {
	var rows []row
	for _, m := range pools {
		for _, c := range m.Classes {
			rows = append(rows, row{
				"model": value(m.Name), "class": value(c.Name), "in_flight": numeric(c.InFlight), "queued": numeric(c.Queued),
				"queue_age_ms": numeric(c.QueueAgeMS), "waits_for": value(c.WaitsFor),
			})
		}
	}
	return v.table(tableSpec{
		id: "queues", title: "Queues by class", rows: rows, empty: "No class has had a request in the last 30 seconds.",
		columns: []string{"model", "class", "in_flight", "queued", "queue_age_ms", "waits_for"},
		decorate: func(r row, column string, c *cell) {
			if column == "waits_for" && r[column] == value(policy.Unproven) {
				c.Text = "seats, it seems"
			} else if column == "queue_age_ms" && r["queued"] == "0" {
				c.Text = null
			}
		},
	})
}

func (v *visit) objectivePanels() []*panel {
	classes := v.report("slo").Data
	return []*panel{
		v.table(tableSpec{
			id: "latency", title: "Latency", rows: classes, empty: noTraffic,
			columns: []string{"class", "requests", "queue_p95_ms", "ttft_p50_ms", "ttft_p95_ms", "ttft_p99_ms", "tbt_p50_ms", "tbt_p99_ms", "total_p99_ms", "degraded_share"},
			decorate: func(r row, column string, c *cell) {
				if column == "class" {
					c.Href = v.drill("/requests", "class", r.text(column))
				}
			},
		}),
		v.table(tableSpec{
			id: "error-budgets", title: "Error budgets", rows: classes, empty: noTraffic,
			columns: []string{"class", "latency", "latency_target", "latency_budget_left", "latency_burn_1h", "availability", "availability_budget_left"},
			decorate: func(r row, column string, c *cell) {
				switch n := r[column].number(); {
				case r[column] == "":
				case strings.HasSuffix(column, "_budget_left"):
					if c.Bar = bar(n, 1); n <= 0 {
						c.Text, c.Tone = "spent", bad
					}
				case column == "latency" && n < r["latency_target"].number():
					c.Tone, c.Href = bad, v.drill("/requests", "class", r.text("class"), "within_slo", "false")
				case column == "availability" && n < r["availability_target"].number():
					c.Tone = bad
				}
			},
		}),
	}
}
