package induce

import "strings"

// blockSlot makes a block's slot. Its heading and closing lines are looked for within the free lines.
func (s *sample) blockSlot(c *change, free Span) placedSlot {
	spans, lines := bytesOf(s.lines, c.lines), c.lines[0]
	framed := s.frame(lines, free)
	cut := s.lines[0].bytes(framed)
	slot := Slot{Shape: Block, Before: spans[0].Start - cut.Start, After: cut.End - spans[0].End}

	heading := plain(s.texts[0][cut.Start:spans[0].Start])
	above := framed.Start - 1
	for above > free.Start && s.line(above) == "" {
		above--
	}
	if above >= free.Start && introduces(s.line(above)) {
		slot.Referenced = true
		if !hasLetters(heading) {
			heading = s.line(above)
		}
	}
	values := valuesOf(s.texts, spans)
	if heading == "" {
		heading = sharedHeading(values) // a block that is sometimes absent has its heading inside it
	}
	if heading == "" && !areInstructions(values) {
		heading = s.introduction(Span{free.Start, above + 1})
		slot.Referenced = slot.Referenced || heading != ""
	}
	below := framed.End
	for below < free.End && s.line(below) == "" {
		below++
	}
	if next := s.line(below); below < free.End && !isHeading(next) && (namesData(next) || pointsBack.MatchString(next)) {
		const longestUsage = 240
		if n := s.lines[0].spans[below].End - cut.End; n <= longestUsage && isInstruction(next) {
			slot.Usage = n
		}
	}
	// Rows that are cut out of a larger structure leave a mark of where they belong.
	nested := framed == lines && s.isIndented(lines.Start) && s.isIndented(lines.Start-1)
	slot.Referenced = slot.Referenced || nested || below < free.End && pointsBack.MatchString(sentences(s.line(below))[0])
	slot.Kind, slot.Label = kindOf(values), maskedLabel(heading)

	slot.Freedom = s.freedomOfBlock(heading, values, s.rowStyleOf(c) != notARow)
	unmarked := slot.Freedom != Free && !namesData(heading) && !headsRights(heading)
	return placedSlot{Slot: slot, value: spans[0], unmarked: unmarked, orders: areInstructions(values)}
}

// introduction returns the last of the lines' final few that announces data, as "Here are the files." does before a word on their use.
func (s *sample) introduction(lines Span) string {
	const furthest = 3
	for at := lines.End - 1; at >= max(lines.Start, lines.End-furthest) && s.line(at) != ""; at-- {
		for _, sentence := range sentences(s.line(at)) {
			if pointsAhead.MatchString(sentence) && namesData(sentence) {
				return sentence
			}
		}
	}
	return ""
}

// frame returns a block's lines with those that open and close it: pairs of tags, rules or fences, and then one heading.
func (s *sample) frame(lines, free Span) Span {
	// Blank lines count only if something lies beyond them.
	above := func() int {
		at := lines.Start - 1
		for at >= free.Start && s.line(at) == "" {
			at--
		}
		return at
	}
	below := func() int {
		at := lines.End
		for at < free.End && s.line(at) == "" {
			at++
		}
		return at
	}
	for {
		top, bottom := above(), below()
		if top < free.Start {
			return lines
		}
		switch opening := s.line(top); {
		case bottom < free.End && closes(s.line(bottom), opening):
			lines = Span{top, bottom + 1}
		case isHeading(opening):
			lines.Start = top
			// A heading can stand inside the tags, as well as above them.
			if outer := above(); outer < free.Start || bottom >= free.End || !closes(s.line(bottom), s.line(outer)) {
				return lines
			}
		default:
			return lines
		}
	}
}

// sharedHeading returns the first line of the values, if all that are not empty have the same one.
func sharedHeading(values []string) (heading string) {
	n := 0
	for _, value := range values {
		if line, _, _ := strings.Cut(value, "\n"); line != "" {
			if n > 0 && line != heading {
				return ""
			}
			heading = line
			n++
		}
	}
	if n < 2 || len(heading) > longestLabel {
		return ""
	}
	return heading
}
