package wire

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// billingLine opens a line that a provider looks for at the very start of the system text.
var billingLine = []byte(`x-anthropic-billing-header:`)

// OpenWith puts escaped text where a chat template will render it first, and
// reports whether it did. Call it once, before any edit of the prompt's fields.
func (o *Outgoing) OpenWith(text []byte) bool {
	r := o.request
	messages := r.Prompt.Messages
	if !r.API.Converses() || len(messages) == 0 {
		return false
	}
	first := &messages[0]
	switch {
	case first.Role == RoleSystem && o.openContent(first, text):
		return true
	case r.rendersBeforeFirstTurn():
	case r.Continues():
		return false // the stored turns come first, and were opened when they were sent
	case first.Role == RoleUser && o.openContent(first, text):
		return true // a new system message would displace the template's default one
	}
	return o.addSystem(text)
}

// rendersBeforeFirstTurn reports whether a template may put any of the prompt
// before a first message that is not a system message.
func (r *Request) rendersBeforeFirstTurn() bool {
	return len(r.Prompt.Tools) > 0 || r.Value(FieldDocuments).Kind() != jsonscan.Null ||
		slices.ContainsFunc(r.Prompt.Messages, func(m Message) bool { return m.Role == RoleSystem })
}

func (o *Outgoing) addSystem(text []byte) bool {
	r := o.request
	if r.API.system != noField && len(r.Prompt.System()) == 0 {
		o.Set(r.API.system, slices.Concat([]byte(`"`), text, []byte(`"`)))
		return true
	}
	list := r.members[r.API.prompt].value
	if r.API.Anthropic || r.Value(r.API.prompt).Kind() != jsonscan.Array {
		return false // its system text is of a kind that no engine takes
	}
	o.insert(list.Start+1, append(messageOf("system", text), ','))
	return true
}

func (o *Outgoing) insert(at int, text []byte) {
	o.edits = append(o.edits, edit{jsonscan.Span{Start: at, End: at}, text})
}

// openContent puts text at the start of a message's content, if that is a string or a list.
func (o *Outgoing) openContent(m *Message, text []byte) bool {
	content := jsonscan.Value(m.at.In(o.request.body))
	if content.Kind() != jsonscan.String && content.Kind() != jsonscan.Array {
		return false
	}
	if edited := o.takeEditsWithin(m.at); edited != nil {
		at, opening := o.request.API.opening(edited, text)
		o.edits = append(o.edits, edit{m.at, slices.Insert(edited, at, opening...)})
		return true
	}
	at, opening := o.request.API.opening(content, text)
	o.insert(m.at.Start+at, opening)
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
func (a *API) opening(content jsonscan.Value, text []byte) (at int, opening []byte) {
	paragraph := slices.Concat(text, paragraphBreak)
	if content.Kind() == jsonscan.String {
		if line, _, more := bytes.Cut(billed(content), []byte(`\n`)); more {
			return 1 + len(line) + len(`\n`), paragraph
		}
		return 1, paragraph
	}
	ownPart := slices.Concat([]byte(`{"type":"`+a.textPart+`","text":"`), text, []byte(`"}`))
	s := jsonscan.New(content)
	items, seen := s.Array(), false
	for ; items.Next(); seen = true {
		start := s.Pos()
		part := partOf(s.Value())
		if part.Text.Len() == 0 {
			return start, append(ownPart, ',')
		}
		if own := jsonscan.Value(part.Text.In(part.JSON)); seen || billed(own) == nil || bytes.Contains(own, []byte(`\n`)) {
			at, opening = a.opening(own, text)
			return start + part.Text.Start + at, opening
		}
	}
	if seen {
		ownPart = slices.Insert(ownPart, 0, ',')
	}
	return len(content) - 1, ownPart
}

// billed returns a string's escaped text if it opens with the billing line, which has to stay first.
func billed(text jsonscan.Value) []byte {
	if escaped := text.Escaped(); bytes.HasPrefix(escaped, billingLine) {
		return escaped
	}
	return nil
}
