package jsonscan

import (
	"bytes"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// These functions take a valid string's text as it stands between its quotes,
// or a piece of it that cuts no escape in two.

// The characters that have an escape of one letter, and those letters.
const (
	shortEscaped = "\"\\\b\f\n\r\t"
	shortLetters = `"\bfnrt`
)

// DecodeRune returns the first character of escaped text, and the bytes that spell it.
func DecodeRune(escaped []byte) (r rune, size int) {
	if len(escaped) < 2 || escaped[0] != '\\' {
		return utf8.DecodeRune(escaped)
	}
	if i := strings.IndexByte(shortLetters, escaped[1]); i >= 0 {
		return rune(shortEscaped[i]), 2
	}
	if r = codeUnit(escaped); r < 0 {
		return rune(escaped[1]), 2
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(escaped[6:])); r != utf8.RuneError {
		return r, 12
	}
	return r, 6
}

// codeUnit returns the value of the \u escape that text starts with, or -1.
func codeUnit(text []byte) (unit rune) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	for _, digit := range text[2:6] {
		unit = unit<<4 | rune(digit&0xF+digit>>6*9)
	}
	return unit
}

// AppendUnescaped appends the text that escaped spells.
func AppendUnescaped(dst, escaped []byte) []byte {
	for {
		plain := bytes.IndexByte(escaped, '\\')
		if plain < 0 {
			return append(dst, escaped...)
		}
		r, size := DecodeRune(escaped[plain:])
		dst, escaped = utf8.AppendRune(append(dst, escaped[:plain]...), r), escaped[plain+size:]
	}
}

// NextCanonical returns the start of escaped text in its canonical spelling,
// which escapes only what it must, and the rest of the text. Two spellings of
// one text give pieces that add up to the same bytes.
//
// Most text is canonical already, and is returned whole. A piece that has to be
// respelt is written in scratch, which must hold at least eight bytes.
func NextCanonical(escaped, scratch []byte) (piece, rest []byte) {
	if plain := IndexNeedlessEscape(escaped); plain > 0 {
		return escaped[:plain], escaped[plain:]
	}
	const longest = len(`\u0000`)
	for piece = scratch[:0]; len(piece)+longest <= len(scratch) && startsWithNeedlessEscape(escaped); {
		r, size := DecodeRune(escaped)
		piece, escaped = canonical.appendRune(piece, r), escaped[size:]
	}
	return piece, escaped
}

// startsWithNeedlessEscape reports whether text starts with \u or \/. No other escape has a second spelling.
func startsWithNeedlessEscape(text []byte) bool {
	return len(text) > 1 && text[0] == '\\' && (text[1] == 'u' || text[1] == '/')
}

// IndexNeedlessEscape returns the offset of the first \u or \/ escape in text, or its length.
func IndexNeedlessEscape(text []byte) int {
	for i := 0; ; i++ {
		i += canonicalLength(text[i:])
		n := bytes.IndexByte(text[i:], '\\')
		if n < 0 {
			return len(text)
		}
		// After an odd number of backslashes, this one is itself escaped.
		i += n
		if startsWithNeedlessEscape(text[i:]) && (i-len(bytes.TrimRight(text[:i], `\`)))%2 == 0 {
			return i
		}
	}
}

// NextCompact returns the start of valid JSON up to the next string or white
// space, then the text of that string if it is one, and the rest.
func NextCompact(text []byte) (syntax, escaped, rest []byte) {
	for i, c := range text {
		switch {
		case c == '"':
			end, _ := skipString(text, i)
			return text[:i+1], text[i+1 : end-1], text[end:]
		case c <= ' ':
			return text[:i], nil, text[max(skipSpace(text, i), i+1):]
		}
	}
	return text, nil, nil
}
