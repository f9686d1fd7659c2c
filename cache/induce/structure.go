package induce

import (
	"bytes"
	"slices"
	"strings"
)

// Texts differ only in part of a record, an object or a passage, and have the rest in common by
// chance. This file widens such a difference, so that what belongs together moves together.

// growBlocks widens each block to the lines of the first text that whole gives for it, and takes in the changes there.
func growBlocks(changes []change, whole func(*change) Span) (grown []change) {
	for len(changes) > 0 {
		c := changes[0]
		if changes = changes[1:]; c.isBlock() {
			want := whole(&c)
			for len(grown) > 0 && grown[len(grown)-1].lines[0].End > want.Start {
				c.lines, grown = grown[len(grown)-1].lines.join(c.lines), grown[:len(grown)-1]
			}
			for len(changes) > 0 && changes[0].lines[0].Start < want.End {
				c.lines, changes = c.lines.join(changes[0].lines), changes[1:]
			}
			c.lines = c.lines.widened(max(c.lines[0].Start-want.Start, 0), max(want.End-c.lines[0].End, 0))
		}
		grown = append(grown, c)
	}
	return grown
}

// wholeRecords adds the lines around a block that are like lines within it, such as the first record's opening tag.
func (s *sample) wholeRecords(c *change) Span {
	within := map[string]bool{}
	for i, run := range c.lines {
		for _, line := range s.lines[i].spans[run.Start:run.End] {
			within[stem(plain(line.In(s.texts[i])))] = true
		}
	}
	belongs := func(line string) bool {
		return len(line) <= longestLabel && hasLetters(stem(line)) && within[stem(line)] && !isInstruction(line)
	}
	lines := c.lines[0]
	for at := lines.Start - 1; at >= 0 && (s.line(at) == "" || belongs(s.line(at))); at-- {
		if s.line(at) != "" {
			lines.Start = at
		}
	}
	for at := lines.End; at < len(s.lines[0].spans) && (s.line(at) == "" || belongs(s.line(at))); at++ {
		if s.line(at) != "" {
			lines.End = at + 1
		}
	}
	return lines
}

// wholeStructure adds the indented lines around an indented block, as of JSON, XML or YAML, if they are a little more data.
func (s *sample) wholeStructure(c *change) Span {
	const mostAdded = 1 << 10
	block, lines := c.lines[0], c.lines[0]
	if !s.isIndented(block.Start) {
		return block
	}
	tooMuch := func() bool { return s.lines[0].bytes(lines).Len()-s.lines[0].bytes(block).Len() > mostAdded }
	for s.isIndented(lines.Start-1) && !tooMuch() {
		lines.Start--
	}
	for s.isIndented(lines.End) && !tooMuch() {
		lines.End++
	}
	isData := func(line string) bool { return len(line) <= longestLabel && !isInstruction(line) }
	opening := s.line(lines.Start - 1)
	if tooMuch() || !closes(s.line(lines.End), opening) && !isHeading(opening) ||
		!s.all(Span{lines.Start, block.Start}, isData) || !s.all(Span{block.End, lines.End}, isData) {
		return block
	}
	return lines
}

func (s *sample) isIndented(line int) bool {
	if line < 0 || line >= len(s.lines[0].spans) {
		return false
	}
	text := s.lines[0].spans[line].In(s.texts[0])
	return bytes.HasPrefix(text, []byte(" ")) || bytes.HasPrefix(text, []byte(`\t`))
}

// isMember reports whether a line can't leave without breaking what is around it: an object, or a pair of tags that has nothing else.
func (s *sample) isMember(line int) bool {
	return strings.HasPrefix(s.line(line), `"`) || strings.HasPrefix(s.line(line), `'`) || closes(s.line(line+1), s.line(line-1))
}

// isUnderHeading reports whether a line is a row of a short list whose heading or tag says whose the rows are.
func (s *sample) isUnderHeading(line int) bool {
	const longestList = 12
	style, above := rowStyle(s.line(line)), line-1
	for style != notARow && above > line-longestList && rowStyle(s.line(above)) == style {
		above--
	}
	heading := s.line(above)
	return style != notARow && (isHeading(heading) || openingTag.MatchString(heading)) && !describesSetting(heading) || headsRights(heading) && openingTag.MatchString(heading)
}

// joinPassages makes one value of passages that begin or end within a line of the template.
func (s *sample) joinPassages(changes []change) (joined []change) {
	for i := 0; i < len(changes); i++ {
		c := changes[i]
		if !c.isBlock() {
			joined = append(joined, c)
			continue
		}
		var before, after *change
		if n := len(joined) - 1; n >= 0 && joined[n].lines[0].End == c.lines[0].Start && s.endsInPassage(&joined[n]) {
			before, joined = &joined[n], joined[:n]
		}
		if i+1 < len(changes) && changes[i+1].lines[0].Start == c.lines[0].End && s.startsInPassage(&changes[i+1]) {
			i++
			after = &changes[i]
		}
		if before != nil || after != nil {
			c = s.passageOf(before, c, after)
		}
		joined = append(joined, c)
	}
	return joined
}

func (s *sample) endsInPassage(c *change) bool {
	if c.isBlock() {
		return false
	}
	last := c.values[len(c.values)-1]
	return !hasLetters(plain(s.texts[0][last[0].End:s.lines[0].bytes(c.lines[0]).End])) && arePassages(valuesOf(s.texts, last))
}

func (s *sample) startsInPassage(c *change) bool {
	return !c.isBlock() && !hasLetters(s.label(c)) && arePassages(valuesOf(s.texts, c.values[0]))
}

// passageOf joins a block with the last value of the line before it, and the first of the line after it. Either may be nil.
func (s *sample) passageOf(before *change, block change, after *change) change {
	c, passage := change{lines: block.lines, multiline: true}, gap(bytesOf(s.lines, block.lines))
	if before != nil {
		last := len(before.values) - 1
		c.lines, c.values, passage = before.lines.join(c.lines), slices.Clone(before.values[:last]), gap(before.values[last]).join(passage)
	}
	if after != nil {
		c.lines, c.values = c.lines.join(after.lines), slices.Concat(c.values, [][]Span{passage.join(after.values[0])}, after.values[1:])
		return c
	}
	c.values = append(c.values, passage.widened(0, -s.sharedEnding(passage)))
	return c
}

// sharedEnding counts the bytes with which the passages all end: the line's break, and before it any closing tag or quotes and what follows them.
func (s *sample) sharedEnding(passages gap) int {
	first := passages[0].In(s.texts[0])
	shared := len(first)
	for i, passage := range passages {
		other, n := passage.In(s.texts[i]), 0
		for n < min(shared, len(other)) && first[len(first)-1-n] == other[len(other)-1-n] {
			n++
		}
		shared = n
	}
	for word := range Words(first, Span{End: len(first)}) {
		if word.Start < len(first)-shared {
			continue
		}
		if LineEnd(word.In(first), 0).Len() > 0 || strings.ContainsAny(plain(word.In(first)), "<\"`") {
			return len(first) - word.Start
		}
	}
	return 0
}
