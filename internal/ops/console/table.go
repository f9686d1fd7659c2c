package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// mostRows is how many a page shows of one table. Its download has them all.
const mostRows = 200

// row is a row of a report, by column. Which columns it has depends on how the report was grouped.
type row map[string]value

// value is exact, as the API wrote it. The empty value is null.
type value string

// UnmarshalJSON also flattens a record's lists and tags.
func (v *value) UnmarshalJSON(text []byte) (err error) {
	var parts []string
	switch text[0] {
	case 'n':
	case '"':
		return json.Unmarshal(text, (*string)(v))
	case '[':
		err = json.Unmarshal(text, &parts)
	case '{':
		var members map[string]value
		err = json.Unmarshal(text, &members)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, name+"="+string(members[name]))
		}
	default:
		parts = []string{string(text)}
	}
	*v = value(strings.Join(parts, ", "))
	return err
}

// number is 0 for null.
func (v value) number() float64 {
	n, _ := strconv.ParseFloat(string(v), 64)
	return n
}

func numeric[N int | int64 | float64](n N) value {
	return value(strconv.FormatFloat(float64(n), 'f', -1, 64))
}

// share is null for no whole.
func share(part, whole float64) value {
	if whole == 0 {
		return ""
	}
	return value(strconv.FormatFloat(part/whole, 'f', 6, 64))
}

func (r row) text(name string) string { return string(r[name]) }

// shown returns a column's value as people read it.
func (r row) shown(name string) string { return termOf(name).unit.format(r[name]) }

type table struct {
	Columns []term
	Rows    [][]cell
	Total   []cell
	Omitted int
}

type cell struct {
	Text, Href string
	Label      string // its column's title
	Class      string // its unit's
	Tone       tone
	Bar        *float64 // in percent
	Form       *form
}

// tableSpec says what a table shows.
type tableSpec struct {
	id, title, lead string
	columns         []string
	rows            []row
	total           row
	empty           string
	most            int // rows to show, if fewer than usual
	// decorate may give a cell a link, a tone or a bar.
	decorate func(r row, column string, c *cell)
	// button may give a row something to press.
	button func(row) *form
}

func (v *visit) table(s tableSpec) *panel {
	p := &panel{ID: s.id, Title: s.title, Lead: s.lead, Empty: s.empty, rows: s.rows, columns: s.columns}
	if len(s.rows) == 0 {
		return p
	}
	t := &table{Omitted: max(len(s.rows)-cmp.Or(s.most, mostRows), 0)}
	for _, name := range s.columns {
		if t.Columns = append(t.Columns, termOf(name)); termOf(name).Definition != "" {
			p.Terms = append(p.Terms, termOf(name))
		}
	}
	buttons := s.button != nil && v.mayChange()
	if buttons {
		t.Columns = append(t.Columns, term{})
	}
	for _, r := range s.rows[:len(s.rows)-t.Omitted] {
		cells := v.cells(r, s.columns, s.decorate)
		if buttons {
			cells = append(cells, cell{Class: "button", Form: s.button(r)})
		}
		t.Rows = append(t.Rows, cells)
	}
	if s.total != nil && len(s.rows) > 1 {
		t.Total = v.cells(s.total, s.columns, nil)
		for i := range t.Total {
			if !t.Columns[i].unit.isNumber() {
				t.Total[i].Text = ""
			}
		}
		t.Total[0].Text, t.Total[0].Class = "Total", ""
	}
	p.Table, p.CSV = t, v.csvLink(s.id)
	return p
}

func (v *visit) cells(r row, columns []string, decorate func(row, string, *cell)) []cell {
	cells := make([]cell, len(columns))
	for i, name := range columns {
		unit := termOf(name).unit
		if cells[i] = (cell{Text: r.shown(name), Label: termOf(name).Title, Class: unit.class()}); unit == moment {
			cells[i].Text = v.clock(r[name])
		}
		if decorate != nil {
			decorate(r, name, &cells[i])
		}
		if cells[i].Text == null {
			cells[i].Class += " unknown"
		}
	}
	return cells
}

func bar(part, whole float64) *float64 {
	if whole <= 0 {
		return new(0.0)
	}
	return new(min(max(100*part/whole, 0), 100))
}
