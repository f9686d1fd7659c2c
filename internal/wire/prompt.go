package wire

import (
	"bytes"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// A body can hold millions of tiny items, so only so many are told apart.
const (
	maxMessages = 4096
	maxTools    = 2048
)

// Prompt is what reaches the model, in the same form for every API.
type Prompt struct {
	// Messages starts with the system text, wherever the API keeps it. A plain
	// string or a list of texts is one user message, and so is all that follows
	// the first 4,096.
	Messages []Message
	Tools    []Tool
	// MoreTools is set when Tools is only the start of a very long list.
	MoreTools bool
	// Appended is the escaped text that has been added after the last message's own.
	Appended []byte
	// TokenIDs counts the tokens of a prompt that is given as their ids.
	TokenIDs int

	// ToolList is set if the tools came just as they often have before.
	ToolList *ToolList

	toolPlaces []jsonscan.Span // in the body, in its order
	texts      int             // in a list of texts
}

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
	Role    Role
	Content jsonscan.Value // a string or a list of parts, as edited so far
	// Before and After are the message's text on either side of Content, if it
	// has more members than a role and content.
	Before, After []byte
	// Media counts the images, sounds and files in the message, and mediaBytes the
	// room they take, which says little about their tokens.
	Media, mediaBytes int
	longMedia         int // of Media, those that are not pictures
	inlineMedia       int // of longMedia, those whose data is in the message

	at  jsonscan.Span // of the content, in the body
	end int           // of the message in the body, if it is an object in a list
}

// TextBytes returns the length of the message without its media.
func (m *Message) TextBytes() int {
	return len(m.Before) + len(m.Content) + len(m.After) - m.mediaBytes
}

// Size returns the prompt's bytes of text and its count of media.
func (p *Prompt) Size() (textBytes, media int) {
	for i := range p.Messages {
		textBytes += p.Messages[i].TextBytes()
		media += p.Messages[i].Media
	}
	for i := range p.Tools {
		textBytes += len(p.Tools[i].Text)
	}
	return textBytes + len(p.Appended), media
}

// HasLongMedia reports whether the prompt has a file, a sound or a video, which can be any number of tokens.
func (p *Prompt) HasLongMedia() bool {
	return slices.ContainsFunc(p.Messages, func(m Message) bool { return m.longMedia > 0 })
}

// LongMedia returns how many of the prompt's media are not pictures, and the most room that
// they take. Sized is false if one of them is given by a link or an id.
func (p *Prompt) LongMedia() (count, size int, sized bool) {
	inline := 0
	for i := range p.Messages {
		if m := &p.Messages[i]; m.longMedia > 0 {
			count, inline, size = count+m.longMedia, inline+m.inlineMedia, size+m.mediaBytes
		}
	}
	return count, size, inline == count
}

// Texts returns how many texts the prompt lists, each of which is worked on by itself. It is at least 1.
func (p *Prompt) Texts() int { return max(p.texts, 1) }

// System returns the system messages that open the prompt.
func (p *Prompt) System() []Message {
	n := 0
	for n < len(p.Messages) && p.Messages[n].Role == RoleSystem {
		n++
	}
	return p.Messages[:n]
}

func (p *Prompt) emptied() Prompt {
	clear(p.Messages)
	clear(p.Tools)
	return Prompt{Messages: p.Messages[:0], Tools: p.Tools[:0], toolPlaces: p.toolPlaces[:0]}
}

func (p *Prompt) scanSystem(s *jsonscan.Scanner, body []byte) {
	system := Message{Role: RoleSystem}
	system.scanContent(s, body)
	if system.Content.Kind() != jsonscan.Null {
		p.Messages = slices.Insert(p.Messages, 0, system)
	}
}

func (p *Prompt) scanConversation(s *jsonscan.Scanner, body []byte) {
	if s.Kind() != jsonscan.Array {
		text := Message{Role: RoleUser}
		text.scanContent(s, body)
		p.Messages = append(p.Messages, text)
		return
	}
	rest, restAt := Message{Role: RoleUser}, 0
	for items := s.Array(); items.Next(); {
		if restAt == 0 && s.Kind() == jsonscan.Object && len(p.Messages) < maxMessages {
			p.Messages = append(p.Messages, scanMessage(s, body))
			continue
		}
		if restAt == 0 {
			restAt = items.Start
		}
		switch s.Kind() {
		case jsonscan.Number: // a list of numbers is one text, as token ids
			p.TokenIDs++
			continue
		case jsonscan.Array:
			for ids := s.Array(); ids.Next(); {
				if s.Kind() == jsonscan.Number {
					p.TokenIDs++
				}
			}
		case jsonscan.Object:
			rest.addMedia(scanMedia(s))
		}
		p.texts++
	}
	if restAt > 0 {
		rest.Before = body[restAt:s.Pos()]
		p.Messages = append(p.Messages, rest)
	}
}

func scanMessage(s *jsonscan.Scanner, body []byte) Message {
	var m Message
	var beside mediaFinder // of media outside the content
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
	m.addMedia(beside.tally())
	if m.end = s.Pos(); called {
		m.Role = RoleAssistant // the model's use of a tool, which may hold its result too
	}
	switch {
	case m.at.Len() == 0:
		m.Before = body[start:s.Pos()]
	case !plain:
		m.Before, m.After = body[start:m.at.Start], body[m.at.End:s.Pos()]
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
	m.at = jsonscan.Span{Start: start, End: s.Pos()}
	m.Content = m.at.In(body)
}

func (m *Message) addMedia(media mediaTally) {
	m.Media += media.count
	m.longMedia += media.long
	m.inlineMedia += media.inline
	m.mediaBytes += media.bytes
}
