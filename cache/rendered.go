package cache

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// digester hashes JSON by what an engine renders of it into the prompt. It leaves out
// escapes, white space, the order of a message's or a part's keys, and the members that only
// keep books. It reads each value once, however deep it lies.
type digester struct {
	bytes int      // of the text that it has hashed, in canonical spelling
	room  [96]byte // for spelling text anew
}

// keepsBooks reports whether a member of a message, a part or a tool stays out of the prompt.
// A few templates do render the id of a call, but prompts hardly ever part at one.
func keepsBooks(key []byte) bool {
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
		piece, escaped = jsonscan.NextCanonical(escaped, d.room[:])
		_, _ = to.Write(piece) // a Digest takes all
		d.bytes += len(piece)
	}
}

// text returns 0 for empty text.
func (d *digester) text(escaped []byte) uint64 {
	if piece, rest := jsonscan.NextCanonical(escaped, d.room[:]); len(rest) == 0 {
		d.bytes += len(piece)
		return hashOf(piece)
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

// next is value, for the scanner's next one. A string, a text part and a list of just that part hash alike.
func (d *digester) next(s *jsonscan.Scanner) (hash uint64) {
	switch s.Kind() {
	case jsonscan.Null:
		s.Span()
	case jsonscan.Bool, jsonscan.Number:
		hash = hashOf(s.Value())
	case jsonscan.String, jsonscan.Object:
		text, other := d.part(s)
		hash = d.text(text) + other
	case jsonscan.Array:
		for items, first := s.Array(), true; items.Next(); first = false {
			if item := d.next(s); first {
				hash = item
			} else {
				hash = mix(hash, item)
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
			hash += member(key, d.verbatim(s.Value()))
		case !keepsBooks(key):
			hash += member(key, d.next(s))
		}
	}
	if text != nil && isTextType(kind.Bytes()) {
		return text.Escaped(), 0
	}
	if hash += member(nil, d.text(text.Escaped())); hash == 0 {
		hash = d.text(id.Escaped()) // it is a reference to something that the backend keeps
	}
	return nil, mix(d.text(kind.Escaped()), hash)
}

// member hashes a member so that the sum of an object's members names the object.
func member(key []byte, value uint64) uint64 {
	if value == 0 {
		return 0
	}
	return mix(mix(hashOf(key), value), 0)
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
			id = hashOf(value)
		case renderedBesideContent(key):
			known += member(key, d.value(value))
		case !hasRole && !keepsBooks(key):
			other += member(key, d.value(value))
		}
	}
	switch {
	case hasRole || kind == 0 && other == 0:
		return known
	case known+other == 0 && m.Content == nil:
		return mix(kind, id) // it is a reference to an item that the backend keeps
	}
	return mix(kind, known+other)
}

// hashTool leaves out the order of the definition's own keys, as engines do.
func hashTool(text jsonscan.Value) uint64 {
	var d digester
	s := jsonscan.New(text)
	return mix(0, d.definition(&s))
}

// definition reads a tool in any API's form: flat, or wrapped in a member named for its type.
func (d *digester) definition(s *jsonscan.Scanner) (hash uint64) {
	for members := s.Object(); members.Next(); {
		switch key := members.Key; string(key) {
		case "function", "custom":
			hash += d.definition(s)
		case "parameters", "input_schema":
			hash += member(nil, d.verbatim(s.Value()))
		case "cache_control", "strict":
		default:
			if value := s.Value(); value.Kind() != jsonscan.Null && (string(key) != "type" || string(value) != `"function"`) {
				hash += member(key, d.verbatim(value))
			}
		}
	}
	return hash
}
