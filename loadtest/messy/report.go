package messy

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// target is the share of the tidy hit rate that mode auto should reach.
const target = 0.95

// Report holds the results of the benchmark.
type Report struct {
	Simulated bool      `json:"simulated"`
	Rows      []modeRow `json:"data"` // the first is the tidy traffic
	Target    float64   `json:"target"`
	// Met says that auto reached the target on every seed, with every request
	// answered and no line lost. It is nil if auto was not run.
	Met *bool `json:"met"`
}

// modeRow is one arm over all seeds together.
type modeRow struct {
	result.Summary
	Seeds       []result.Summary `json:"seeds"`
	OfTidy      *float64         `json:"of_tidy"`
	SeedsOfTidy []*float64       `json:"seeds_of_tidy"`
	Lines       systemLines      `json:"system_lines"`
}

func (r *Report) add(row modeRow, a arm) {
	tidy := row
	if !a.tidy {
		tidy = r.Rows[0]
	}
	row.OfTidy = row.HitRateOver(tidy.Summary)
	met := row.Answered == row.Requests && tidy.Answered == tidy.Requests && row.Lines.Lost+row.Lines.Unknown == 0
	for i, seed := range row.Seeds {
		ratio := seed.HitRateOver(tidy.Seeds[i])
		row.SeedsOfTidy = append(row.SeedsOfTidy, ratio)
		met = met && ratio != nil && *ratio >= target
	}
	if a.mode == "auto" {
		r.Met = &met
	}
	r.Rows = append(r.Rows, row)
}

// WriteTable writes the report for a person to read.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Simulated engines\tAnswered\tHit rate\tOf tidy\tBy seed\tSystem lines lost")
	for _, row := range r.Rows {
		seeds := make([]string, len(row.SeedsOfTidy))
		for i, ratio := range row.SeedsOfTidy {
			seeds[i] = result.Percent(ratio)
		}
		fmt.Fprintf(table, "%s\t%d of %d\t%s\t%s\t%s\t%d of %d\n", row.Name, row.Answered, row.Requests,
			result.Percent(row.HitRate), result.Percent(row.OfTidy), strings.Join(seeds, ", "), row.Lines.Lost, row.Lines.Checked)
	}
	for _, row := range r.Rows {
		for _, note := range row.Notes() {
			fmt.Fprintf(table, "%s: %s\n", row.Name, note)
		}
		if row.Lines.Unknown > 0 {
			fmt.Fprintf(table, "%s: %d requests reached an engine changed beyond recognition\n", row.Name, row.Lines.Unknown)
		}
	}
	if r.Met != nil {
		verdict := "missed"
		if *r.Met {
			verdict = "met"
		}
		fmt.Fprintf(table, "Target, auto at %.0f%% of tidy on every seed with no line lost: %s\n", 100*r.Target, verdict)
	}
	return table.Flush()
}
