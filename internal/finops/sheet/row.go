package sheet

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/meter"
)

// maxAmount keeps an amount within what [meter.USD] holds. It also catches an account number in the wrong column.
var maxAmount = decimal.New(9, 9)

// Row is a row of a table. A method that meets a bad cell returns zero, and
// leaves the first such fault for Err.
type Row struct {
	Line int // as a spreadsheet numbers it

	table *table
	cells []string // in the layout's order
	err   error
}

// Layout returns the layout that the file's header fits.
func (r *Row) Layout() *Layout { return r.table.layout }

// Err returns the first fault that was found in the row.
func (r *Row) Err() error { return r.err }

// Refuse notes that a cell is wrong. The message follows the cell's value, as in "is negative".
func (r *Row) Refuse(column, format string, args ...any) {
	if r.err != nil {
		return
	}
	value := "the cell"
	if r.Has(column) {
		value = fmt.Sprintf("%.60q", r.Text(column))
	}
	r.err = Errorf("row %d, column %s: %s %s", r.Line, column, value, fmt.Sprintf(format, args...))
}

// Text returns a cell, or nothing if it is null or its column is absent.
func (r *Row) Text(column string) string {
	i, ok := r.table.index[column]
	if !ok {
		panic("sheet: the layout has no column " + column)
	}
	return r.cells[i]
}

// Has reports whether a cell has a value.
func (r *Row) Has(column string) bool { return r.Text(column) != "" }

// Number returns a cell that must be a number.
func (r *Row) Number(column string) decimal.Decimal {
	mark := r.table.Decimal
	if mark == "" && r.table.pointIsLikely && !strings.Contains(r.Text(column), ",") {
		mark = Point
	}
	n, err := parseNumber(r.Text(column), mark)
	if err == nil && n.Abs().GreaterThan(maxAmount) && r.table.layout.Columns[r.table.index[column]].Kind == Number {
		err = errors.New("is too large")
	}
	r.check(column, err)
	if err != nil {
		return decimal.Zero
	}
	return n
}

// Quantity returns a cell that must be a number, and not negative.
func (r *Row) Quantity(column string) float64 {
	n := r.Number(column)
	if n.IsNegative() {
		r.Refuse(column, "is negative")
	}
	return n.InexactFloat64()
}

// Count returns a cell that must be a whole number, and not negative.
func (r *Row) Count(column string) int64 {
	n := r.Number(column)
	if n.IsNegative() || !n.IsInteger() || n.GreaterThan(decimal.New(1, 15)) {
		r.Refuse(column, "is not a count")
		return 0
	}
	return n.IntPart()
}

// Dollars returns a cell times a rate of exchange, rounded to 10⁻⁹ dollar.
func (r *Row) Dollars(column string, rate decimal.Decimal) meter.USD {
	amount := r.Number(column).Mul(rate)
	if amount.Abs().GreaterThan(maxAmount) {
		r.Refuse(column, "is too large")
		return 0
	}
	return meter.USD(amount.Shift(exactPlaces).Round(0).IntPart())
}

// Time returns a cell that must be a date or a time, in the offset that it was written with.
func (r *Row) Time(column string) time.Time {
	t, err := r.table.dates().parseTime(r.Text(column))
	r.check(column, err)
	return t
}

func (r *Row) check(column string, err error) {
	switch {
	case !r.Has(column):
		r.Refuse(column, "has no value")
	case err != nil:
		r.Refuse(column, "%v", err)
	}
}

// learnFormats learns the table's order of dates and its decimal mark from cells that can be read in only one way.
func (r *Row) learnFormats() {
	t := r.table
	for i, column := range t.layout.Columns {
		switch {
		case column.Kind == Time && t.DateOrder == "":
			t.DateOrder = t.dates().orderShownBy(r.cells[i])
		case (column.Kind == Number || column.Kind == Whole) && t.Decimal == "":
			t.Decimal = markShownBy(r.cells[i])
		}
	}
}

func (r *Row) ambiguous() bool {
	t := r.table
	for i, column := range t.layout.Columns {
		var err error
		switch {
		case column.Kind == Time && t.DateOrder == "" && (yearLast.MatchString(r.cells[i]) || shortNamed.MatchString(strings.ToUpper(r.cells[i]))):
			_, err = t.dates().parseTime(r.cells[i])
		case (column.Kind == Number || column.Kind == Whole) && t.Decimal == "":
			_, err = parseNumber(r.cells[i], "")
		}
		if errors.Is(err, errAmbiguousDate) || errors.Is(err, errAmbiguousYear) || errors.Is(err, errAmbiguousNumber) {
			return true
		}
	}
	return false
}
