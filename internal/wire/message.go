package wire

import (
	"iter"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// List returns the text of a message that stands for the rest of a list: its
// items, without brackets. It returns nil for any other message.
func (m *Message) List() []byte {
	if m.end != 0 || len(m.Before) == 0 {
		return nil
	}
	return m.Before[:len(m.Before)-1]
}

// SpanOf returns the place in the body of all that a message says, as the client sent it.
func (r *Request) SpanOf(m *Message) jsonscan.Span {
	switch {
	case m.Before == nil:
		return m.at
	case m.List() != nil:
		end := r.members[r.API.prompt].value.End
		return jsonscan.Span{Start: end - len(m.Before), End: end}
	}
	return jsonscan.Span{Start: m.end - len(m.After) - m.at.Len() - len(m.Before), End: m.end}
}

// MembersOf yields a message's members other than its content. It yields none
// for a message that has only a role and content.
func (r *Request) MembersOf(m *Message) iter.Seq2[[]byte, jsonscan.Value] {
	return func(yield func([]byte, jsonscan.Value) bool) {
		if m.Before == nil || m.List() != nil {
			return
		}
		at := r.SpanOf(m)
		s := jsonscan.New(at.In(r.body))
		for members := s.Object(); members.Next(); {
			if m.at.Len() > 0 && at.Start+s.Pos() == m.at.Start {
				s.Pass(m.at.Len())
			} else if !yield(members.Key, s.Value()) {
				return
			}
		}
	}
}
