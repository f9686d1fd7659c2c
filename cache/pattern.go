package cache

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/cache/internal/overlap"
)

const (
	// A longer line is a paragraph, which is not moved or shown.
	longestLine = 240
	// longestEscapedLine allows for text that is all \u escapes.
	longestEscapedLine = 3 * longestLine
)

// Slot is what varies in a line.
type Slot string

// The kinds of slot. SlotText is the rest of the line, whatever it says.
const (
	SlotTime   Slot = "time"
	SlotNumber Slot = "number"
	SlotID     Slot = "id"
	SlotText   Slot = "text"
)

// Pattern is a line with its varying parts masked.
type Pattern struct {
	// Fixed has a slot between each two of its pieces.
	Fixed []string `json:"fixed"`
	Slots []Slot   `json:"slots"`
}

// String shows the pattern, as in "Current time: {time}".
func (p Pattern) String() string {
	var text strings.Builder
	for i, slot := range p.Slots {
		text.WriteString(p.Fixed[i] + "{" + string(slot) + "}")
	}
	return text.String() + p.Fixed[len(p.Slots)]
}

// Regexp returns a regular expression for an operator's rule. It is looser than
// the pattern, and easier to read than an exact one would be.
func (p Pattern) Regexp() string {
	pieces := []string{"^", quoteFixed(p.Fixed[0])}
	for i, slot := range p.Slots {
		value := bareValues[slot]
		if slot == SlotText || p.labelled() && endsInKey(p.Fixed[i]) {
			value = `.+`
		} else if p.labelled() {
			value = `.*[\d@].*`
		}
		pieces = append(pieces, value, quoteFixed(p.Fixed[i+1]))
	}
	return strings.Join(pieces, "") + "$"
}

// bareValues must be strict, as there is no label to go by.
var bareValues = map[Slot]string{
	SlotTime:   `(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\w*,? +)*\d+[-:/., ]+\w*\d.*`,
	SlotNumber: `\d[\d., +-]*`,
	SlotID:     `[\w.@/+-]*[\d@][\w.@/+-]*`,
}

// Rule returns the rule that moves the line, ready to paste into the configuration.
func (p Pattern) Rule() string {
	return "{match: '" + strings.ReplaceAll(p.Regexp(), "'", "''") + "', action: move}"
}

// labelled reports whether the line says what its values are.
func (p Pattern) labelled() bool {
	letters := 0
	for _, piece := range p.Fixed {
		for _, r := range piece {
			if unicode.IsLetter(r) {
				letters++
			}
		}
	}
	return letters >= 2
}

// matches reports whether the line is the pattern with a value in each slot.
func (p Pattern) matches(line string) bool {
	for i, slot := range p.Slots {
		rest, found := strings.CutPrefix(line, p.Fixed[i])
		if slot == SlotText || !found {
			return found && rest != ""
		}
		n := valueLength(rest)
		if n == 0 && endsInKey(p.Fixed[i]) {
			n = wordLength(rest) // an id can happen to have no digit
		}
		if n == 0 || !p.labelled() && slotOf(rest[:n]) != slot {
			return false
		}
		line = rest[n:]
	}
	return line == p.Fixed[len(p.Slots)]
}

// matchesBytes is matches, and is quick to say no.
func (p Pattern) matchesBytes(line []byte) bool {
	opening, ending := p.Fixed[0], p.Fixed[len(p.Slots)]
	return len(line) > len(opening)+len(ending) && string(line[:len(opening)]) == opening && string(line[len(line)-len(ending):]) == ending &&
		p.matches(string(line))
}

// values yields where each time, number and id in a line starts and ends.
func values(line string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for at := 0; at < len(line); {
			n := valueLength(line[at:])
			if n > 0 && !yield(at, at+n) {
				return
			}
			if n == 0 {
				n = max(wordLength(line[at:]), 1)
			}
			at += n
		}
	}
}

// mask returns the line's pattern, with a slot for each time, number and id in it. The line must be short.
func mask(line string) Pattern {
	var p Pattern
	from := 0
	for start, end := range values(line) {
		p.Fixed, p.Slots = append(p.Fixed, strings.Clone(line[from:start])), append(p.Slots, slotOf(line[start:end]))
		from = end
	}
	p.Fixed = append(p.Fixed, strings.Clone(line[from:]))
	return p
}

// maskedLine is a line of any length, with a hash of all of it but its values.
type maskedLine struct {
	text  string
	fixed uint64 // 0 if it has no value
}

