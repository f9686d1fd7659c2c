package report

import (
	"io"
	"math"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// Table is a finished report.
type Table struct {
	columns []column
	rows    [][]cell
	total   []cell  // nil if the rows do not add up to anything
	annexes []annex // further tables, which CSV has no room for
	basis   *basis  // nor for this

	// A table that is too wide for a terminal is shown there as a title and its views.
	title string
	views []annex

	page func(io.Writer) error // writes it as HTML; nil for most reports

	whole *ledger.Sums // of the period, if the report has read them all anyway

	Verdict *Verdict // nil for a report that judges nothing
}

// Verdict counts the objectives that a report's rows had calls for, and those of them in breach.
type Verdict struct{ Judged, Breached int }

type column struct {
	name string
	kind columnKind
}

type columnKind uint8

const (
	numbers columnKind = iota
	texts
	booleans
)

type annex struct {
	name string
	*Table
}

func (t *Table) header() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.name
	}
	return names
}

// addNotes adds a column of text, with a cell for each row.
func (t *Table) addNotes(name string, notes []cell) {
	t.columns, t.total = append(t.columns, column{name, texts}), append(t.total, null)
	for i, note := range notes {
		t.rows[i] = append(t.rows[i], note)
	}
}

// cell is a value as it is written. A report has no empty text, so that can
// stand for null.
type cell string

const null cell = ""

func label(text string) cell      { return cell(text) }
func count(n int64) cell          { return cell(strconv.FormatInt(n, 10)) }
func money(amount meter.USD) cell { return cell(amount.String()) }

// ratio has six decimal places at most.
func ratio(part, whole int64) cell {
	if whole == 0 {
		return null
	}
	millionths := math.Round(float64(part) / float64(whole) * 1e6)
	return cell(strconv.FormatFloat(millionths/1e6, 'f', -1, 64))
}

// millis returns the mean of n times that come to so many microseconds.
func millis(micros, n int64) cell {
	if n == 0 {
		return null
	}
	return ratio(micros/n, 1000)
}

// measure is a column that is worked out from a row's sums.
type measure struct {
	name  string
	value func(ledger.Sums) cell
}

// tabulate makes a row of each group, and a total from all their sums.
func tabulate(by grouping, groups []ledger.Group, measures []measure) *Table {
	row := func(cells []cell, sums ledger.Sums) []cell {
		for _, m := range measures {
			cells = append(cells, m.value(sums))
		}
		return cells
	}
	t := new(Table)
	for _, a := range by {
		kind := texts
		if a.period == nil && a.dimension == ledger.Holdout {
			kind = booleans
		}
		t.columns = append(t.columns, column{a.name, kind})
	}
	for _, m := range measures {
		t.columns = append(t.columns, column{m.name, numbers})
	}
	var total ledger.Sums
	for _, group := range groups {
		t.rows = append(t.rows, row(by.cells(group), group.Sums))
		total.Add(group.Sums)
	}
	t.total = row(make([]cell, len(by)), total)
	return t
}
