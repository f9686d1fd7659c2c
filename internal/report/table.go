package report

import (
	"math"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// Table is a finished report.
type Table struct {
	columns []string
	labels  int // how many columns, from the left, hold text; the rest hold numbers
	rows    [][]cell
	total   []cell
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
	t := &Table{columns: by.names(), labels: len(by)}
	for _, m := range measures {
		t.columns = append(t.columns, m.name)
	}
	var total ledger.Sums
	for _, group := range groups {
		t.rows = append(t.rows, row(by.cells(group), group.Sums))
		total.Add(group.Sums)
	}
	t.total = row(make([]cell, len(by)), total)
	return t
}
