package workload

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

var azureColumns = [...]string{"TIMESTAMP", "ContextTokens", "GeneratedTokens"}

// azureLayout is how one file is written. Spreadsheets change the separator.
type azureLayout struct {
	separator rune
	places    [len(azureColumns)]int
}

// azureParser returns the parser for the rows under a header.
func azureParser(header []byte) (func([]byte) (row, error), error) {
	for _, separator := range ",;\t" {
		l := azureLayout{separator: separator}
		names, _ := l.split(header) // without names no column is found
		for i, column := range azureColumns {
			l.places[i] = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
		}
		if !slices.Contains(l.places[:], -1) {
			return l.parse, nil
		}
	}
	return nil, errors.New("not a trace: expected a Mooncake row (a JSON object on each line), " +
		"or the Azure header " + strings.Join(azureColumns[:], ","))
}

func (l azureLayout) split(line []byte) ([]string, error) {
	reader := csv.NewReader(bytes.NewReader(line))
	reader.Comma = l.separator
	cells, err := reader.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, bad.Err // its own line number is always 1
	}
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells, err
}

func (l azureLayout) parse(line []byte) (row, error) {
	cells, err := l.split(line)
	if err != nil {
		return row{}, err
	}
	for i, place := range l.places {
		if place >= len(cells) {
			return row{}, fmt.Errorf("%s is missing", azureColumns[i])
		}
	}
	at, timeErr := azureTime(cells[l.places[0]])
	input, inputErr := azureTokens(azureColumns[1], cells[l.places[1]])
	output, outputErr := azureTokens(azureColumns[2], cells[l.places[2]])
	return row{at: at, input: input, output: output}, cmp.Or(timeErr, inputErr, outputErr)
}

func azureTime(cell string) (time.Duration, error) {
	for _, layout := range []string{time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, strings.Replace(cell, "T", " ", 1)); err == nil {
			return t.Sub(time.Unix(0, 0)), nil
		}
	}
	return 0, fmt.Errorf("%s is %q, and must be a time like 2023-11-16 18:17:03.97", azureColumns[0], cell)
}

func azureTokens(column, cell string) (int, error) {
	n, err := strconv.Atoi(cell)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, and must be a whole number", column, cell)
	}
	return n, checkTokens(column, n)
}
