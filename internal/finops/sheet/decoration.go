package sheet

import (
	"regexp"
	"slices"
	"strings"
)

var totalLabel = regexp.MustCompile(`(?i)^(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal)\b|\btotal:?$`)

// isDecoration reports whether a row holds no data: it is empty, or is a ruled line, a comment, a total, a row of
// units, or the header again.
func (t *table) isDecoration(row *Row, cells []string) bool {
	first := slices.IndexFunc(cells, func(cell string) bool { return strings.Trim(tidy(cell), "-=_*` ") != "" })
	if first < 0 {
		return true
	}
	// A team may be called "total", but a total has no date.
	if row.hasDigits(Time) {
		return false
	}
	label, hasFigures := tidy(cells[first]), row.hasDigits(Number) || row.hasDigits(Whole)
	switch {
	case totalLabel.MatchString(label):
		return true
	case hasFigures:
		return false
	case strings.HasPrefix(label, "#"):
		return true
	case !t.begun && row.holdsUnits():
		return true
	}
	return slices.EqualFunc(cells, t.names, func(cell, name string) bool { return Fold(cell) == name })
}

func (r *Row) hasDigits(kind Kind) bool {
	for i, column := range r.table.layout.Columns {
		if column.Kind == kind && strings.ContainsAny(r.cells[i], "0123456789") {
			return true
		}
	}
	return false
}

func (r *Row) holdsUnits() bool {
	for i, column := range r.table.layout.Columns {
		if column.Kind == Number && unitAlone.MatchString(r.cells[i]) {
			return true
		}
	}
	return false
}
