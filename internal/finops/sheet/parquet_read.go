package sheet

import (
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/shopspring/decimal"
)

// parquetSource turns values into text, so that both formats are read by the same rules.
type parquetSource struct {
	Spool  // a copy of the file, since Parquet is read from its end
	reader parquet.RowReader
	fields []parquetField
	row    []parquet.Row
	line   int
}

// parquetField is a column, or the keys and values of a map such as a bill's tags.
type parquetField struct {
	leaves []*parquet.Column
	wanted bool
}

func (t *table) openParquet(in io.Reader, layouts []*Layout) (err error) {
	s := &parquetSource{row: make([]parquet.Row, 1)}
	if s.Spool, err = NewSpool(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	defer recoverDamage(&err)
	size, err := io.Copy(s.File, in)
	if err != nil {
		return Unreadable(err)
	}
	file, err := parquet.OpenFile(s.File, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return Unreadable(err)
	}
	var names []string
	for _, column := range file.Root().Columns() {
		names = append(names, column.Name())
	}
	search := headerSearch{layouts: layouts}
	t.header = search.try(names)
	if t.header == nil {
		return search.failure()
	}
	for i, column := range file.Root().Columns() {
		s.fields = append(s.fields, parquetField{leavesOf(column), slices.Contains(t.positions, i)})
	}
	s.reader, t.source, t.Decimal = parquet.NewGenericReader[any](file), s, Point
	return t.checkNames()
}

// recoverDamage turns the library's panic at a damaged file into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = Errorf("the Parquet file is damaged: %v", cause)
	}
}

func leavesOf(column *parquet.Column) (leaves []*parquet.Column) {
	if column.Leaf() {
		return []*parquet.Column{column}
	}
	for _, child := range column.Columns() {
		leaves = append(leaves, leavesOf(child)...)
	}
	return leaves
}

func (s *parquetSource) next() (line int, cells []string, err error) {
	defer recoverDamage(&err)
	if n, err := s.reader.ReadRows(s.row); n == 0 && errors.Is(err, io.EOF) {
		return 0, nil, err
	} else if n == 0 {
		return 0, nil, Unreadable(err)
	}
	var values [][]parquet.Value
	s.row[0].Range(func(_ int, ofLeaf []parquet.Value) bool {
		values = append(values, ofLeaf)
		return true
	})
	cells = make([]string, len(s.fields))
	for i, field := range s.fields {
		if field.wanted {
			cells[i] = field.text(values)
		}
	}
	s.line++
	return s.line, cells, nil
}

func (f parquetField) text(values [][]parquet.Value) string {
	first := values[f.leaves[0].Index()]
	if len(f.leaves) != 2 {
		return valueText(first[0], f.leaves[0].Type())
	}
	pairs := map[string]string{}
	for i, key := range first {
		if !key.IsNull() {
			pairs[key.String()] = valueText(values[f.leaves[1].Index()][i], f.leaves[1].Type())
		}
	}
	text, _ := json.Marshal(pairs) // strings always encode
	return string(text)
}

// unixJulianDay is 1 January 1970 in the count that INT96 timestamps keep.
const unixJulianDay = 2_440_588

func valueText(v parquet.Value, of parquet.Type) string {
	switch {
	case v.IsNull():
		return ""
	case v.Kind() == parquet.Int96:
		parts := v.Int96()
		return timeText(time.Unix((int64(parts[2])-unixJulianDay)*86400, int64(parts[1])<<32|int64(parts[0])), true)
	case v.Kind() == parquet.Double:
		return strconv.FormatFloat(v.Double(), 'f', -1, 64)
	case of.LogicalType() == nil:
		return v.String()
	}
	switch logical := of.LogicalType().Value.(type) {
	case *format.DecimalType:
		return decimal.NewFromBigInt(unscaled(v), -logical.Scale).String()
	case *format.DateType:
		return time.Unix(int64(v.Int32())*86400, 0).UTC().Format(time.DateOnly)
	case *format.TimestampType:
		return timeText(time.Unix(0, v.Int64()*int64(logical.Unit.Value.Duration())), logical.IsAdjustedToUTC)
	}
	return v.String()
}

func timeText(t time.Time, isUTC bool) string {
	if isUTC {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return t.UTC().Format(time.DateTime + ".999999999")
}

func unscaled(v parquet.Value) *big.Int {
	switch v.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(v.Int32()))
	case parquet.Int64:
		return big.NewInt(v.Int64())
	}
	twosComplement := v.ByteArray()
	n := new(big.Int).SetBytes(twosComplement)
	if n.BitLen() == 8*len(twosComplement) && n.Sign() != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(n.BitLen())))
	}
	return n
}
