package wire

import (
	"iter"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Part is one piece of a message's content. Content that is a string is one Part.
type Part struct {
	JSON jsonscan.Value
	// Text is the span of JSON that is the part's text, as a JSON string, if it has any.
	Text jsonscan.Span
	// Breakpoint is set by cache_control, which is lost if the part goes.
	Breakpoint bool
}

// Escaped returns the part's text as it stands between its quotes.
func (p Part) Escaped() []byte { return jsonscan.Value(p.Text.In(p.JSON)).Escaped() }

// PartWithText returns a part that had text, with other escaped text. The result is valid until r is scanned again or reset.
func (r *Request) PartWithText(p Part, escaped []byte) jsonscan.Value {
	head, tail := p.JSON[:p.Text.Start+1], p.JSON[p.Text.End-1:]
	if size := len(head) + len(escaped) + len(tail); size > cap(r.parts)-len(r.parts) {
		r.parts = make([]byte, 0, size) // earlier parts stay where they are
	}
	start := len(r.parts)
	r.parts = append(append(append(r.parts, head...), escaped...), tail...)
	return slices.Clip(r.parts[start:])
}

// Parts yields the parts of the message's content.
func (m *Message) Parts() iter.Seq[Part] {
	return func(yield func(Part) bool) {
		if m.Content.Kind() == jsonscan.String {
			yield(partOf(m.Content))
			return
		}
		s := jsonscan.New(m.Content)
		for items := s.Array(); items.Next(); {
			if !yield(partOf(s.Value())) {
				return
			}
		}
	}
}

func partOf(value jsonscan.Value) Part {
	part := Part{JSON: value}
	if value.Kind() == jsonscan.String {
		part.Text.End = len(value)
		return part
	}
	s := jsonscan.New(value)
	for members := s.Object(); members.Next(); {
		switch key := string(members.Key); {
		case key == "text" && s.Kind() == jsonscan.String:
			part.Text = s.Span()
		case key == "cache_control":
			part.Breakpoint = s.Kind() != jsonscan.Null
		}
	}
	return part
}

// HasToolResult reports whether one of the message's parts is a tool's result, which no text may come before.
func (m *Message) HasToolResult() bool {
	for part := range m.Parts() {
		if part.Text.Len() > 0 {
			continue
		}
		s := jsonscan.New(part.JSON)
		for members := s.Object(); members.Next(); {
			if string(members.Key) == "tool_use_id" {
				return true
			}
		}
	}
	return m.Role == RoleTool
}

// TextPart returns a content part that has the escaped text.
func (d *Dialect) TextPart(escaped []byte) jsonscan.Value {
	return slices.Concat([]byte(`{"type":"`+d.textPart+`","text":"`), escaped, []byte(`"}`))
}

var paragraphBreak = []byte(`\n\n`)

// paragraphs joins two escaped texts, of which either may be empty.
func paragraphs(first, second []byte) []byte {
	if len(first) == 0 || len(second) == 0 {
		return slices.Concat(first, second)
	}
	return slices.Concat(first, paragraphBreak, second)
}

// listOf returns a JSON list of the items.
func listOf(items [][]byte) jsonscan.Value {
	size := len("[]")
	for _, item := range items {
		size += len(item) + len(",")
	}
	list := append(make([]byte, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, item...)
	}
	return append(list, ']')
}

func messageOf(role string, escaped []byte) []byte {
	return slices.Concat([]byte(`{"role":"`+role+`","content":"`), escaped, []byte(`"}`))
}
