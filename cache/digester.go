package cache

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/internal/hashing"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// digester hashes JSON by what an engine renders of it into the prompt. It leaves out
// escapes, white space, the order of a message's or a part's keys, and bookkeeping
// members such as ids. It reads each value once, however deep it lies.
type digester struct {
	bytes   int      // the length of the text that it has hashed, in canonical spelling
	scratch [96]byte // for respelling text
}

// isBookkeeping reports whether a member of a message, a part or a tool stays out of the prompt.
// A few templates do render the id of a call, but prompts hardly ever diverge at one.
func isBookkeeping(key []byte) bool {
	switch string(key) {
	case "id", "call_id", "tool_call_id", "tool_use_id", "index", "status", "cache_control",
		"annotations", "citations", "logprobs", "signature":
		return true
	}
	return false
}

// renderedBesideContent reports whether engines know a member of a message that has a role. They drop any other.
func renderedBesideContent(key []byte) bool {
	switch string(key) {
	case "name", "tool_calls", "function_call", "reasoning", "reasoning_content", "refusal", "audio", "images", "tools":
		return true
	}
	return false
}

func isTextType(kind []byte) bool {
	switch string(kind) {
	case "", "text", "input_text", "output_text":
		return true
	}
	return false
}

func (d *digester) write(to *xxhash.Digest, escaped []byte) {
	for len(escaped) > 0 {
		var piece []byte
		piece, escaped = jsonscan.NextCanonical(escaped, d.scratch[:])
		_, _ = to.Write(piece) // a Digest takes all
		d.bytes += len(piece)
	}
}

// text returns 0 for empty text.
func (d *digester) text(escaped []byte) uint64 {
	if piece, rest := jsonscan.NextCanonical(escaped, d.scratch[:]); len(rest) == 0 {
		d.bytes += len(piece)
		return hashing.Of(piece)
	}
	var digest xxhash.Digest
	digest.Reset()
	d.write(&digest, escaped)
	return digest.Sum64()
}

// verbatim hashes a value that templates write out as JSON, so that the order of its keys counts.
func (d *digester) verbatim(value []byte) uint64 {
	if len(value) == 0 {
		return 0
	}
	var digest xxhash.Digest
	digest.Reset()
	for len(value) > 0 {
		var syntax, escaped []byte
		syntax, escaped, value = jsonscan.NextCompact(value)
		_, _ = digest.Write(syntax)
		d.write(&digest, escaped)
	}
	return digest.Sum64()
}

// value returns 0 for what is as good as absent: null, empty text and an empty list.
func (d *digester) value(value jsonscan.Value) uint64 {
	s := jsonscan.New(value)
	if len(value) == 0 {
		return 0
	}
	return d.next(&s)
}

// next hashes the scanner's next value, as value does. A string, a text part and a list of just that part hash alike.
func (d *digester) next(s *jsonscan.Scanner) (hash uint64) {
	switch s.Kind() {
	case jsonscan.Null:
		s.Span()
	case jsonscan.Bool, jsonscan.Number:
		hash = hashing.Of(s.Value())
	case jsonscan.String, jsonscan.Object:
		text, other := d.part(s)
		hash = d.text(text) + other
	case jsonscan.Array:
		for items, first := s.Array(), true; items.Next(); first = false {
			if item := d.next(s); first {
				hash = item
			} else {
				hash = hashing.Mix(hash, item)
			}
		}
	}
	return hash
}

// part reads a string or an object. It returns the text of a text part, or the hash of anything else.
func (d *digester) part(s *jsonscan.Scanner) (escaped []byte, hash uint64) {
	if s.Kind() == jsonscan.String {
		return s.Value().Escaped(), 0
	}
	if s.Kind() != jsonscan.Object {
		return nil, d.next(s)
	}
	var kind, text, id jsonscan.Value
	for members := s.Object(); members.Next(); {
		switch key := members.Key; {
		case string(key) == "type" && s.Kind() == jsonscan.String:
			kind = s.Value()
		case string(key) == "text" && s.Kind() == jsonscan.String:
			text = s.Value()
		case string(key) == "id":
			id = s.Value()
		case string(key) == "input": // the arguments of a call
			hash += hashMember(key, d.verbatim(s.Value()))
		case !isBookkeeping(key):
			hash += hashMember(key, d.next(s))
		}
	}
	if text != nil && isTextType(kind.Bytes()) {
		return text.Escaped(), 0
	}
	hash += hashMember(nil, d.text(text.Escaped()))
	if hash == 0 {
		hash = d.text(id.Escaped()) // it is a reference to something that the backend keeps
	}
	return nil, hashing.Mix(d.text(kind.Escaped()), hash)
}

// hashMember hashes a member so that the sum of an object's members names the object.
func hashMember(key []byte, value uint64) uint64 {
	if value == 0 {
		return 0
	}
	return hashing.Mix(hashing.Mix(hashing.Of(key), value), 0)
}

// besideContent hashes what a message has besides its role and content, or returns 0.
func (d *digester) besideContent(m *wire.Message) uint64 {
	var known, other, kind, id uint64
	hasRole := false
	for key, value := range m.Members() {
		switch {
		case string(key) == "role":
			hasRole = true
		case string(key) == "type":
			kind = d.text(value.Escaped())
		case string(key) == "id":
			id = hashing.Of(value)
		case renderedBesideContent(key):
			known += hashMember(key, d.value(value))
		case !hasRole && !isBookkeeping(key):
			other += hashMember(key, d.value(value))
		}
	}
	switch {
	case hasRole || kind == 0 && other == 0:
		return known
	case known+other == 0 && m.Content == nil:
		return hashing.Mix(kind, id) // it is a reference to an item that the backend keeps
	}
	return hashing.Mix(kind, known+other)
}

// hashTool leaves out the order of the definition's own keys, as engines do.
func hashTool(text jsonscan.Value) uint64 {
	var d digester
	s := jsonscan.New(text)
	return hashing.Mix(0, d.definition(&s))
}

// definition reads a tool in any dialect's form: flat, or wrapped in a member named for its type.
func (d *digester) definition(s *jsonscan.Scanner) (hash uint64) {
	for members := s.Object(); members.Next(); {
		switch key := members.Key; string(key) {
		case "function", "custom":
			hash += d.definition(s)
		case "parameters", "input_schema":
			hash += hashMember(nil, d.verbatim(s.Value()))
		case "cache_control", "strict":
		default:
			if value := s.Value(); value.Kind() != jsonscan.Null && (string(key) != "type" || string(value) != `"function"`) {
				hash += hashMember(key, d.verbatim(value))
			}
		}
	}
	return hash
}
