package prompt

import (
	"encoding/json"
	"fmt"
	"strings"
)

// NormalizeJSON returns what a template prints after the engine has parsed
// text: whitespace and the choice of escapes are gone, and the order of keys
// stays. Text that is not JSON is returned as it is.
func NormalizeJSON(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			literal := leadingString(text[i:])
			out = appendString(out, literal)
			i += len(literal) - 1
		case c > ' ':
			out = append(out, c)
		}
	}
	return string(out)
}

// leadingString returns the string literal that valid JSON starts with.
func leadingString(text string) string {
	end := 1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return text[:end+1]
}

// appendString writes a string literal with only the escapes that JSON demands.
func appendString(out []byte, literal string) []byte {
	var value string
	if !strings.Contains(literal, `\`) || json.Unmarshal([]byte(literal), &value) != nil {
		return append(out, literal...)
	}
	out = append(out, '"')
	for _, c := range []byte(value) {
		switch {
		case c == '"', c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
