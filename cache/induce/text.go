package induce

import (
	"bytes"
	"iter"
	"strings"
	"unicode"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// LineEnd returns the span of the first line break at or after from. If there is none, the span is empty and at the text's end.
func LineEnd(text []byte, from int) Span {
	// The search goes a window at a time, or each of many short parts would be searched to the text's end.
	const window = 512
	for at := from; at < len(text); {
		ahead := text[at:min(at+window, len(text))]
		escape := bytes.IndexByte(ahead, '\\')
		if escape >= 0 {
			ahead = ahead[:escape]
		}
		if n := bytes.IndexByte(ahead, PartBreak); n >= 0 {
			return Span{at + n, at + n + 1}
		}
		at += len(ahead)
		if escape < 0 {
			continue
		}
		switch rest := text[at:]; {
		case len(rest) >= 2 && rest[1] == 'n':
			return Span{at, at + len(`\n`)}
		case len(rest) >= 6 && rest[1] == 'u' && bytes.EqualFold(rest[2:6], []byte("000a")):
			return Span{at, at + len(`\u000a`)}
		}
		at += 2
	}
	return Span{len(text), len(text)}
}

// Lines yields the span of each line, with its break.
func Lines(text []byte) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for at := 0; at < len(text); {
			next := LineEnd(text, at).End
			if !yield(Span{at, next}) {
				return
			}
			at = next
		}
	}
}

// insideEscape reports whether a cut at this offset would split an escape.
func insideEscape(text []byte, at int) bool {
	const longestEscape = len(`\u0000`)
	for start := at - 1; start >= 0 && start > at-longestEscape; start-- {
		if text[start] != '\\' {
			continue
		}
		run := start + 1 - len(bytes.TrimRight(text[:start+1], `\`))
		return run%2 == 1 && (start == at-1 || text[start+1] == 'u')
	}
	return false
}

// plain returns escaped text as people read it, without the space around it.
func plain(escaped []byte) string {
	return strings.TrimSpace(string(jsonscan.AppendUnescaped(nil, escaped)))
}

// Words yields the tokens of a stretch of text. A token is one character, or a whole word, path,
// address, id or time. Scripts that put no spaces between words have a token for each character.
func Words(text []byte, within Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for at := within.Start; at < within.End; {
			end := at + wordLength(text[at:within.End])
			if !yield(Span{at, end}) {
				return
			}
			at = end
		}
	}
}

func wordLength(escaped []byte) int {
	r, size := jsonscan.DecodeRune(escaped)
	if !inWord(r) && !strings.ContainsRune(`/\~`, r) {
		return size
	}
	// Punctuation belongs to a word only if more of the word follows. A path may end in its separator.
	const longestPunctuation = 16 // or a long run of it would be read again for each character
	end := size
	for at := size; at < len(escaped); at += size {
		r, size = jsonscan.DecodeRune(escaped[at:])
		switch {
		case inWord(r) || r == '/':
			end = at + size
		case !strings.ContainsRune(`-.:+@\~%`, r) || at-end > longestPunctuation:
			return end
		}
	}
	return end
}

func inWord(r rune) bool {
	if r < 0x80 {
		return r == '_' || r >= '0' && r <= '9' || r|0x20 >= 'a' && r|0x20 <= 'z'
	}
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)) &&
		!unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}
