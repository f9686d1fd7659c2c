package largeledger

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// WriteTable writes the report for people.
func (r *Report) WriteTable(w io.Writer) error {
	const megabyte = 1e6
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%d made-up records over a quarter, of %d teams and %d models.\n\n\tMedian\tSlowest\n", r.Records, teams, models)
	for _, timed := range r.Reports {
		fmt.Fprintf(out, "%s\t%.2f s\t%.2f s\n", timed.Command, timed.Median, timed.Slowest)
	}
	e := r.Export
	if e.Bytes > 0 {
		fmt.Fprintf(out, "\nThe export: %.0f MB in %.0f s, with a peak of %.0f MB in the command.", float64(e.Bytes)/megabyte, e.Seconds, float64(e.CommandBytes)/megabyte)
	}
	fmt.Fprintf(out, "\nThe gateway's peak memory: %.0f MB.\n\n", float64(e.GatewayBytes)/megabyte)
	fmt.Fprintln(out, "Calls\tMade\tFailed\tp50\tp99")
	row := func(name string, c callTimes) {
		fmt.Fprintf(out, "%s\t%d\t%d\t%.1f ms\t%.1f ms\n", name, c.Made, c.Failed, c.P50, c.P99)
	}
	row("before", r.Quiet)
	row("meanwhile", r.Busy)
	return out.Flush()
}
