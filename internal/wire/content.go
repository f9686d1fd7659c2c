package wire

import (
	"bytes"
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

// SetParts replaces the content of the prompt's message i, once.
func (r *Request) SetParts(i int, parts [][]byte) {
	m := &r.Prompt.Messages[i]
	switch {
	case len(parts) == 0:
		m.Content = jsonscan.Value(`""`) // an empty list is refused
	case m.Content.Kind() == jsonscan.String:
		m.Content = parts[0]
	default:
		m.Content = listOf(parts)
	}
	r.replace(m.at, m.Content)
}

// CanAppend reports whether text can go at the end of the conversation. It
// can't follow an answer that the model is to continue, and must not enter a
// stored conversation, whose later turns would repeat it.
func (r *Request) CanAppend() bool {
	messages := r.Prompt.Messages
	if !r.API.Converses() || len(messages) == len(r.Prompt.System()) || r.Continues() ||
		r.API.Stores && r.Value(FieldStore).IsTrue() || r.Value(FieldContinueFinalMessage).IsTrue() {
		return false
	}
	last := &messages[len(messages)-1]
	kind := last.Content.Kind()
	return last.Role != RoleAssistant && last.Role != RoleOther && (kind == jsonscan.String || kind == jsonscan.Array)
}

// Append adds escaped text to the end of the last message. Call it once, if CanAppend allows.
func (r *Request) Append(text []byte) {
	r.Prompt.Appended = text
	r.addToContent(&r.Prompt.Messages[len(r.Prompt.Messages)-1], text, false)
}

// TextPart returns a part of the API's that has the escaped text.
func (a *API) TextPart(escaped []byte) jsonscan.Value {
	return slices.Concat([]byte(`{"type":"`+a.textPart+`","text":"`), escaped, []byte(`"}`))
}

// addToContent puts escaped text at one end of a string or of a list of parts.
func (r *Request) addToContent(m *Message, text []byte, atStart bool) {
	joint := paragraphBreak
	if m.Content.Kind() == jsonscan.Array {
		text, joint = r.API.TextPart(text), []byte(",")
	}
	if len(bytes.TrimSpace(m.Content[1:len(m.Content)-1])) == 0 {
		joint = nil
	}
	if atStart {
		r.insert(m.at.Start+1, slices.Concat(text, joint))
	} else {
		r.insert(m.at.End-1, slices.Concat(joint, text))
	}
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
