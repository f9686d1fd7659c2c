package wire

import (
	"bytes"
	"iter"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Role is who speaks in a message.
type Role uint8

// The roles. RoleSystem includes the developer role.
const (
	RoleOther Role = iota
	RoleSystem
	RoleUser
	RoleAssistant
	RoleTool
)

// Message is one turn of a conversation.
type Message struct {
	Role Role
	// isRest is set if this stands for the rest of a list, and not for one message.
	isRest  bool
	Content jsonscan.Value // a string or a list of parts, as edited so far
	// Before and After are the message's text on either side of Content, if it
	// has more members than a role and content.
	Before, After []byte
	// Media counts the images, sounds and files in the message, and mediaBytes the
	// bytes that they take, which says little about their tokens.
	Media, mediaBytes int
	longMedia         int // how many of Media are not pictures
	inlineMedia       int // how many of longMedia have their data in the message

	contentAt jsonscan.Span // where the content is in the body
	// listedAt is where the message is in the body's list of them. It is empty for one that is a field of its own.
	listedAt jsonscan.Span
	// raw is all that the message says, as the client sent it, and offset is where
	// that starts in the body. It is only the content if there is no Before.
	raw    []byte
	offset int
}

// TextBytes returns the length of the message without its media.
func (m *Message) TextBytes() int {
	return len(m.Before) + len(m.Content) + len(m.After) - m.mediaBytes
}

// Span returns where all that the message says is in the body.
func (m *Message) Span() jsonscan.Span {
	return jsonscan.Span{Start: m.offset, End: m.offset + len(m.raw)}
}

// Plain reports whether the message is in a list, and has only a role and content.
func (m *Message) Plain() bool { return m.listedAt.Len() > 0 && m.Before == nil }

// HasParts reports whether the content is a string or a list, and so can be edited.
func (m *Message) HasParts() bool {
	return m.Content.Kind() == jsonscan.String || m.Content.Kind() == jsonscan.Array
}

// List returns the text of a message that stands for the rest of a list: its
// items, without brackets. It returns nil for any other message.
func (m *Message) List() []byte {
	if !m.isRest {
		return nil
	}
	return m.Before[:len(m.Before)-1]
}

// Members yields the message's members other than its content. It yields none
// for a message that has only a role and content.
func (m *Message) Members() iter.Seq2[[]byte, jsonscan.Value] {
	return func(yield func([]byte, jsonscan.Value) bool) {
		if m.Before == nil || m.isRest {
			return
		}
		s := jsonscan.New(m.raw)
		for members := s.Object(); members.Next(); {
			if m.contentAt.Len() > 0 && m.offset+s.Pos() == m.contentAt.Start {
				s.Pass(m.contentAt.Len())
			} else if !yield(members.Key, s.Value()) {
				return
			}
		}
	}
}

func scanMessage(s *jsonscan.Scanner, body []byte) Message {
	var m Message
	var beside mediaFinder // finds media outside the content
	start, plain, called := s.Pos(), true, false
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "role":
			m.Role = roleNamed(s.Value().Bytes())
		case "content":
			if s.Kind() != jsonscan.Null || m.Role != RoleTool {
				m.scanContent(s, body)
			}
		case "output": // a tool's result, on the Responses API
			if s.Kind() != jsonscan.Null && m.Role == RoleOther {
				m.Role, plain = RoleTool, false
				m.scanContent(s, body)
			} else {
				plain = plain && s.Kind() == jsonscan.Null
				beside.scanMember(members.Key, s)
			}
		case "type":
			kind := s.Value().Bytes()
			beside.kind = kind
			plain, called = plain && string(kind) == "message", called || bytes.HasSuffix(kind, []byte("_call"))
		default:
			plain = plain && s.Kind() == jsonscan.Null
			beside.scanMember(members.Key, s)
		}
	}
	m.listedAt = jsonscan.Span{Start: start, End: s.Pos()}
	m.addMedia(beside.tally())
	if called {
		m.Role = RoleAssistant // the model's use of a tool, which may hold its result too
	}
	switch {
	case m.contentAt.Len() == 0:
		m.Before = body[start:s.Pos()]
	case !plain:
		m.Before, m.After = body[start:m.contentAt.Start], body[m.contentAt.End:s.Pos()]
	}
	if m.Before != nil {
		m.raw, m.offset = body[start:s.Pos()], start
	}
	return m
}

func roleNamed(name []byte) Role {
	switch string(name) {
	case "system", "developer":
		return RoleSystem
	case "user":
		return RoleUser
	case "assistant":
		return RoleAssistant
	case "tool", "function":
		return RoleTool
	}
	return RoleOther
}

func (m *Message) scanContent(s *jsonscan.Scanner, body []byte) {
	start := s.Pos()
	media := scanMedia(s)
	m.Media, m.longMedia, m.inlineMedia, m.mediaBytes = media.count, media.long, media.inline, media.bytes
	m.contentAt = jsonscan.Span{Start: start, End: s.Pos()}
	m.Content = m.contentAt.In(body)
	m.raw, m.offset = m.Content, start
}

func (m *Message) addMedia(media mediaTally) {
	m.Media += media.count
	m.longMedia += media.long
	m.inlineMedia += media.inline
	m.mediaBytes += media.bytes
}
