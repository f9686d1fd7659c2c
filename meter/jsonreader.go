package meter

import (
	"encoding/json"
	"fmt"
	"strings"
)

// jsonReader takes values from the front of JSON text. Every record is decoded
// once on its way into the ledger, so this avoids reflection, and leaves to
// encoding/json only what is rare: escapes and unknown values.
//
// Null reads as the zero value. So does everything after the first error,
// which end returns.
type jsonReader struct {
	rest string
	err  error
}

// fail stops the reading, unless err is nil.
func (in *jsonReader) fail(err error) {
	if err != nil && in.err == nil {
		in.rest, in.err = "", err
	}
}

func (in *jsonReader) want(what string) {
	in.fail(fmt.Errorf("want %s at %.20q", what, in.rest))
}

func (in *jsonReader) end() error {
	if in.peek(); in.rest != "" {
		in.want("the end")
	}
	return in.err
}

// peek passes over space and returns the next byte, or 0 at the end.
func (in *jsonReader) peek() byte {
	for ; in.rest != ""; in.rest = in.rest[1:] {
		if c := in.rest[0]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (in *jsonReader) accept(c byte) bool {
	if in.peek() != c {
		return false
	}
	in.rest = in.rest[1:]
	return true
}

func (in *jsonReader) expect(c byte) {
	if !in.accept(c) {
		in.want(string(rune(c)))
	}
}

func (in *jsonReader) literal(word string) (found bool) {
	in.rest, found = strings.CutPrefix(in.rest, word)
	return found
}

func (in *jsonReader) null() bool { return in.peek() == 'n' && in.literal("null") }

func (in *jsonReader) boolean() Opt[bool] {
	switch {
	case in.null():
	case in.literal("true"):
		return Some(true)
	case in.literal("false"):
		return Some(false)
	default:
		in.want("true or false")
	}
	return Opt[bool]{}
}

func (in *jsonReader) integer() int64 {
	n, _ := in.fixed(0)
	return n
}

// fixed reads a number, rounded to the given decimal places.
func (in *jsonReader) fixed(places int) (units int64, known bool) {
	if in.null() {
		return 0, false
	}
	n := 0
	for n < len(in.rest) && isNumeric(in.rest[n]) {
		n++
	}
	units, _, err := parseFixed(in.rest[:n], places)
	if err != nil {
		in.want("a number in range")
		return 0, false
	}
	in.rest = in.rest[n:]
	return units, true
}

func isNumeric(c byte) bool {
	return '0' <= c && c <= '9' || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E'
}

func (in *jsonReader) text() string {
	if in.null() {
		return ""
	}
	return in.quoted()
}

func (in *jsonReader) quoted() string {
	if in.peek() != '"' {
		in.want("a string")
		return ""
	}
	rest, n := in.rest, 1
	for n < len(rest) && isPlain(rest[n]) {
		n++
	}
	if n < len(rest) && rest[n] == '"' {
		in.rest = rest[n+1:]
		return rest[1:n]
	}
	return decodeSlowly[string](in)
}

func (in *jsonReader) list() (items []string) {
	if in.null() {
		return nil
	}
	if in.expect('['); in.accept(']') {
		return nil
	}
	for more := true; more; more = in.accept(',') {
		items = append(items, in.text())
	}
	in.expect(']')
	return items
}

// members yields the keys of an object. The loop's body reads each value.
func (in *jsonReader) members(yield func(key string) bool) {
	if in.null() {
		return
	}
	if in.expect('{'); in.accept('}') {
		return
	}
	for more := true; more; more = in.accept(',') {
		key := in.quoted()
		if in.expect(':'); in.err != nil || !yield(key) {
			return
		}
	}
	in.expect('}')
}

func (in *jsonReader) skip() { decodeSlowly[json.RawMessage](in) }

func decodeSlowly[T any](in *jsonReader) (value T) {
	dec := json.NewDecoder(strings.NewReader(in.rest))
	err := dec.Decode(&value)
	in.rest = in.rest[dec.InputOffset():]
	in.fail(err)
	return value
}
