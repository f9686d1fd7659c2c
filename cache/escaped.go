package cache

import (
	"bytes"
	"iter"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Text is worked on as it stands in the body, with JSON's escapes, so that what
// is not changed keeps every byte.

var lineBreak = []byte(`\n`)

// splitLines yields each line of escaped text and the break that ends it. The
// last line has none, and is empty if the text ends in a break.
func splitLines(escaped []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(line, ending []byte) bool) {
		for {
			line, ending := firstLine(escaped)
			if !yield(line, ending) || ending == nil {
				return
			}
			escaped = escaped[len(line)+len(ending):]
		}
	}
}

// firstLine returns the first line of escaped text, and the break that ends it or nil.
func firstLine(escaped []byte) (line, ending []byte) {
	lineEnd := induce.LineEnd(escaped, 0)
	end, next := lineEnd.Start, lineEnd.End
	if end == next {
		return escaped, nil
	}
	if endsInEscape(escaped[:end], 'r') {
		end -= 2
	}
	return escaped[:end], escaped[end:next]
}

// endsInEscape reports whether the text ends in the escape of a letter, such as \r.
func endsInEscape(escaped []byte, letter byte) bool {
	before, found := bytes.CutSuffix(escaped, []byte{letter})
	return found && (len(before)-len(bytes.TrimRight(before, `\`)))%2 == 1
}

// trimEnd cuts the spaces, tabs and carriage returns from the end of a line.
func trimEnd(line []byte) []byte {
	for {
		line = bytes.TrimRight(line, " ")
		if !endsInEscape(line, 't') && !endsInEscape(line, 'r') {
			return line
		}
		line = line[:len(line)-2]
	}
}

func isBlank(line []byte) bool { return len(trimEnd(line)) == 0 }

// unescape returns a line's text. It shares the line's memory if there are no escapes.
func unescape(line []byte) []byte {
	if bytes.IndexByte(line, '\\') < 0 {
		return line
	}
	return jsonscan.AppendUnescaped(make([]byte, 0, len(line)), line)
}

func escape(text string) []byte { return jsonscan.Quote(text).Escaped() }
