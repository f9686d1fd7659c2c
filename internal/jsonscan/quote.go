package jsonscan

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// Quote returns text as a JSON string.
func Quote(text string) Value {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // every string can be encoded
	return bytes.TrimSuffix(quoted.Bytes(), []byte("\n"))
}

// AppendPrintable appends text as a JSON string that is safe to print on a
// terminal, and is one line to every reader.
func AppendPrintable(dst []byte, text string) []byte {
	plain := 0
	for plain < len(text) && isPlainASCII(text[plain]) {
		plain++
	}
	dst = append(append(dst, '"'), text[:plain]...)
	for _, r := range text[plain:] {
		dst = printable.appendRune(dst, r)
	}
	return append(dst, '"')
}

// isPlainASCII reports whether c is printable ASCII that stands for itself in a JSON string.
func isPlainASCII(c byte) bool { return ' ' <= c && c <= '~' && c != '"' && c != '\\' }

// A spelling is a choice among the ways in which JSON lets a character be written.
type spelling int

const (
	// canonical escapes only what JSON demands, in the shortest way.
	canonical spelling = iota
	// printable writes every control character and line separator as \uXXXX.
	printable
)

func (s spelling) appendRune(dst []byte, r rune) []byte {
	unprintable := 0x7F <= r && r <= 0x9F || r == '\u2028' || r == '\u2029'
	switch {
	case r == '"', r == '\\':
		return append(dst, '\\', byte(r))
	case r >= ' ' && (s == canonical || !unprintable):
		return utf8.AppendRune(dst, r)
	case s == canonical:
		if i := strings.IndexByte(shortEscaped, byte(r)); i >= 0 {
			return append(dst, '\\', shortLetters[i])
		}
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&0xF], hex[r>>4&0xF], hex[r&0xF])
}
