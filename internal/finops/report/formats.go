package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
)

// Write writes the table as "table", "json" or "csv", and the packet also as "html". For any other format it
// writes nothing and returns a [RequestError].
func (t *Table) Write(w io.Writer, format string) error {
	switch format {
	case "table":
		return t.writeText(w)
	case "json":
		return t.writeJSON(w)
	case "csv":
		return t.writeCSV(w)
	case "html":
		if t.page != nil {
			return t.page(w)
		}
	}
	return unknown("format", format, []string{"table", "json", "csv"})
}

func (t *Table) writeText(w io.Writer) error {
	out := bufio.NewWriter(w)
	rest := t.annexes
	if t.views == nil {
		t.align(out)
	} else {
		fmt.Fprintln(out, t.title)
		rest = t.views
	}
	for _, a := range rest {
		fmt.Fprintf(out, "\n%s:\n", a.name)
		a.align(out)
	}
	if t.basis != nil {
		t.basis.writeFooter(out)
	}
	return out.Flush()
}

func (t *Table) align(out *bufio.Writer) {
	lines := [][]string{t.header()}
	for _, row := range t.rows {
		line := make([]string, len(row))
		for i, c := range row {
			line[i] = cmp.Or(sheet.Printable(string(c)), "-")
		}
		lines = append(lines, line)
	}
	if t.total != nil {
		total := make([]string, len(t.total))
		for i, c := range t.columns {
			if c.kind == numbers {
				total[i] = cmp.Or(string(t.total[i]), "-")
			}
		}
		total[0] = cmp.Or(total[0], "total")
		lines = append(lines, total)
	}

	widths := make([]int, len(t.columns))
	for _, line := range lines {
		for i, text := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	for _, line := range lines {
		padded := make([]string, len(line))
		for i, text := range line {
			if t.columns[i].kind == numbers {
				padded[i] = fmt.Sprintf("%*s", widths[i], text)
			} else {
				padded[i] = fmt.Sprintf("%-*s", widths[i], text)
			}
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(padded, "  "), " "))
	}
}

// writeJSON is by hand to keep the columns in order and the numbers exact.
func (t *Table) writeJSON(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"data":%s,"total":%s`, t.jsonRows(), t.jsonObject(t.total))
	for _, a := range t.annexes {
		fmt.Fprintf(out, ",%s:%s", jsonString(a.name), a.jsonRows())
	}
	if t.basis != nil {
		fmt.Fprintf(out, `,"basis":%s`, t.basis.json())
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

func (t *Table) jsonRows() string {
	objects := make([]string, len(t.rows))
	for i, row := range t.rows {
		objects[i] = t.jsonObject(row)
	}
	return "[" + strings.Join(objects, ",") + "]"
}

func (t *Table) jsonObject(row []cell) string {
	members := make([]string, len(row))
	for i, c := range row {
		value := cmp.Or(string(c), "null")
		if t.columns[i].kind == texts && c != null {
			value = jsonString(value)
		}
		members[i] = jsonString(t.columns[i].name) + ":" + value
	}
	return "{" + strings.Join(members, ",") + "}"
}

// jsonString escapes all that a terminal might act on; encoding/json lets some
// of it through.
func jsonString(text string) string {
	b := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"', r == '\\':
			b = append(b, '\\', byte(r))
		case unicode.IsGraphic(r):
			b = utf8.AppendRune(b, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return string(append(b, '"'))
}

// writeCSV leaves out the total, which a spreadsheet would add to the rows.
func (t *Table) writeCSV(w io.Writer) error {
	lines := [][]string{t.header()}
	for _, row := range t.rows {
		line := make([]string, len(row))
		for i, c := range row {
			if line[i] = string(c); t.columns[i].kind == texts {
				line[i] = sheet.Inert(line[i])
			}
		}
		lines = append(lines, line)
	}
	return csv.NewWriter(w).WriteAll(lines)
}
