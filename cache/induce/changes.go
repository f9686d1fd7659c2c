package induce

import (
	"slices"
	"strings"
	"unicode"
)

// sample is the texts that a Form is induced from. Fixed text is read from the first.
type sample struct {
	texts [][]byte
	lines []sequence
	// repeats counts the first text's short lines, ignoring their digits. It is filled in when it is first needed.
	repeats map[string]int
	// foreign is set if the fixed text is not in English.
	foreign bool
}

// change is a run of lines that differ between the texts.
type change struct {
	lines gap
	// values is set if the change is one line of each text. It has each value's bytes in each text.
	values [][]Span
	// multiline is set if it is one line of the template, but a value has line breaks in it.
	multiline bool
}

func (c *change) isBlock() bool { return c.values == nil }

// line returns a line of the first text, as people read it. It is empty past either end.
func (s *sample) line(i int) string {
	if i < 0 || i >= len(s.lines[0].spans) {
		return ""
	}
	return plain(s.lines[0].spans[i].In(s.texts[0]))
}

// changes returns the lines and blocks in which the texts differ, in order.
func (s *sample) changes() (changes []change) {
	for _, g := range align(s.lines) {
		changes = append(changes, s.pairLines(g)...)
	}
	changes = s.joinLists(s.joinBlocks(changes))
	if len(changes) > 8*MostSlots {
		return changes // there can be no Form, and growing each would take long
	}
	changes = growBlocks(growBlocks(changes, s.wholeRecords), s.wholeStructure)
	return s.joinPassages(s.joinBlocks(changes)) // a block that has grown may touch another
}

// fixedText returns the text that is outside the values, as people read it.
func (s *sample) fixedText(changes []change) string {
	var fixed []byte
	from := 0
	for _, c := range changes {
		values := []Span{s.lines[0].bytes(c.lines[0])}
		if !c.isBlock() {
			values = values[:0]
			for _, value := range c.values {
				values = append(values, value[0])
			}
		}
		for _, value := range values {
			fixed, from = append(fixed, s.texts[0][from:value.Start]...), value.End
		}
	}
	return plain(append(fixed, s.texts[0][from:]...))
}

// pairLines takes from either end of a gap the lines that are one line of the template. What is left is a block.
func (s *sample) pairLines(g gap) []change {
	pair := func(index func(Span) int) (c change, paired bool) {
		if g.shortest() == 0 {
			return c, false
		}
		for _, run := range g {
			c.lines = append(c.lines, Span{index(run), index(run) + 1})
		}
		if c.values = valuesInLine(s.texts, bytesOf(s.lines, c.lines)); c.values == nil {
			return c, false
		}
		if line := s.line(c.lines[0].Start); isLiteral(line) && s.fixedBytes(&c) <= 2*longestLabel && !obligation.MatchString(line) {
			c.values = nil // its members come and go, so it moves whole
		}
		return c, true
	}
	var top, bottom []change
	for c, paired := pair(firstOf); paired; c, paired = pair(firstOf) {
		top, g = append(top, c), g.widened(-1, 0)
	}
	for c, paired := pair(lastOf); paired; c, paired = pair(lastOf) {
		bottom, g = append(bottom, c), g.widened(0, -1)
	}
	if !g.empty() {
		top = append(top, change{lines: g})
	}
	slices.Reverse(bottom)
	return append(top, bottom...)
}

func firstOf(run Span) int { return run.Start }
func lastOf(run Span) int  { return run.End - 1 }

// joinBlocks makes one block of the changes that are items of one collection, such as retrieved
// passages. The number of items may vary, so the wrappers between them are not fixed text.
func (s *sample) joinBlocks(changes []change) (joined []change) {
	isItem := func(c *change) bool { return c.isBlock() || s.isRepeated(s.label(c)) }
	for _, c := range changes {
		if len(joined) > 0 {
			last := &joined[len(joined)-1]
			if isItem(last) && isItem(&c) && s.all(Span{last.lines[0].End, c.lines[0].Start}, s.isWrapper) {
				*last = change{lines: last.lines.join(c.lines)}
				continue
			}
		}
		joined = append(joined, c)
	}
	return joined
}

