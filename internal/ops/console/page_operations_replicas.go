package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

func health(b status.Backend) (string, tone) {
	switch {
	case b.Drain != nil && !b.Healthy:
		return "drained, down", warn
	case b.Drain != nil && b.InFlight > 0:
		return "draining", warn
	case b.Drain != nil:
		return "drained", warn
	case !b.Healthy:
		return "down", bad
	case b.Breaker != "closed":
		return "breaker " + b.Breaker, bad
	}
	return "up", good
}

// modelsOn returns the models that a replica serves. Draining it affects them all.
func modelsOn(s status.Status, replica string) (models []string) {
	for _, m := range s.Models {
		if slices.ContainsFunc(m.Backends, func(b status.Backend) bool { return b.Name == replica }) {
			models = append(models, m.Name)
		}
	}
	return models
}

func (c operationsPage) replicasPanel(s status.Status) *panel {
	var rows []row
	tones := map[value]tone{}
	columns := []string{"backend", "model", "engine", "health", "in_flight", "seats", "pending_tokens", "kv_usage"}
	for _, m := range c.filter.pools(s) {
		for _, b := range m.Backends {
			state, severity := health(b)
			notes := b.Problems
			if b.Drain != nil {
				notes = append([]string{drainedBy(c.times, *b.Drain)}, notes...)
			}
			r := row{
				"backend": value(b.Name), "model": value(m.Name), "engine": value(b.Engine), "health": value(state),
				"in_flight": numeric(b.InFlight), "pending_tokens": numeric(b.PendingTokens), "problems": value(strings.Join(notes, "; ")),
			}
			if b.Concurrency > 0 {
				r["seats"] = numeric(b.Concurrency)
			}
			if b.Metrics != nil {
				r["kv_usage"] = numeric(b.Metrics.KVUsage)
			}
			rows, tones[r["health"]] = append(rows, r), severity
		}
	}
	for _, drain := range s.AbsentDrains {
		rows = append(rows, row{"backend": value(drain.Backend), "health": "drained", "problems": value("in no pool now; " + drainedBy(c.times, drain))})
		tones["drained"] = warn
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r["problems"] != "" }) {
		columns = append(columns, "problems")
	}
	if len(rows) > maxRows { // sort the healthy ones last, as they are the ones to leave out
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a["health"], b["health"]) })
	}
	return c.ui.table(tableSpec{
		id: "replicas", title: "Replicas", rows: rows, columns: columns, empty: "No replica has been found yet.",
		decorate: func(r row, column string, out *cell) {
			switch {
			case column == "health":
				out.Tone = tones[r[column]]
			case column == "backend":
				out.Href = c.links.drill("/requests", "backend", r.text(column))
			case column == "in_flight" && r["seats"] != "":
				out.Bar = bar(r[column].number(), r["seats"].number())
			}
		},
		button: func(r row) *form {
			backend := hidden("backend", r.text("backend"))
			if strings.HasPrefix(r.text("health"), "drain") {
				return c.ui.actionForm("drain", "Restore", backend, hidden("drained", "false"))
			}
			f := c.ui.actionForm("drain", "Drain", backend, hidden("drained", "true"), hidden("reason", ""))
			f.Confirm = fmt.Sprintf("Drain %s? It will finish its requests and get no new ones for %s. Reason:", r["backend"], strings.Join(modelsOn(s, r.text("backend")), ", "))
			return f
		},
	})
}

func drainedBy(times localTime, drain policy.Drain) string {
	return strings.TrimSuffix(fmt.Sprintf("drained by %s at %s: %s", drain.By, times.format(drain.Changed), drain.Reason), ": ")
}
