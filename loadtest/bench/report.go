package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

// Report holds the results of a run.
type Report struct{ rows []row }

// row is one scenario. What was not measured is null.
type row struct {
	Scenario    string   `json:"scenario"`
	Description string   `json:"description"`
	Unit        string   `json:"unit"`
	Growth      bool     `json:"growth"`
	Baseline    *figure  `json:"baseline"` // nginx; for growth, Sluice with less work
	Sluice      *figure  `json:"sluice"`
	Ratio       *float64 `json:"ratio"`
	Target      float64  `json:"target"`
	Met         *bool    `json:"met"`
}

type figure struct {
	Median float64   `json:"median"`
	Rounds []float64 `json:"rounds"`
}

func newRow(s scenario, baseline, sluice []float64) row {
	r := row{
		Scenario: s.name, Description: s.description, Unit: s.gauge.unit, Growth: s.growth(),
		Baseline: newFigure(baseline), Sluice: newFigure(sluice), Target: s.target,
	}
	if r.Baseline != nil && r.Sluice != nil && r.Baseline.Median > 0 {
		ratio := math.Round(100*r.Sluice.Median/r.Baseline.Median) / 100
		r.Ratio, r.Met = &ratio, new(ratio <= s.target)
	}
	return r
}

func newFigure(rounds []float64) *figure {
	if len(rounds) == 0 {
		return nil
	}
	return &figure{median(rounds), rounds}
}

// WriteTable writes the medians for a person to read.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for i, row := range r.rows {
		switch {
		case i == 0 && !row.Growth:
			fmt.Fprintln(table, "Beside nginx\tnginx\tSluice\tRatio\tTarget")
		case row.Growth && (i == 0 || !r.rows[i-1].Growth):
			fmt.Fprintln(table, "CPU time, as the work grows\tLess\tMore\tRatio\tTarget")
		}
		ratio, verdict := "-", ""
		if row.Ratio != nil {
			ratio, verdict = fmt.Sprintf("%.2f×", *row.Ratio), " missed"
			if *row.Met {
				verdict = " met"
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%g×%s\n", row.Description, row.Baseline.in(row.Unit), row.Sluice.in(row.Unit), ratio, row.Target, verdict)
	}
	return table.Flush()
}

// WriteJSON writes the medians and every round.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Data []row `json:"data"`
	}{r.rows})
}

func (f *figure) in(unit string) string {
	if f == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f %s", f.Median, unit)
}
