package result

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

// WriteTable writes a row for each summary, and then what a reader must know to trust them.
func WriteTable(w io.Writer, rows []Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tRequests\tRefused\tFailed\tHit rate\tIn SLO\tTTFT ms p50/95/99\tTBT ms p50/95/99\t$/answer")
	for _, s := range rows {
		cost := "-"
		if s.CostPerAnswer != nil {
			cost = fmt.Sprintf("%.6f", *s.CostPerAnswer)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s\t%s\n",
			s.Name, s.Requests, s.Refused, s.Failed, Percent(s.HitRate), Percent(&s.InSLO), s.TTFT, s.TBT, cost)
	}
	for _, s := range rows {
		for _, note := range s.Notes() {
			fmt.Fprintf(table, "%s: %s\n", s.Name, note)
		}
	}
	return table.Flush()
}

// Notes returns what the figures alone do not say.
func (s *Summary) Notes() []string {
	var notes []string
	if s.FellBehind {
		notes = append(notes, fmt.Sprintf("the generator fell behind: %d of %d requests left over %v late, one by %.0f ms. "+
			"The load was not as planned, and the times include this machine's own delays", s.Late, s.Requests, lateAfter, s.MaxLag))
	}
	if s.HitRate == nil && s.Answered > 0 {
		notes = append(notes, "no answer reported cached tokens (vLLM needs --enable-prompt-tokens-details)")
	}
	if s.Degraded > 0 {
		notes = append(notes, fmt.Sprintf("%d degraded", s.Degraded))
	}
	if len(s.Models) > 1 {
		notes = append(notes, commonest(s.Models, "answered by ")...)
	}
	return append(notes, commonest(s.Problems, "")...)
}

func commonest(counts map[string]int, prefix string) []string {
	const shown = 5
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var lines []string
	for _, key := range keys[:min(shown, len(keys))] {
		lines = append(lines, fmt.Sprintf("%d × %s%s", counts[key], prefix, key))
	}
	if len(keys) > shown {
		lines = append(lines, fmt.Sprintf("and %d other kinds", len(keys)-shown))
	}
	return lines
}

// Percent formats a share, which may be unknown.
func Percent(share *float64) string {
	if share == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

func (p *Percentiles) String() string {
	if p == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f / %.0f / %.0f", p.P50, p.P95, p.P99)
}

// WriteJSON writes a report in the form that all of them share.
func WriteJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
