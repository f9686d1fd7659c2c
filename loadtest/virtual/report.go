package virtual

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// Report sets Sluice's rule beside the baselines.
type Report struct {
	Simulated bool      `json:"simulated"`
	Rate      float64   `json:"rate"`
	Speeds    []float64 `json:"replica_speeds"`
	Rows      []ruleRow `json:"data"` // Sluice's is the last

	// The best baseline by one measure need not be the best by the other.
	HitRate lead `json:"hit_rate_against_best"`
	Misses  lead `json:"slo_misses_against_best"`
}

// ruleRow is one rule over all seeds together.
type ruleRow struct {
	result.Summary
	Seeds  []result.Summary `json:"seeds"`
	Served []int            `json:"served"` // requests by replica
}

// lead is Sluice's figure over a baseline's, or nil if that is zero.
type lead struct {
	Baseline string     `json:"baseline"`
	Overall  *float64   `json:"ratio"`
	Seeds    []*float64 `json:"seeds"`
}

func newRow(name string, runs []Run, terms result.Terms) ruleRow {
	row := ruleRow{Served: make([]int, len(runs[0].Served))}
	var all []result.Observation
	for _, run := range runs {
		all = append(all, run.Observations...)
		row.Seeds = append(row.Seeds, result.Summarize(name, run.Observations, terms))
		for i, n := range run.Served {
			row.Served[i] += n
		}
	}
	row.Summary = result.Summarize(name, all, terms)
	return row
}

func hitRate(s result.Summary) float64 { return *cmp.Or(s.HitRate, new(0.0)) }
func misses(s result.Summary) float64  { return 1 - s.InSLO }

func newReport(e Experiment, rows []ruleRow) *Report {
	baselines, ours := rows[:len(rows)-1], rows[len(rows)-1]
	mostHits := slices.MaxFunc(baselines, func(a, b ruleRow) int { return cmp.Compare(hitRate(a.Summary), hitRate(b.Summary)) })
	mostInSLO := slices.MaxFunc(baselines, func(a, b ruleRow) int { return cmp.Compare(a.InSLO, b.InSLO) })
	return &Report{
		Simulated: true, Rate: e.Setup.Rate, Speeds: e.Setup.Speeds, Rows: rows,
		HitRate: newRatio(ours, mostHits, hitRate), Misses: newRatio(ours, mostInSLO, misses),
	}
}

func newRatio(ours, theirs ruleRow, measure func(result.Summary) float64) lead {
	over := func(a, b result.Summary) *float64 {
		if measure(b) == 0 {
			return nil
		}
		return new(measure(a) / measure(b))
	}
	r := lead{Baseline: theirs.Name, Overall: over(ours.Summary, theirs.Summary)}
	for i := range ours.Seeds {
		r.Seeds = append(r.Seeds, over(ours.Seeds[i], theirs.Seeds[i]))
	}
	return r
}

func (r lead) String() string {
	if r.Overall == nil {
		return "the best baseline has none"
	}
	seeds := make([]string, len(r.Seeds))
	for i, ratio := range r.Seeds {
		seeds[i] = result.Percent(ratio)
	}
	return fmt.Sprintf("%s of the best baseline's, %s (by seed: %s)", result.Percent(r.Overall), r.Baseline, strings.Join(seeds, ", "))
}

// WriteTable writes the report for a person to read.
func (r *Report) WriteTable(w io.Writer) error {
	ours := r.Rows[len(r.Rows)-1]
	fmt.Fprintf(w, "Simulated in virtual time. Replicas: %d. Rate: %g. Seeds: %d, summed.\n\n", len(r.Speeds), r.Rate, len(ours.Seeds))
	summaries := make([]result.Summary, len(r.Rows))
	for i, row := range r.Rows {
		summaries[i] = row.Summary
	}
	if err := result.WriteTable(w, summaries); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nSluice's hit rate: %v\nSluice's SLO misses: %v\nSluice's requests by replica: %v\n", r.HitRate, r.Misses, ours.Served)
	return err
}
