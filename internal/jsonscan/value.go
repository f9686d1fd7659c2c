package jsonscan

import (
	"bytes"
	"math"
	"strconv"
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds of value. An absent value counts as Null, as it does to the engines.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// Value is the text of one valid JSON value, or empty for an absent one.
type Value []byte

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Null
	}
	switch v[0] {
	case '"':
		return String
	case '{':
		return Object
	case '[':
		return Array
	case 't', 'f':
		return Bool
	case 'n':
		return Null
	}
	return Number
}

// IsTrue reports whether the value is true.
func (v Value) IsTrue() bool { return len(v) > 0 && v[0] == 't' }

// IsFalse reports whether the value is false, which null is not.
func (v Value) IsFalse() bool { return len(v) > 0 && v[0] == 'f' }

// Escaped returns a string's text between its quotes, and nil for other kinds.
func (v Value) Escaped() []byte {
	if len(v) < 2 || v[0] != '"' {
		return nil
	}
	return v[1 : len(v)-1]
}

// Bytes returns a string's decoded text, and nil for other kinds. The result
// shares the value's memory unless the string has escapes.
func (v Value) Bytes() []byte {
	text := v.Escaped()
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	return AppendUnescaped(make([]byte, 0, len(text)), text)
}

// Text returns a copy of a string's decoded text, and "" for other kinds.
func (v Value) Text() string { return string(v.Bytes()) }

// Int returns the value of a whole number, however it is written: 100, 100.0
// or 1e2. One too large for a float64 to count exactly is cut to ±2⁵³.
func (v Value) Int() (n int64, ok bool) {
	if v.Kind() != Number {
		return 0, false
	}
	if len(v) < 16 && skipDigits(v, 0) == len(v) {
		for _, digit := range v {
			n = n*10 + int64(digit-'0')
		}
		return n, true
	}
	f, _ := strconv.ParseFloat(string(v), 64) // out of range gives ±Inf
	if f != math.Trunc(f) {
		return 0, false
	}
	return int64(max(-1<<53, min(f, 1<<53))), true
}
