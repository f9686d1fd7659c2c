package soak

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Report is the verdict on a run.
type Report struct {
	Seconds  float64   `json:"seconds"`
	Requests int       `json:"requests"`
	Faults   int       `json:"faults"`
	Reloads  int       `json:"reloads"`
	Checks   []verdict `json:"checks"`
}

// verdict is one thing that must hold. It has failed if it has problems.
type verdict struct {
	Name     string   `json:"name"`
	Found    string   `json:"found"`
	Skipped  bool     `json:"skipped,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

func (c *verdict) failf(format string, args ...any) {
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
}

func (r *Report) add(e *evidence, checks []verdict) {
	r.Seconds += e.duration.Seconds()
	r.Requests += len(e.calls)
	r.Faults += e.faults
	r.Reloads += e.reloads
	r.Checks = append(r.Checks, checks...)
}

// Failed returns the names of the checks that failed.
func (r *Report) Failed() (names []string) {
	for _, c := range r.Checks {
		if len(c.Problems) > 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

// WriteTable writes a row for each check, and then the first problems of each.
func (r *Report) WriteTable(w io.Writer) error {
	const shown = 5
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d requests in %.0f s to simulated engines, with %d faults and %d reloads\n\n", r.Requests, r.Seconds, r.Faults, r.Reloads)
	for _, c := range r.Checks {
		verdict := "ok"
		if c.Skipped {
			verdict = "skipped"
		} else if len(c.Problems) > 0 {
			verdict = "FAILED"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Name, verdict, c.Found)
	}
	for _, c := range r.Checks {
		for _, problem := range c.Problems[:min(shown, len(c.Problems))] {
			fmt.Fprintf(table, "%s: %s\n", c.Name, problem)
		}
		if more := len(c.Problems) - shown; more > 0 {
			fmt.Fprintf(table, "%s: and %d more\n", c.Name, more)
		}
	}
	return table.Flush()
}
