package wire

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// BillingLine opens a line that some coding agents put first in the system text, with a hash
// that changes on every request. A provider looks for it in that place.
var BillingLine = []byte(`x-anthropic-billing-header:`)

// OpenWith puts escaped text where a chat template will render it first, and
// reports whether it did. Call it once, before any edit of the prompt's fields.
func (o *Outgoing) OpenWith(text []byte) bool {
	r := o.request
	messages := r.Prompt.Messages
	if !r.Dialect.Converses() || len(messages) == 0 {
		return false
	}
	first := &messages[0]
	switch {
	case first.Role == RoleSystem && o.openContent(first, text):
		return true
	case rendersBeforeFirstTurn(r):
	case r.Continues():
		return false // the stored turns come first, and were opened when they were sent
	case first.Role == RoleUser && o.openContent(first, text):
		return true // a new system message would displace the template's default one
	}
	return o.addSystem(text)
}

// rendersBeforeFirstTurn reports whether a template may put any of the prompt
// before a first message that is not a system message.
func rendersBeforeFirstTurn(r *Request) bool {
	return len(r.Prompt.Tools) > 0 || r.Value(FieldDocuments).Kind() != jsonscan.Null ||
		slices.ContainsFunc(r.Prompt.Messages, func(m Message) bool { return m.Role == RoleSystem })
}

func (o *Outgoing) addSystem(text []byte) bool {
	r := o.request
	if r.Dialect.system != noField && len(r.Prompt.System()) == 0 {
		o.Set(r.Dialect.system, slices.Concat([]byte(`"`), text, []byte(`"`)))
		return true
	}
	list := r.members[r.Dialect.prompt].value
	if r.Dialect.Blocks || r.Value(r.Dialect.prompt).Kind() != jsonscan.Array {
		return false // a system message can only go in a list of messages that allows one
	}
	o.insert(list.Start+1, append(messageOf("system", text), ','))
	return true
}

// openContent puts text at the start of a message's content, if that is a string or a list.
func (o *Outgoing) openContent(m *Message, text []byte) bool {
	content := jsonscan.Value(m.contentAt.In(o.request.body))
	if content.Kind() != jsonscan.String && content.Kind() != jsonscan.Array {
		return false
	}
	if edited := o.takeEditsWithin(m.contentAt); edited != nil {
		at, opening := o.request.Dialect.opening(edited, text)
		o.edits = append(o.edits, edit{m.contentAt, slices.Insert(edited, at, opening...)})
		return true
	}
	at, opening := o.request.Dialect.opening(content, text)
	o.insert(m.contentAt.Start+at, opening)
	return true
}

// takeEditsWithin takes away the edits of a value, and returns a copy of it with
// them made. It returns nil if there are none.
func (o *Outgoing) takeEditsWithin(value jsonscan.Span) (edited []byte) {
	within := func(e edit) bool {
		return e.at.Start >= value.Start && e.at.End <= value.End && e.at.End > value.Start && e.at.Start < value.End
	}
	if !slices.ContainsFunc(o.edits, within) {
		return nil
	}
	slices.SortStableFunc(o.edits, byPosition)
	body, done := o.request.body, value.Start
	for _, e := range o.edits {
		if within(e) {
			edited, done = append(append(edited, body[done:e.at.Start]...), e.with...), e.at.End
		}
	}
	o.edits = slices.DeleteFunc(o.edits, within)
	return append(edited, body[done:value.End]...)
}

// opening returns what to insert in a string or a list of parts, and where, for
// text to come first. The text joins a first part that has text, since some
// templates render only the first part of a system message.
func (d *Dialect) opening(content jsonscan.Value, text []byte) (at int, opening []byte) {
	paragraph := slices.Concat(text, paragraphBreak)
	if content.Kind() == jsonscan.String {
		if line, _, more := bytes.Cut(withBillingLine(content), []byte(`\n`)); more {
			return 1 + len(line) + len(`\n`), paragraph
		}
		return 1, paragraph
	}
	ownPart := []byte(d.TextPart(text))
	s := jsonscan.New(content)
	items, seen := s.Array(), false
	for ; items.Next(); seen = true {
		start := s.Pos()
		part := partOf(s.Value())
		if part.Text.Len() == 0 {
			return start, append(ownPart, ',')
		}
		if own := jsonscan.Value(part.Text.In(part.JSON)); seen || withBillingLine(own) == nil || bytes.Contains(own, []byte(`\n`)) {
			at, opening = d.opening(own, text)
			return start + part.Text.Start + at, opening
		}
	}
	if seen {
		ownPart = slices.Insert(ownPart, 0, ',')
	}
	return len(content) - 1, ownPart
}

// withBillingLine returns a string's escaped text if it opens with the billing line, which has to stay first.
func withBillingLine(text jsonscan.Value) []byte {
	if escaped := text.Escaped(); bytes.HasPrefix(escaped, BillingLine) {
		return escaped
	}
	return nil
}
