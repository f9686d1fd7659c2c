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

// list writes each row as a paragraph, with a line for each column.
func (t *table) list(out *bufio.Writer) {
	width := 0
	for _, c := range t.columns {
		width = max(width, len(c.name))
	}
	for r, row := range t.rows {
		if r > 0 {
			fmt.Fprintln(out)
		}
		for i, c := range row {
			fmt.Fprintf(out, "%-*s  %s\n", width, t.columns[i].name, cmp.Or(sheet.Printable(string(c)), "-"))
		}
	}
}

func (t *table) align(out *bufio.Writer) {
	if t.upright {
		t.list(out)
		return
	}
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

func (t *table) jsonRows() string {
	objects := make([]string, len(t.rows))
	for i, row := range t.rows {
		objects[i] = t.jsonObject(row)
	}
	return "[" + strings.Join(objects, ",") + "]"
}

func (t *table) jsonObject(row []cell) string {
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

// jsonString quotes text. It escapes every character that a terminal might act on, some of which encoding/json
// would let through.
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
func (t *table) writeCSV(w io.Writer) error {
	lines := [][]string{t.header()}
	for _, row := range t.rows {
		line := make([]string, len(row))
		for i, c := range row {
			line[i] = string(c)
			if t.columns[i].kind == texts {
				line[i] = sheet.Inert(line[i])
			}
		}
		lines = append(lines, line)
	}
	return csv.NewWriter(w).WriteAll(lines)
}
