package sheet

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/sluice-gateway/sluice/meter"
)

const (
	exactPlaces = 9
	// rowsPerGroup bounds memory, since a group is held until it is whole.
	rowsPerGroup = 50_000
)

var parquetTypes = [...]parquet.Node{
	Text:    parquet.String(),
	Number:  parquet.Decimal(exactPlaces, 18, parquet.Int64Type),
	Whole:   parquet.Int(64),
	Time:    parquet.Timestamp(parquet.Microsecond),
	Boolean: parquet.Leaf(parquet.BooleanType),
}

type parquetWriter struct {
	*parquet.Writer
	columns []Column
	row     parquet.Row
}

// orderedGroup keeps columns in their given order, where a Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// Parquet is the [Format] with typed columns, whose numbers are exact decimals.
func Parquet(out io.Writer, columns []Column) Writer {
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range columns {
		node := parquet.Optional(parquetTypes[column.Kind])
		root.Group[column.Name] = node
		root.fields = append(root.fields, parquet.Group{column.Name: node}.Fields()...)
	}
	writer := parquet.NewWriter(out, parquet.NewSchema("sluice", root),
		parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowsPerGroup), parquet.PageBufferSize(64<<10))
	return &parquetWriter{writer, columns, make(parquet.Row, len(columns))}
}

func (w *parquetWriter) Write(cells []string) error {
	for i, cell := range cells {
		if cell == "" {
			w.row[i] = parquet.NullValue().Level(0, 0, i)
			continue
		}
		value, err := parquetValue(cell, w.columns[i].Kind)
		if err != nil {
			return fmt.Errorf("column %s: %w", w.columns[i].Name, err)
		}
		w.row[i] = value.Level(0, 1, i)
	}
	_, err := w.WriteRows([]parquet.Row{w.row})
	return err
}

func parquetValue(cell string, kind Kind) (parquet.Value, error) {
	switch kind {
	case Number:
		var billionths meter.USD
		err := billionths.UnmarshalJSON([]byte(cell))
		return parquet.Int64Value(int64(billionths)), err
	case Whole:
		n, err := strconv.ParseInt(cell, 10, 64)
		return parquet.Int64Value(n), err
	case Time:
		t, err := time.Parse(time.RFC3339, cell)
		return parquet.Int64Value(t.UnixMicro()), err
	case Boolean:
		return parquet.BooleanValue(cell == "true"), nil
	}
	return parquet.ByteArrayValue([]byte(cell)), nil
}
