package report

import (
	"slices"
)

// table is rows of cells under named columns. It knows nothing about the ledger.
type table struct {
	columns []column
	rows    [][]cell
	total   []cell // nil if the rows do not add up to anything
	// upright is set if the rows are too wide for a terminal, which then gets a line for each cell.
	upright bool
}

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

func (t *table) header() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.name
	}
	return names
}

// addNotes adds a column of text, with a cell for each row.
func (t *table) addNotes(name string, notes []cell) {
	t.columns, t.total = append(t.columns, column{name, texts}), append(t.total, null)
	for i, note := range notes {
		t.rows[i] = append(t.rows[i], note)
	}
}

// field is a column and one row's value in it.
type field struct {
	column
	value cell
}

func numberField(name string, value cell) field { return field{column{name, numbers}, value} }

func textField(name string, value cell) field { return field{column{name, texts}, value} }

// tableOfFields returns a table with no rows yet, whose columns are the grouping's and then those of a total.
func tableOfFields(by grouping, total []field) *table {
	t := tabulate(by, nil, nil)
	for _, f := range total {
		t.columns, t.total = append(t.columns, f.column), append(t.total, f.value)
	}
	return t
}

func (t *table) addFields(cells []cell, fields []field) {
	for _, f := range fields {
		cells = append(cells, f.value)
	}
	t.rows = append(t.rows, cells)
}

// narrowed returns the table with only the grouping's columns and some others.
func (t *table) narrowed(by grouping, names ...string) *table {
	narrow, header := &table{rows: make([][]cell, len(t.rows))}, t.header()
	for _, name := range append(by.names(), names...) {
		i := slices.Index(header, name)
		narrow.columns, narrow.total = append(narrow.columns, t.columns[i]), append(narrow.total, t.total[i])
		for r, row := range t.rows {
			narrow.rows[r] = append(narrow.rows[r], row[i])
		}
	}
	return narrow
}
