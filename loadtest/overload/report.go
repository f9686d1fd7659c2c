package overload

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// Report is the results of the benchmark.
type Report struct {
	Simulated bool          `json:"simulated"`
	Seed      uint64        `json:"seed"`
	Rows      []scenarioRow `json:"data"`
}

// scenarioRow is one scenario in one variant.
type scenarioRow struct {
	Scenario string         `json:"scenario"`
	Variant  string         `json:"variant"`
	Capacity float64        `json:"capacity_per_second,omitempty"`
	Requests int            `json:"requests"`
	Figures  []judgedFigure `json:"figures"`
	// Each team's requests that had ended when the run did.
	Sluice []result.Summary `json:"sluice"`
	Direct []result.Summary `json:"direct"`
	// FellBehind names the runs whose load was not as planned, even when they were repeated.
	FellBehind []string `json:"generator_fell_behind,omitempty"`
}

func (r *scenarioRow) fill(p *plan, sluice, direct runResult) {
	without := p.judge(direct)
	for i, with := range p.judge(sluice) {
		with.Sluice, with.Direct = with.known(), without[i].known()
		r.Figures = append(r.Figures, with.judgedFigure)
	}
	for i, s := range p.streams {
		r.Requests += len(s.workload)
		r.Sluice, r.Direct = append(r.Sluice, sluice[i].summary()), append(r.Direct, direct[i].summary())
	}
	for i, run := range []runResult{sluice, direct} {
		if run.fellBehind() {
			r.FellBehind = append(r.FellBehind, armName(i > 0))
		}
	}
}

// WriteTable writes each figure beside its target.
func (r *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Scenario\tVariant\tCapacity\tRequests\tFigure\tSluice\tDirect\tTarget")
	for _, row := range r.Rows {
		capacity := "-"
		if row.Capacity > 0 {
			capacity = fmt.Sprintf("%.1f/s", row.Capacity)
		}
		head := fmt.Sprintf("%s\t%s\t%s\t%d", row.Scenario, row.Variant, capacity, row.Requests)
		for _, f := range row.Figures {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", head, f.Name, f.format(f.Sluice), f.format(f.Direct), f.target())
			head = "\t\t\t"
		}
	}
	fmt.Fprintf(table, "The engines are simulated. Seed %d.\n", r.Seed)
	for _, row := range r.Rows {
		for _, arm := range row.FellBehind {
			fmt.Fprintf(table, "%s, %s, %s: the generator fell behind. Run it again with a lower --parallel.\n", row.Scenario, row.Variant, arm)
		}
	}
	return table.Flush()
}
