package wire

import (
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// A body can hold millions of tiny items, so only this many are recorded one by one.
const (
	maxMessages = 4096
	maxTools    = 2048
)

// Prompt is what reaches the model, in the same form for every dialect.
type Prompt struct {
	// Messages starts with the system text, wherever the dialect keeps it. A plain
	// string or a list of texts is one user message, and so is all that follows
	// the first 4,096.
	Messages []Message
	Tools    []Tool
	// MoreTools is set when Tools is only the start of a very long list.
	MoreTools bool
	// Added is the text that the gateway has put among the messages.
	Added Added
	// TokenIDs counts the tokens of a prompt that is given as their ids.
	TokenIDs int

	// ToolList is set if the same list of tools has come before, byte for byte.
	ToolList *ToolList

	toolPlaces []jsonscan.Span // where the tools are in the body, in the body's order
	texts      int             // how many items a list of texts has
}

// Added is escaped text that no Message shows, by where an engine renders it.
type Added struct {
	// Early comes before the first turn of the conversation.
	Early []byte
	// BeforeLast comes before the last message's own text, and AfterLast follows it.
	BeforeLast, AfterLast []byte
}

func (a *Added) size() int { return len(a.Early) + len(a.BeforeLast) + len(a.AfterLast) }

// Size returns the prompt's bytes of text and its count of media.
func (p *Prompt) Size() (textBytes, media int) {
	for i := range p.Messages {
		textBytes += p.Messages[i].TextBytes()
		media += p.Messages[i].Media
	}
	for i := range p.Tools {
		textBytes += len(p.Tools[i].Text)
	}
	return textBytes + p.Added.size(), media
}

// HasLongMedia reports whether the prompt has a file, a sound or a video, which can be any number of tokens.
func (p *Prompt) HasLongMedia() bool {
	return slices.ContainsFunc(p.Messages, func(m Message) bool { return m.longMedia > 0 })
}

// LongMedia returns how many of the prompt's media are not pictures, and the most bytes that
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
		rest.isRest, rest.raw, rest.offset = true, rest.Before, restAt
		p.Messages = append(p.Messages, rest)
	}
}
