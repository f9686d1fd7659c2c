package cache

import (
	"bytes"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/learned"
)

// A value that leaves a sentence is replaced by a reference, and its sentence is said again with the
// value in it. A block takes the sentence that introduces it. A small model does not follow a
// definition, such as "[path 1] = /srv": it repeats the name.

const (
	seeBelow = "(see below)"
	ellipsis = "..."
)

// movedText is escaped text, with a line or a paragraph for each value.
type movedText struct {
	text []byte
	// keepsRole is set if any of it may not be put in a user's turn.
	keepsRole bool
	hasBlock  bool
	// stoppedAt is set if the text ends in an unfinished sentence, which the next value may carry on.
	stoppedAt textOffset
}

// textOffset is a place in the text that has some template.
type textOffset struct {
	template *learned.Template
	offset   int
}

// take adds a slot's value, and returns the reference that must stand in its place, if any. If the text is a tool's, tool is its name.
func (m *movedText) take(match learned.Match, i int, text []byte, tool string) (reference []byte) {
	slot := &match.Slots[i]
	m.keepsRole, m.hasBlock = m.keepsRole || match.KeepsRole(i), m.hasBlock || slot.IsBlock()
	if slot.Shape == induce.InLine {
		m.restate(match, i, text, tool)
		return []byte(seeBelow)
	}
	span := slot.Cut(match.Values[i])
	cut := trimBreaks(span.In(text))
	if len(cut) > 0 && match.ChangesPerRequest(i) {
		span.End += min(slot.Usage, match.Segments[i+1].Len-slot.After)
		cut = trimBreaks(span.In(text))
	}
	if slot.Referenced {
		reference = []byte(seeBelow)
		m.introduce(match, i, text)
	}
	if len(cut) > 0 {
		m.newLine()
	}
	m.text = append(m.text, bytes.ReplaceAll(cut, []byte{induce.PartBreak}, paragraphBreak)...)
	return reference
}

// introduce adds the sentence that stands before a block.
func (m *movedText) introduce(match learned.Match, i int, text []byte) {
	value := match.Values[i]
	fixed := induce.Span{Start: value.Start - match.Segments[i].Len, End: match.Slots[i].Cut(value).Start}
	fixed.End = fixed.Start + len(trimLastBreaks(fixed.In(text)))
	if sentence, _, _ := induce.SentenceAround(text, induce.Span{Start: fixed.End, End: fixed.End}, fixed); sentence.Len() > 0 {
		m.newLine()
		m.text = append(m.text, sentence.In(text)...)
	}
}

// firstSentence returns the sentence that opens a text, if it is short and has no value in it.
func firstSentence(match learned.Match, text []byte) []byte {
	fixed := induce.Span{End: match.Segments[0].Len - match.Slots[0].Before}
	if sentence, _, goesOn := induce.SentenceAround(text, induce.Span{}, fixed); !goesOn {
		return sentence.In(text)
	}
	return nil
}

// restate adds a value's sentence. It stops short of other values, which may have another lifetime or role.
func (m *movedText) restate(match learned.Match, i int, text []byte, tool string) {
	value := match.Values[i]
	fixed := induce.Span{Start: value.Start - match.Segments[i].Len, End: value.End + match.Segments[i+1].Len}
	sentence, goesBack, goesOn := induce.SentenceAround(text, value, fixed)
	if i > 0 && match.Slots[i-1].Shape == induce.Block && sentence.Start == fixed.Start {
		goesBack = false // a block ends with its line
	}

	if m.stoppedAt == (textOffset{match.Template, value.Start}) {
		m.text, sentence.Start = m.text[:len(m.text)-len(ellipsis)], value.Start
	} else {
		m.newLine()
		if tool != "" {
			m.text = append(m.text, "Tool "+tool+": "...)
		}
		if goesBack {
			m.text = append(m.text, ellipsis...)
		}
	}
	m.text, m.stoppedAt = append(m.text, sentence.In(text)...), textOffset{}
	if goesOn {
		m.text, m.stoppedAt = append(m.text, ellipsis...), textOffset{match.Template, sentence.End}
	}
}

func (m *movedText) newLine() {
	if len(m.text) > 0 {
		m.text = append(m.text, lineBreak...)
	}
	m.stoppedAt = textOffset{}
}

// trimBreaks cuts the line breaks from both ends of escaped text.
func trimBreaks(text []byte) []byte {
	for {
		switch {
		case len(text) > 0 && text[0] == induce.PartBreak:
			text = text[1:]
		case bytes.HasPrefix(text, lineBreak):
			text = text[len(lineBreak):]
		default:
			return trimLastBreaks(text)
		}
	}
}

func trimLastBreaks(text []byte) []byte {
	for {
		switch {
		case len(text) > 0 && text[len(text)-1] == induce.PartBreak:
			text = text[:len(text)-1]
		case endsInEscape(text, 'n') || endsInEscape(text, 'r'):
			text = text[:len(text)-len(lineBreak)]
		default:
			return text
		}
	}
}
