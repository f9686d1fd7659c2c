package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

// csvColumn returns the cells of one column of a CSV table, sorted.
func csvColumn(t *testing.T, table, name string) (cells []string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], name) {
		t.Fatalf("there is no column %s (%v) in:\n%s", name, err, table)
	}
	for _, row := range rows[1:] {
		cells = append(cells, row[slices.Index(rows[0], name)])
	}
	slices.Sort(cells)
	return cells
}

// The report goes through the admin API, so this covers a dimension's whole way from a record's JSON.
func TestEveryDimensionReachesReportsExportsAndHelp(t *testing.T) {
	t.Parallel()
	const start = `{"v":1,"time":"2026-03-02T09:00:00Z","result":"answered"`
	labelled, want := start+`,"id":"labelled"`, map[meter.Dimension][]string{}
	for _, d := range meter.Dimensions() {
		if d.IsBoolean() {
			labelled += fmt.Sprintf(`,%q:true`, d.Member())
			want[d] = []string{"false", "true"}
		} else {
			labelled += fmt.Sprintf(`,%q:"my-%s"`, d.Member(), d)
			want[d] = []string{"", "my-" + d.String()}
		}
	}
	dir := t.TempDir()
	importText(t, dir, "journal", labelled+"}\n"+start+`,"id":"blank"}`)

	export := sluice(t, "export", "records", "--data-dir", dir)
	groupings := strings.Fields(helpOf(t, "report", "by"))
	for _, d := range meter.Dimensions() {
		usage := sluice(t, "report", "usage", "--by", d.String(), "--format", "csv", "--data-dir", dir)
		if got := csvColumn(t, usage, d.String()); !slices.Equal(got, want[d]) {
			t.Errorf("the report by %s has %q, want %q", d, got, want[d])
		}
		if got := csvColumn(t, export, d.Member()); !slices.Equal(got, want[d]) {
			t.Errorf("the export's %s has %q, want %q", d.Member(), got, want[d])
		}
		if !slices.Contains(groupings, d.String()+",") {
			t.Errorf("the help does not list %s", d)
		}
	}
}

func helpOf(t *testing.T, command, flag string) string {
	t.Helper()
	for _, c := range newParser(t.Context(), io.Discard, io.Discard).Model.Children {
		for _, f := range c.Flags {
			if c.Name == command && f.Name == flag {
				return f.Help
			}
		}
	}
	t.Fatalf("sluice %s has no --%s", command, flag)
	return ""
}
