package sheet

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

// header says where a file keeps a layout's columns.
type header struct {
	layout    *Layout
	names     []string       // as the file has them, folded
	positions []int          // where each of the layout's columns is in the file; -1 if it is absent
	index     map[string]int // in the layout, by name
}

// headerSearch looks for a header. It remembers the line that came closest, so that an error can name the columns
// that it lacked.
type headerSearch struct {
	layouts []*Layout
	closest *header
	found   int
}

var unitInBrackets = regexp.MustCompile(`(\S)\s*[(\[][^()\[\]]*[)\]]$`)

// try returns the header that the names make, or nil if they fit no layout.
func (s *headerSearch) try(names []string) *header {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = Fold(unitInBrackets.ReplaceAllString(tidy(name), "$1"))
	}
	for _, layout := range s.layouts {
		h, found := &header{layout: layout, names: folded, index: map[string]int{}}, 0
		for i, column := range layout.Columns {
			h.positions, h.index[column.Name] = append(h.positions, slices.Index(folded, Fold(column.Name))), i
			if h.positions[i] >= 0 {
				found++
			}
		}
		if len(h.missing()) == 0 {
			return h
		}
		if found > s.found {
			s.closest, s.found = h, found
		}
	}
	return nil
}

func (s *headerSearch) failure() error {
	if s.closest != nil {
		return Errorf("the header has no column %s; %s", strings.Join(s.closest.missing(), " or "), s.closest.layout.needs())
	}
	var forms []string
	for _, layout := range s.layouts {
		forms = append(forms, layout.needs())
	}
	return Errorf("the file is empty or has no header; %s", strings.Join(forms, "; "))
}

func (l *Layout) needs() string {
	var names []string
	for _, column := range l.Columns {
		if !column.Optional {
			names = append(names, column.Name)
		}
	}
	return l.Name + " needs the columns " + strings.Join(names, ", ")
}

func (h *header) missing() (names []string) {
	for i, column := range h.layout.Columns {
		if h.positions[i] < 0 && !column.Optional {
			names = append(names, column.Name)
		}
	}
	return names
}

func (h *header) checkNames() error {
	for i, position := range h.positions {
		if position >= 0 && slices.Contains(h.names[position+1:], h.names[position]) {
			return Errorf("the header has the column %s twice: remove one", h.layout.Columns[i].Name)
		}
	}
	return nil
}

// checkWidth refuses a row with too many or too few cells, whose values would end up in the wrong columns.
func (h *header) checkWidth(line int, cells []string) error {
	if len(cells) > len(h.names) && tidy(strings.Join(cells[len(h.names):], "")) != "" {
		return Errorf("row %d has %d cells and the header has %d: put quotes around a cell that holds the separator", line, len(cells), len(h.names))
	}
	for i, position := range h.positions {
		if column := h.layout.Columns[i]; position >= len(cells) && !column.Optional {
			return Errorf("row %d ends before its column %s: the file may be cut short", line, column.Name)
		}
	}
	return nil
}

// pick returns the cells of the layout's columns, with nulls made empty.
func (h *header) pick(cells []string) []string {
	picked := make([]string, len(h.positions))
	for i, position := range h.positions {
		if position < 0 || position >= len(cells) {
			continue
		}
		cell, kind := tidy(cells[position]), h.layout.Columns[i].Kind
		if kind != Text {
			cell = norm.NFKC.String(cell) // full-width digits, and spaces that do not break
		}
		if !isNull(cell, kind) {
			picked[i] = cell
		}
	}
	return picked
}

var nulls = []string{"n/a", "#n/a", "na", "nan", "none", "null", "-", "–", "—"}

func isNull(cell string, kind Kind) bool {
	if kind == Text {
		return cell == "NULL" || cell == "null"
	}
	return slices.ContainsFunc(nulls, func(null string) bool { return strings.EqualFold(cell, null) })
}

// tidy composes accents, and trims spaces and invisible characters.
func tidy(cell string) string {
	return strings.TrimFunc(norm.NFC.String(textfile.Cell(cell)), func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Cc) })
}

// Fold keeps only letters and digits, in lower case, so that "GPU Hours" equals gpu_hours.
func Fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(text))
}
