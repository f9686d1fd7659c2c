package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// Each skip function returns the offset just past what it read, or the offset
// of a problem and its description.

const (
	wantComma = "expected a comma or a closing bracket"
	wantValue = "expected a value"
	badNumber = "malformed number"
	tooDeep   = "nested more than 200 deep"
)

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

func skipValue(text []byte, i, depth int) (int, string) {
	if i >= len(text) {
		return i, wantValue
	}
	switch text[i] {
	case '"':
		return skipString(text, i)
	case '{':
		return skipItems(text, i, depth+1, '}')
	case '[':
		return skipItems(text, i, depth+1, ']')
	case 't':
		return skipWord(text, i, "true")
	case 'f':
		return skipWord(text, i, "false")
	case 'n':
		return skipWord(text, i, "null")
	}
	return skipNumber(text, i)
}

func skipItems(text []byte, i, depth int, closer byte) (_ int, problem string) {
	if depth > maxDepth {
		return i, tooDeep
	}
	i = skipSpace(text, i+1)
	if i < len(text) && text[i] == closer {
		return i + 1, ""
	}
	for {
		if closer == '}' {
			if _, i, problem = skipKey(text, i); problem != "" {
				return i, problem
			}
		}
		if i, problem = skipValue(text, i, depth); problem != "" {
			return i, problem
		}
		i = skipSpace(text, i)
		switch {
		case i < len(text) && text[i] == ',':
			i = skipSpace(text, i+1)
		case i < len(text) && text[i] == closer:
			return i + 1, ""
		default:
			return i, wantComma
		}
	}
}

// skipKey reads a member's key and colon.
func skipKey(text []byte, i int) (keyEnd, valueAt int, problem string) {
	if i >= len(text) || text[i] != '"' {
		return 0, i, "expected a key in double quotes"
	}
	if keyEnd, problem = skipString(text, i); problem != "" {
		return 0, keyEnd, problem
	}
	i = skipSpace(text, keyEnd)
	if i >= len(text) || text[i] != ':' {
		return 0, i, "expected a colon"
	}
	return keyEnd, skipSpace(text, i+1), ""
}

func skipString(text []byte, i int) (int, string) {
	long := i + 16 // most strings are keys, which end before a call would pay
	for i++; ; {
		for i+8 <= len(text) {
			if found := specialBytes(binary.LittleEndian.Uint64(text[i:])); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
			i += 8
			if i > long {
				i += proseLength(text[i:])
			}
		}
		switch {
		case i >= len(text):
			return i, "unterminated string"
		case text[i] == '"':
			return i + 1, ""
		case text[i] == '\\':
			n := escapeLen(text[i:])
			if n == 0 {
				return i, "invalid escape in a string"
			}
			i += n
		case text[i] < ' ':
			return i, "unescaped control character in a string"
		default:
			i++
		}
	}
}

// specialBytes sets the top bit of the first byte of word that is a quote, a
// backslash or a control character. Later bytes may be marked wrongly.
func specialBytes(word uint64) uint64 {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	// Flipping bit 1 turns the quote into 0x20 and keeps control characters below it.
	quoteOrControl := (word ^ ones*0x02) - ones*0x21
	backslash := (word ^ ones*'\\') - ones
	return (quoteOrControl | backslash) &^ word & tops
}

// escapeLen returns the length of the escape that text starts with, or 0.
func escapeLen(text []byte) int {
	if len(text) < 2 {
		return 0
	}
	switch text[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		if len(text) >= 6 && isHex(text[2]) && isHex(text[3]) && isHex(text[4]) && isHex(text[5]) {
			return 6
		}
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' < 10 }
func isHex(c byte) bool   { return isDigit(c) || (c|0x20)-'a' < 6 }

func skipWord(text []byte, i int, word string) (int, string) {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end, ""
	}
	return i, wantValue
}

func skipNumber(text []byte, i int) (int, string) {
	if text[i] == '-' {
		i++
	}
	end := skipDigits(text, i)
	switch {
	case end == i:
		return i, wantValue
	case text[i] == '0' && end > i+1:
		return i, badNumber
	}
	if end < len(text) && text[end] == '.' {
		i = end + 1
		if end = skipDigits(text, i); end == i {
			return i, badNumber
		}
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		i = end + 1
		if i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		if end = skipDigits(text, i); end == i {
			return i, badNumber
		}
	}
	return end, ""
}

func skipDigits(text []byte, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}
