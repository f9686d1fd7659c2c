package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
)

// worthFixing is the share of the last day's cost that mending one cause of misses must gain to be mentioned.
const worthFixing = 0.02

const missesShown = 8

// byGain returns the rows of a report on misses with what each can still gain, the most first and then the dearest.
func byGain(misses report) []row {
	key := func(r row) [3]value { return [3]value{r["team"], r["model"], r["cause"]} }
	gains := map[[3]value]row{}
	for _, gain := range misses.Gains {
		gains[key(gain)] = gain
	}
	rows := slices.DeleteFunc(slices.Clone(misses.Data), func(r row) bool { return r["lost_tokens"].number() == 0 && r["cause"] != value(cache.Unknown) })
	for _, r := range rows {
		if gain := gains[key(r)]; gain != nil {
			r["gainable_usd"], r["gainable_tokens"], r["rule"] = gain["gainable_usd"], gain["gainable_tokens"], gain["rule"]
		} else if r["lost_usd"] != "" {
			r["gainable_usd"] = "0"
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b["gainable_usd"].number(), a["gainable_usd"].number()), cmp.Compare(b["gainable_tokens"].number(), a["gainable_tokens"].number()))
	})
	return rows
}

// gainButton returns the button that mends a row of misses, if the console can.
func (v *visit) gainButton(miss row) *form {
	if miss["rule"] == "" || !v.mayChange() {
		return nil
	}
	return v.action("rule", "Switch on", hidden("id", miss.text("rule")), hidden("enabled", "true"))
}

func (v *visit) missesPanel(misses report, empty string) *panel {
	rows := byGain(misses)
	// The dearest loss is shown even if nothing of it is left to gain, or the page's total would be a riddle.
	if len(rows) > missesShown {
		dearest := slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a["lost_usd"].number(), b["lost_usd"].number()) })
		if i := slices.IndexFunc(rows, func(r row) bool { return r["lost_usd"] == dearest["lost_usd"] }); i >= missesShown {
			rows = slices.Insert(slices.Delete(rows, i, i+1), missesShown-1, dearest)
		}
	}
	spec := tableSpec{
		id: "misses", title: "Misses by cause", rows: rows, most: missesShown, empty: empty, lead: "What can still be gained comes first.",
		columns: []string{"cause", "team", "model", "requests", "lost_tokens", "lost_usd", "gainable_usd", "suggestion"},
		decorate: func(r row, column string, c *cell) {
			if column == "cause" {
				c.Text, c.Href = causeName(r[column]), v.drill("/requests", "team", r.text("team"), "model", r.text("model"), "miss_cause", r.text(column))
			}
		},
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r["rule"] != "" }) {
		spec.button = v.gainButton
	}
	return v.table(spec)
}

// bestGain is the cause of the last day's misses that is most worth mending.
func (v *visit) bestGain() []item {
	from, _ := lately(day, time.Hour)(v.now)
	misses := byGain(v.report("misses", "from", apiTime(from), "to", ""))
	cost := v.report("usage", "by", "model", "from", apiTime(from), "to", "").Total["cost_usd"].number()
	if len(misses) == 0 || misses[0]["gainable_usd"].number() <= worthFixing*cost {
		return nil
	}
	best := misses[0]
	return []item{{
		Tone:   warn,
		Text:   fmt.Sprintf("Team %s could have saved %s on %s's cache misses in the last 24 hours.", best["team"], best.shown("gainable_usd"), best["model"]),
		Detail: causeName(best["cause"]) + ". " + best.text("suggestion"), Form: v.gainButton(best),
		Href: v.link("/cache", "team", best.text("team"), "period", "24h", "from", "", "to", "") + "#misses", Action: "Fix it",
	}}
}
