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

// AppendSeals appends the seals in the message.
func (m *Message) AppendSeals(seals []Seal) []Seal {
	if m.Role != RoleAssistant && m.Role != RoleOther || m.isRest || m.Before == nil && m.Content.Kind() != jsonscan.Array {
		return seals
	}
	s := jsonscan.New(m.raw)
	return appendSeals(seals, &s)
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

// SealedSpans returns, in order, the places in the body of the message's blocks, calls
// and items that carry a seal. A backend may refuse those if they are edited.
func (m *Message) SealedSpans() []jsonscan.Span {
	if len(m.AppendSeals(nil)) == 0 {
		return nil
	}
	finder := sealedFinder{Scanner: jsonscan.New(m.raw), offset: m.offset}
	// A Responses item is sealed as a whole. A seal beside a turn's role does not cover its text.
	if finder.readValue() && !m.hasRole() {
		return []jsonscan.Span{m.Span()}
	}
	return finder.spans
}

func (m *Message) hasRole() bool {
	s := jsonscan.New(m.raw)
	for members := s.Object(); members.Next(); {
		if string(members.Key) == "role" {
			return true
		}
	}
	return false
}

// sealedFinder collects the elements of lists that carry a seal.
type sealedFinder struct {
	jsonscan.Scanner
	offset int // where the scanner's text starts in the body
	spans  []jsonscan.Span
}

// readValue reports whether the next value has a seal that is in none of its lists.
func (f *sealedFinder) readValue() (sealed bool) {
	if f.Kind() == jsonscan.Array {
		for items := f.Array(); items.Next(); {
			if before := len(f.spans); f.readValue() {
				f.spans = append(f.spans[:before], jsonscan.Span{Start: items.Start, End: f.Pos()}.Shift(f.offset))
			}
		}
		return false
	}
	for members := f.Object(); members.Next(); {
		switch sealUseOf(members.Key) {
		case encrypts, signs:
			sealed = len(f.Value().Escaped()) > 0 || sealed
		case holdsSeals:
			sealed = f.readValue() || sealed
		case noSeal:
		}
	}
	return sealed
}
