package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"
)

// Report holds the results of a run.
type Report struct{ rows []row }

// row is one scenario. What was not measured is null.
type row struct {
	Scenario    string   `json:"scenario"`
	Description string   `json:"description"`
	Nginx       *cost    `json:"nginx"`
	Sluice      *cost    `json:"sluice"`
	Ratio       *float64 `json:"ratio"`
	Target      float64  `json:"target"`
	Met         *bool    `json:"met"`
}

// cost is a proxy's CPU time for a request or a chunk, in microseconds.
type cost struct {
	Median float64   `json:"median_us"`
	Rounds []float64 `json:"rounds_us"`
}

func newRow(s scenario, nginx, sluice []time.Duration) row {
	r := row{Scenario: s.name, Description: s.description, Nginx: newCost(nginx), Sluice: newCost(sluice), Target: s.target}
	if r.Nginx != nil && r.Sluice != nil {
		ratio := math.Round(100*r.Sluice.Median/r.Nginx.Median) / 100
		r.Ratio, r.Met = &ratio, new(ratio <= s.target)
	}
	return r
}

func newCost(rounds []time.Duration) *cost {
	if len(rounds) == 0 {
		return nil
	}
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	sorted := slices.Sorted(slices.Values(rounds))
	c := &cost{Median: microseconds((sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2)}
	for _, round := range rounds {
		c.Rounds = append(c.Rounds, microseconds(round))
	}
	return c
}

// WriteTable writes the medians for a person to read.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "CPU time\tnginx\tSluice\tRatio\tTarget")
	for _, row := range r.rows {
		ratio, verdict := "-", ""
		if row.Ratio != nil {
			ratio, verdict = fmt.Sprintf("%.2f×", *row.Ratio), " missed"
			if *row.Met {
				verdict = " met"
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%g×%s\n", row.Description, row.Nginx, row.Sluice, ratio, row.Target, verdict)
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

func (c *cost) String() string {
	if c == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f µs", c.Median)
}
