package sheet

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Writer writes a table row by row, in bounded memory.
type Writer interface {
	// Write takes a cell for each column: empty for null, and RFC 3339 for a time.
	Write(cells []string) error
	// Close completes the table. After a failure it must not be called.
	Close() error
}

// Format makes a Writer.
type Format func(out io.Writer, columns []Column) Writer

type csvWriter struct {
	out     *csv.Writer
	columns []Column
	line    []string
}

// CSV is the [Format] in which no text can act as a spreadsheet's formula.
func CSV(out io.Writer, columns []Column) Writer {
	w := &csvWriter{csv.NewWriter(out), columns, make([]string, len(columns))}
	for i, column := range columns {
		w.line[i] = column.Name
	}
	_ = w.out.Write(w.line) // a failure is kept by the writer, and Close returns it
	return w
}

func (w *csvWriter) Write(cells []string) error {
	for i, cell := range cells {
		w.line[i] = cell
		if w.columns[i].Kind == Text {
			w.line[i] = Inert(cell)
		}
	}
	return w.out.Write(w.line)
}

func (w *csvWriter) Close() error {
	w.out.Flush()
	return w.out.Error()
}

// Inert returns text that neither a terminal nor a spreadsheet will act on.
func Inert(text string) string {
	text = Printable(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// Printable spells out the characters that a terminal might act on.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
