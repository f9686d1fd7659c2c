package habits

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// These are the shares of the tidy twin's hit rate that auto should reach.
const (
	target      = 0.95
	habitTarget = 0.90
)

// Report holds the results of the benchmark.
type Report struct {
	Simulated   bool         `json:"simulated"`
	Seed        uint64       `json:"seed"`
	Target      float64      `json:"target"`
	HabitTarget float64      `json:"habit_target"`
	Comparisons []comparison `json:"data"`
}

// comparison is the three arms under one chat template.
type comparison struct {
	ChatTemplate ChatTemplate `json:"chat_template"`
	Overall      hitRates     `json:"overall"`
	Habits       []habitRates `json:"habits"`
	Arms         []armSummary `json:"arms"`
	// Met says that auto reached both targets, with every request answered and nothing lost.
	Met bool `json:"met"`
}

// hitRates are the token hit rates of some of the traffic.
type hitRates struct {
	Name       string   `json:"name"`
	Tidy       *float64 `json:"tidy"`
	Off        *float64 `json:"off"`
	Auto       *float64 `json:"auto"`
	OffOfTidy  *float64 `json:"off_of_tidy"`
	AutoOfTidy *float64 `json:"auto_of_tidy"`
}

type habitRates struct {
	hitRates
	Forms []hitRates `json:"forms"`
}

type armSummary struct {
	result.Summary
	Delivery delivery `json:"delivery"`
}

func compare(template ChatTemplate, chats [][]*chat, outcomes [arms]outcome) comparison {
	// summary sums up a range of the applications.
	summary := func(a arm, from, to int) result.Summary {
		return result.Summarize(a.String(), slices.Concat(outcomes[a].observations[from:to]...), result.Terms{})
	}
	rates := func(name string, from, to int) hitRates {
		tidy, off, auto := summary(tidyArm, from, to), summary(offArm, from, to), summary(autoArm, from, to)
		return hitRates{name, tidy.HitRate, off.HitRate, auto.HitRate, off.HitRateOver(tidy), auto.HitRateOver(tidy)}
	}
	c := comparison{ChatTemplate: template, Overall: rates("Overall", 0, len(chats))}
	c.Met = c.Overall.reach(target)
	forms := len(chats) / len(catalog)
	for i, h := range catalog {
		row := habitRates{hitRates: rates(h.name, i*forms, (i+1)*forms)}
		for app := i * forms; app < (i+1)*forms; app++ {
			row.Forms = append(row.Forms, rates(chats[app][0].app.form.name, app, app+1))
		}
		c.Habits, c.Met = append(c.Habits, row), c.Met && row.reach(habitTarget)
	}
	for a := range arms {
		s := armSummary{summary(a, 0, len(chats)), outcomes[a].delivery}
		c.Arms, c.Met = append(c.Arms, s), c.Met && s.Answered == s.Requests && s.Delivery.intact()
	}
	return c
}

func (r *hitRates) reach(share float64) bool { return r.AutoOfTidy != nil && *r.AutoOfTidy >= share }

// WriteTable writes the report for a person to read.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i := range r.Comparisons {
		if i > 0 {
			fmt.Fprintln(table)
		}
		r.Comparisons[i].write(table)
	}
	return table.Flush()
}

func (c *comparison) write(table io.Writer) {
	fmt.Fprintf(table, "Simulated engines, %s\tTidy\tOff\tAuto\tOff, of tidy\tAuto, of tidy\tTarget\tWeakest form\n", c.ChatTemplate)
	row := func(r hitRates, share float64, last string) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.Name, result.Percent(r.Tidy), result.Percent(r.Off), result.Percent(r.Auto),
			result.Percent(r.OffOfTidy), result.Percent(r.AutoOfTidy), verdict(r.reach(share)), last)
	}
	for _, h := range c.Habits {
		weakest := h.Forms[0]
		for _, f := range h.Forms[1:] {
			if weakest.AutoOfTidy != nil && !f.reach(*weakest.AutoOfTidy) {
				weakest = f
			}
		}
		row(h.hitRates, habitTarget, result.Percent(weakest.AutoOfTidy)+" ("+weakest.Name+")")
	}
	row(c.Overall, target, "")
	for _, a := range c.Arms {
		d := a.Delivery
		fmt.Fprintf(table, "%s: %d of %d requests answered, %d of %d lines lost, %d instructions out of the system role\n",
			a.Name, a.Answered, a.Requests, d.Lost, d.Lines, d.Demoted)
		if d.Unknown > 0 {
			fmt.Fprintf(table, "%s: %d requests reached an engine changed beyond recognition\n", a.Name, d.Unknown)
		}
		for _, note := range a.Notes() {
			fmt.Fprintf(table, "%s: %s\n", a.Name, note)
		}
	}
	fmt.Fprintf(table, "Target, auto at %.0f%% of tidy overall and %.0f%% for each habit, with nothing lost: %s\n", 100*target, 100*habitTarget, verdict(c.Met))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}
