package answers

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

// Report holds the results of the benchmark.
type Report struct {
	Model string `json:"model"`
	Seed  uint64 `json:"seed"`
	Tasks int    `json:"tasks"`
	Rows  []Row  `json:"data"`
}

// Row is how the model did on one move's tasks, written in one way.
type Row struct {
	Move   string `json:"move"`
	Prompt string `json:"prompt"`
	// Changed counts the prompts that differ from those sent.
	Changed int `json:"changed"`
	Comparison
}

// Comparison sets answers beside those to the same tasks as they were sent.
type Comparison struct {
	Accuracy float64 `json:"accuracy"`
	// Gained and Lost count the tasks that became right, and wrong.
	Gained int `json:"gained"`
	Lost   int `json:"lost"`
	// Difference is in accuracy. Low and High bound it, with 95% confidence.
	Difference float64 `json:"difference"`
	Low        float64 `json:"low"`
	High       float64 `json:"high"`
}

// compare uses Agresti and Min's interval for paired proportions, which holds up when few tasks differ.
func compare(before, after []bool) (c Comparison) {
	right := 0
	for i, isRight := range after {
		switch {
		case isRight && !before[i]:
			c.Gained++
		case !isRight && before[i]:
			c.Lost++
		}
		if isRight {
			right++
		}
	}
	n, net := float64(len(after)), float64(c.Gained-c.Lost)
	centre, margin := net/(n+2), 1.96*math.Sqrt(float64(c.Gained+c.Lost+1)-net*net/(n+2))/(n+2)
	c.Accuracy, c.Difference, c.Low, c.High = float64(right)/n, net/n, max(centre-margin, -1), min(centre+margin, 1)
	return c
}

func (r *Row) verdict() string {
	switch {
	case r.Prompt == control && r.High >= 0:
		return "the control did not fall, so these tasks show nothing"
	case r.Changed == 0:
		return "not rewritten"
	case r.High < 0:
		return "worse"
	case r.Low > 0:
		return "better"
	}
	return "no clear difference"
}

// WriteTable writes the report for a person to read.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, %d tasks for each move\n", r.Model, r.Tasks)
	fmt.Fprintln(table, "Move\tPrompt\tChanged\tRight\tDifference in points (95% interval)\tVerdict")
	for _, row := range r.Rows {
		if row.Prompt == asSent {
			fmt.Fprintf(table, "%s\t%s\t\t%.1f%%\t\t\n", row.Move, row.Prompt, 100*row.Accuracy)
			continue
		}
		fmt.Fprintf(table, "\t%s\t%d\t%.1f%%\t%+.1f (%+.1f to %+.1f)\t%s\n",
			row.Prompt, row.Changed, 100*row.Accuracy, 100*row.Difference, 100*row.Low, 100*row.High, row.verdict())
	}
	return table.Flush()
}
