// Package induce finds the template behind several texts that one application wrote:
// the fixed text that they share, and the slots in which they differ.
//
// [From] aligns the texts by line, and then by word within the lines that differ. It
// widens each difference to a whole value, line or block, and judges whether that is
// data, which may move, or an instruction, which must stay. The result is a [Form].
// A Form keeps its fixed text only as hashes, and matches a text in one pass.
//
// A text is the inside of a JSON string, with its escapes, so that what is not moved
// keeps every byte. Several strings can be joined by [PartBreak].
//
// Instructions are recognised by English words. In another language, only times, paths and
// text under a label that is known to name data may leave the system role.
package induce

import (
	"bytes"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// PartBreak joins the strings of one text. No JSON string has this byte in it.
const PartBreak = '\n'

// MostSlots bounds a Form's slots.
const MostSlots = 32

// Form is fixed text with a slot between each two of its segments. Its JSON is a stored format.
type Form struct {
	Segments []Segment `json:"segments"`
	Slots    []Slot    `json:"slots"`
}

// Segment is a stretch of fixed text. Only a Form's first and last can be empty.
type Segment struct {
	Len  int    `json:"len"`
	Hash uint64 `json:"hash,string"`
	// The search for a segment goes from one First byte to the next, and tries Head, the hash of its opening, at each.
	First byte   `json:"first"`
	Head  uint64 `json:"head,string"`
}

const headLength = 16

func segmentOf(text []byte) Segment {
	if len(text) == 0 {
		return Segment{}
	}
	return Segment{Len: len(text), Hash: xxhash.Sum64(text), First: text[0], Head: xxhash.Sum64(text[:min(len(text), headLength)])}
}

// Shape is how a slot sits in its text, and so what moves with its value.
type Shape string

// The shapes.
const (
	InLine Shape = "span"  // part of a sentence, which keeps a reference to it
	Line   Shape = "line"  // a short line's value, which moves with its label
	Block  Shape = "block" // any number of lines, which move with their heading
)

// Kind is what a slot's values look like.
type Kind string

// The kinds.
const (
	Time   Kind = "time"
	Date   Kind = "date"
	Path   Kind = "path"
	ID     Kind = "id"
	Number Kind = "number"
	Text   Kind = "text"
)

// Freedom is how far a slot's value may move.
type Freedom string

// The degrees of freedom.
const (
	// Stays is for instructions, and for values that change too seldom to be worth moving.
	Stays Freedom = "stays"
	// KeepsRole is for what may say who is asking or what they may do.
	KeepsRole Freedom = "keeps_role"
	// Unlabelled is for a value that nothing marks as harmless data. It keeps its role unless it changes with every request.
	Unlabelled Freedom = "unlabelled"
	Free       Freedom = "free"
)

// Slot is a place in which the texts differ.
type Slot struct {
	Shape   Shape   `json:"shape"`
	Kind    Kind    `json:"kind"`
	Freedom Freedom `json:"freedom"`
	// Before and After count the bytes of fixed text on either side that move with the value.
	Before int `json:"before,omitempty"`
	After  int `json:"after,omitempty"`
	// Usage counts the bytes after those that say how a block is to be used. A block that moves far takes a copy of them.
	Usage int `json:"usage,omitempty"`
	// Referenced is set if the text around the slot speaks of it, so that a reference must take its place.
	Referenced bool `json:"referenced,omitempty"`
	// Multiline is set for a span whose value may have line breaks, as passages that are pasted into a sentence do.
	Multiline bool `json:"multiline,omitempty"`
	// Label is the last few fixed words before the value, for people to recognise it by. Values in it are masked.
	Label string `json:"label,omitempty"`
}

// Span is a range of bytes in a text.
type Span struct{ Start, End int }

// In returns the span's bytes.
func (s Span) In(text []byte) []byte { return text[s.Start:s.End] }

// Len returns the span's length.
func (s Span) Len() int { return s.End - s.Start }

// IsBlock reports whether the slot's value can be several lines.
func (s *Slot) IsBlock() bool { return s.Shape == Block || s.Multiline }

// Cut returns all that leaves the text when the slot's value moves.
func (s *Slot) Cut(value Span) Span { return Span{value.Start - s.Before, value.End + s.After} }

// Valid reports whether a Form that came from elsewhere is safe to match and cut by.
func (f *Form) Valid() bool {
	if len(f.Slots) == 0 || len(f.Slots) > MostSlots || len(f.Segments) != len(f.Slots)+1 {
		return false
	}
	for i, segment := range f.Segments {
		var after, before int
		if i > 0 {
			after = f.Slots[i-1].After
		}
		if i < len(f.Slots) {
			before = f.Slots[i].Before
		}
		inner := i > 0 && i < len(f.Slots)
		if after < 0 || before < 0 || i > 0 && f.Slots[i-1].Usage < 0 || after > segment.Len || before > segment.Len-after || inner && segment.Len == 0 {
			return false
		}
	}
	return true
}

// FixedAfter returns how many bytes of fixed text follow a slot. For -1 it counts them all.
func (f *Form) FixedAfter(slot int) (n int) {
	for _, segment := range f.Segments[slot+1:] {
		n += segment.Len
	}
	return n
}

// Digest names the Form's fixed text.
func (f *Form) Digest() uint64 {
	var all []byte
	for _, segment := range f.Segments {
		all = binary.LittleEndian.AppendUint64(all, segment.Hash)
	}
	return xxhash.Sum64(all)
}

// Match reports whether a text has the Form, and if so appends its values' spans to dst. Each
// slot ends at the first place where the next segment stands. Match takes from budget a unit for each
// byte that it looks at, and fails when that runs out, so a text that nearly matches everywhere costs no more.
func (f *Form) Match(dst []Span, text []byte, budget *int) ([]Span, bool) {
	first, last := &f.Segments[0], &f.Segments[len(f.Slots)]
	end := len(text) - last.Len
	if end < first.Len || !first.opens(text) || !last.opens(text[end:]) || insideEscape(text, end) ||
		!first.begins(text, budget) || !last.begins(text[end:], budget) {
		return dst, false
	}
	values, at := dst, first.Len
	for i := range f.Slots {
		slot, next, valueEnd := &f.Slots[i], &f.Segments[i+1], end
		if next != last {
			if valueEnd = next.find(text[:end], at, slot, budget); valueEnd < 0 {
				return dst, false
			}
		}
		value := Span{at, valueEnd}
		if slot.Shape != Block && !slot.Multiline && LineEnd(value.In(text), 0).Start < value.Len() {
			return dst, false
		}
		values, at = append(values, value), valueEnd+next.Len
	}
	return values, true
}

// opens is the quick half of the test whether the text begins with the segment.
func (s *Segment) opens(text []byte) bool {
	return s.Len == 0 || len(text) >= s.Len && text[0] == s.First && xxhash.Sum64(text[:min(s.Len, headLength)]) == s.Head
}

func (s *Segment) begins(text []byte, budget *int) bool {
	*budget -= s.Len
	return *budget >= 0 && (s.Len <= headLength || xxhash.Sum64(text[:s.Len]) == s.Hash)
}

// find returns where the segment next stands, or -1. After a block it stands at the start
// of a line. After a value of one line it stands in that line, or at its end.
func (s *Segment) find(text []byte, from int, after *Slot, budget *int) int {
	if after.Shape == Block {
		for at := from; at < len(text) && *budget >= 0; {
			if s.opens(text[at:]) && s.begins(text[at:], budget) {
				return at
			}
			next := LineEnd(text, at).End
			*budget -= (next-at)/8 + headLength
			at = next
		}
		return -1
	}
	limit := len(text)
	if !after.Multiline {
		limit = min(LineEnd(text, from).Start+1, limit)
	}
	*budget -= (limit - from) / 8
	for at := from; *budget >= 0; at++ {
		n := bytes.IndexByte(text[at:limit], s.First)
		if n < 0 {
			break
		}
		at += n
		*budget -= headLength
		if s.opens(text[at:]) && !insideEscape(text, at) && s.begins(text[at:], budget) {
			return at
		}
	}
	return -1
}
