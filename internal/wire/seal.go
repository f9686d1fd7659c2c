package wire

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Seal stands for a piece of reasoning that a backend has encrypted or signed.
// A client sends it back on later turns, and another account may refuse it.
type Seal struct {
	Hash uint64
	// Signature is set if the reasoning is only signed. Engines make up signatures, and check none.
	Signature bool
}

// mostSeals bounds the seals that are taken from one message or event.
const mostSeals = 64

// AppendSeals appends the seals in one of the request's messages.
func (r *Request) AppendSeals(seals []Seal, m *Message) []Seal {
	if m.Role != RoleAssistant && m.Role != RoleOther || m.List() != nil || m.Before == nil && m.Content.Kind() != jsonscan.Array {
		return seals
	}
	s := jsonscan.New(r.SpanOf(m).In(r.body))
	return appendSeals(seals, &s)
}

// readSeals notes the seals in the value of a reply's member.
func (r *Reply) readSeals(key []byte, s *jsonscan.Scanner) {
	r.Seals = appendMemberSeals(r.Seals, key, s)
}

// readItem returns an output item of a Responses stream, and notes its seals.
func (r *Reply) readItem(s *jsonscan.Scanner) jsonscan.Value {
	item := s.Value()
	within := jsonscan.New(item)
	r.Seals = appendSeals(r.Seals, &within)
	return item
}

// appendSeals reads the next value, and looks wherever a dialect keeps reasoning.
func appendSeals(seals []Seal, s *jsonscan.Scanner) []Seal {
	if s.Kind() == jsonscan.Array {
		for items := s.Array(); items.Next(); {
			seals = appendSeals(seals, s)
		}
		return seals
	}
	for members := s.Object(); members.Next(); {
		seals = appendMemberSeals(seals, members.Key, s)
	}
	return seals
}

// appendMemberSeals reads a member's value only if it may hold a seal.
func appendMemberSeals(seals []Seal, key []byte, s *jsonscan.Scanner) []Seal {
	switch use := sealUseOf(key); use {
	case encrypts, signs:
		return appendSeal(seals, s.Value(), use == signs)
	case holdsSeals:
		return appendSeals(seals, s)
	case noSeal:
	}
	return seals
}

// sealUse is what a member has to do with seals.
type sealUse uint8

const (
	noSeal sealUse = iota
	encrypts
	signs
	holdsSeals
)

func sealUseOf(key []byte) sealUse {
	switch string(key) {
	case "encrypted_content", "data": // Responses; Anthropic's redacted thinking, and OpenRouter's encrypted details
		return encrypts
	case "signature", "thought_signature": // Anthropic; Gemini
		return signs
	case "content", "tool_calls", "extra_content", "google", "reasoning_details", "thinking_blocks":
		return holdsSeals
	}
	return noSeal
}

func appendSeal(seals []Seal, value jsonscan.Value, signature bool) []Seal {
	if len(value.Escaped()) == 0 || len(seals) >= mostSeals {
		return seals
	}
	return append(seals, Seal{xxhash.Sum64(value.Bytes()), signature})
}
