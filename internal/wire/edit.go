package wire

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// edit replaces a span of the body. Edits never overlap.
type edit struct {
	at   jsonscan.Span
	with []byte
}

func (r *Request) replace(at jsonscan.Span, with []byte) {
	r.edits = append(r.edits, edit{at, with})
}

func (r *Request) insert(at int, text []byte) { r.replace(jsonscan.Span{Start: at, End: at}, text) }

// ToolsChanged puts the prompt's tools, as they now stand, in the places of
// those that were scanned. Call it once, after reordering or rewriting them.
func (r *Request) ToolsChanged() {
	for i, place := range r.Prompt.toolPlaces {
		r.replace(place, r.Prompt.Tools[i].Text)
	}
	r.Prompt.ToolList = nil
}

// Rewrite starts again from a copy of the body in which only the text of strings differs. Edits so far are lost.
func (r *Request) Rewrite(body []byte) {
	_ = r.Scan(r.Dialect, body) // it is as valid as the body that it replaces
	r.rewritten = len(body)
}

// EditBytes returns the length of all that has been written for the request since it was scanned.
func (r *Request) EditBytes() int {
	n := r.rewritten + len(r.Prompt.Appended)
	for _, e := range r.edits {
		n += len(e.with)
	}
	return n
}

func byPosition(a, b edit) int {
	return cmp.Or(a.at.Start-b.at.Start, a.at.End-b.at.End)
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
	r.replace(m.contentAt, m.Content)
}

// CanAppend reports whether text can go at the end of the conversation. It
// can't follow an answer that the model is to continue, and must not enter a
// stored conversation, whose later turns would repeat it.
func (r *Request) CanAppend() bool {
	messages := r.Prompt.Messages
	if !r.Dialect.Converses() || len(messages) == len(r.Prompt.System()) || r.Continues() ||
		r.Dialect.Stores && r.Value(FieldStore).IsTrue() || r.Value(FieldContinueFinalMessage).IsTrue() {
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

// addToContent puts escaped text at one end of a string or of a list of parts.
func (r *Request) addToContent(m *Message, text []byte, atStart bool) {
	joint := paragraphBreak
	if m.Content.Kind() == jsonscan.Array {
		text, joint = r.Dialect.TextPart(text), []byte(",")
	}
	if len(bytes.TrimSpace(m.Content[1:len(m.Content)-1])) == 0 {
		joint = nil
	}
	if atStart {
		r.insert(m.contentAt.Start+1, slices.Concat(text, joint))
	} else {
		r.insert(m.contentAt.End-1, slices.Concat(joint, text))
	}
}