func maskLine(escaped []byte) maskedLine {
	line, from := maskedLine{text: string(unescape(escaped))}, 0
	for start, end := range values(line.text) {
		line.fixed, from = hashing.Mix(line.fixed, xxhash.Sum64String(line.text[from:start])), end
	}
	if from > 0 {
		line.fixed = hashing.Mix(line.fixed, xxhash.Sum64String(line.text[from:]))
	}
	return line
}

// sharedLabel returns the pattern of two lines that open alike and then differ
// in their words. It shows no more than their label.
func sharedLabel(a, b string) (p Pattern, ok bool) {
	a, b = mask(a).Fixed[0], mask(b).Fixed[0]
	label := a[:overlap.Prefix(a, b)]
	if key := keyEnd.FindStringIndex(label); key != nil {
		label = label[:key[1]]
	} else {
		label = label[:strings.LastIndexByte(label, ' ')+1]
	}
	p = Pattern{Fixed: []string{strings.Clone(label), ""}, Slots: []Slot{SlotText}}
	return p, p.labelled()
}

// keyEnd matches what stands between a key and its value.
var keyEnd = regexp.MustCompile(`[:：=>] *["']?`)

func endsInKey(text string) bool {
	text = strings.TrimRight(text, ` "'`)
	return strings.HasSuffix(text, ":") || strings.HasSuffix(text, "：") || strings.HasSuffix(text, "=") || strings.HasSuffix(text, ">")
}

// wordLength measures the word that text starts with. Punctuation inside an id,
// an address or a time is part of it.
func wordLength(text string) int {
	n := 0
	for n < len(text) {
		if c := text[n]; !isWordByte(c) {
			inner := n > 0 && n+1 < len(text) && isWordByte(text[n+1]) &&
				(strings.IndexByte("-./+@", c) >= 0 || (c == ':' || c == ',') && isDigit(text[n-1]) && isDigit(text[n+1]))
			if !inner {
				break
			}
		}
		n++
	}
	return n
}

func isDigit(c byte) bool    { return c-'0' < 10 }
func isWordByte(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' }

// valueLength measures the time, number or id that text starts with, or returns
// 0. A time can run over several words.
func valueLength(text string) int {
	end := wordLength(text)
	if !isValue(text[:end]) {
		return 0
	}
	for {
		next := end
		for _, joint := range [...]string{" at ", " of ", ", ", " +", " -", " ", "\u202f", "\u00a0"} {
			if strings.HasPrefix(text[end:], joint) {
				next += len(joint)
				break
			}
		}
		word := text[next : next+wordLength(text[next:])]
		if next == end || !isValue(word) && !clockSuffix.MatchString(word) {
			return end
		}
		end = next + len(word)
	}
}

func isValue(word string) bool {
	return strings.ContainsAny(word, "0123456789@") || calendarNames[word]
}

var calendarNames = func() map[string]bool {
	names := map[string]bool{"Sept": true}
	for name := range strings.FieldsSeq("Monday Tuesday Wednesday Thursday Friday Saturday Sunday " +
		"January February March April May June July August September October November December") {
		names[name], names[name[:3]] = true, true
	}
	return names
}()

var (
	clockSuffix = regexp.MustCompile(`^(?:[AaPp]\.?[Mm]|UTC|[A-Z]{1,3}[SDEM]T|[A-Z][a-z]+/[\w/-]+)$`)
	timeForm    = regexp.MustCompile(`\d:\d\d|^\d{4}-\d\d-\d\d(?:$|[T ])|^\d\d?[/.]\d\d?[/.]\d\d|^\d{4}/\d\d?/\d`)
)

func slotOf(value string) Slot {
	switch {
	case timeForm.MatchString(value) || slices.ContainsFunc(strings.Fields(strings.ReplaceAll(value, ",", " ")), func(word string) bool { return calendarNames[word] }):
		return SlotTime
	case strings.Trim(value, "0123456789., +-") == "":
		return SlotNumber
	}
	return SlotID
}

// example is a line that has the pattern, with made-up values.
func (p Pattern) example() string {
	pieces := []string{p.Fixed[0]}
	for i, slot := range p.Slots {
		value := "12345678"
		if slot == SlotTime {
			value = "2026-03-01T09:30:00Z"
		}
		pieces = append(pieces, value, p.Fixed[i+1])
	}
	return strings.Join(pieces, "")
}