// joinLists makes one block of a list or table in which several rows have changed, or whose length
// has. The rows that have been the same so far will change too, and a table must not be torn apart.
func (s *sample) joinLists(changes []change) (joined []change) {
	const rowsThatMakeATable, longestMixedList = 3, 12
	for len(changes) > 0 {
		style, floor := s.rowStyleOf(&changes[0]), 0
		if len(joined) > 0 {
			floor = joined[len(joined)-1].lines[0].End
		}
		isRow := func(line string) bool { return style != notARow && rowStyle(line) == style && !isInstruction(line) }
		n := 1
		for n < len(changes) && style != notARow && s.rowStyleOf(&changes[n]) == style &&
			s.all(Span{changes[n-1].lines[0].End, changes[n].lines[0].Start}, isRow) {
			n++
		}
		run, ceiling := changes[:n], len(s.lines[0].spans)
		if changes = changes[n:]; len(changes) > 0 {
			ceiling = changes[0].lines[0].Start
		}
		rows := run[0].lines.join(run[n-1].lines)
		for rows[0].Start > floor && isRow(s.line(rows[0].Start-1)) {
			rows = rows.widened(1, 0)
		}
		for rows[0].End < ceiling && isRow(s.line(rows[0].End)) {
			rows = rows.widened(0, 1)
		}
		// A few facts, of which one says who is asking, go their own ways.
		mixed := rows[0].Len() <= longestMixedList && slices.ContainsFunc(run, func(c change) bool {
			return !c.isBlock() && (mentionsRights(s.label(&c)) || mentionsIdentity(s.label(&c)))
		})
		if !mixed && (n >= rowsThatMakeATable || slices.ContainsFunc(run, func(c change) bool { return c.isBlock() })) {
			run = []change{{lines: rows}}
		}
		joined = append(joined, run...)
	}
	return joined
}

// rowStyleOf returns the style that the change's lines have as rows, if they have one.
func (s *sample) rowStyleOf(c *change) (style rune) {
	if !c.isBlock() && (s.fixedBytes(c) > longestLabel || isInstruction(s.line(c.lines[0].Start))) {
		return notARow
	}
	for i, run := range c.lines {
		for _, line := range s.lines[i].spans[run.Start:run.End] {
			own := rowStyle(plain(line.In(s.texts[i])))
			if own == notARow || style != notARow && own != style {
				return notARow
			}
			style = own
		}
	}
	return style
}

// label returns the fixed text before the first value of a line.
func (s *sample) label(c *change) string {
	return plain(s.texts[0][s.lines[0].spans[c.lines[0].Start].Start:c.values[0][0].Start])
}

// fixedBytes returns how much of a line is outside its values.
func (s *sample) fixedBytes(c *change) int {
	n := s.lines[0].bytes(c.lines[0]).Len()
	for _, value := range c.values {
		n -= value[0].Len()
	}
	return n
}

func (s *sample) all(lines Span, is func(string) bool) bool {
	for i := lines.Start; i < lines.End; i++ {
		if !is(s.line(i)) {
			return false
		}
	}
	return true
}

// isWrapper reports whether a fixed line only separates or introduces the items of a collection.
func (s *sample) isWrapper(line string) bool { return !hasLetters(line) || s.isRepeated(line) }

// isRepeated reports whether several of the first text's lines start as this text does, up to a colon and ignoring digits.
func (s *sample) isRepeated(text string) bool {
	if s.repeats == nil {
		s.repeats = map[string]int{}
		for i := range s.lines[0].spans {
			s.repeats[stem(s.line(i))]++
		}
	}
	return len(text) <= longestLabel && hasLetters(text) && s.repeats[stem(text)] > 1
}

// stem returns what the like lines of a collection's items have in common.
func stem(line string) string {
	const longestStem = 24
	line = line[:min(len(line), 2*longestStem)]
	if end := strings.IndexAny(line, ":=>"); end >= 0 {
		line = line[:end]
	}
	line = strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) || unicode.IsSpace(r) {
			return -1
		}
		return r
	}, line)
	return line[:min(len(line), longestStem)]
}
