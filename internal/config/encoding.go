package config

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"strings"
	"unicode/utf16"
)

// DecodeText returns a file's text as UTF-8 with Unix line ends, whichever way
// an editor or a shell saved it. Bytes that make no sense become U+FFFD, which
// is harmless in a comment and refused in a value.
func DecodeText(data []byte) string {
	var text string
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), len(data) > 1 && data[1] == 0:
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), len(data) > 1 && data[0] == 0:
		text = decodeUTF16(data, binary.BigEndian)
	default:
		text = strings.ToValidUTF8(string(data), "\uFFFD")
	}
	// Joining files leaves byte-order marks in the middle too.
	return strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(text)
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

// Text copied from a web page has no-break spaces where YAML needs plain ones.
var noBreakSpaces = regexp.MustCompile(`(^|[-:,])[ \x{A0}]*\x{A0}|\x{A0}#`)

// tidySpace makes the white space of text fit for the parser, which refuses
// some harmless tabs and guesses at the width of others. Lines keep their
// numbers.
func (r *reader) tidySpace(text string) string {
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = noBreakSpaces.ReplaceAllStringFunc(line, func(s string) string {
			return strings.ReplaceAll(s, "\u00A0", " ")
		})
		content := strings.TrimLeft(line, " \t")
		indent := line[:len(line)-len(content)]
		switch {
		case strings.ContainsRune(line, 0):
			r.errorf(i+1, "this is not text; save the file as UTF-8")
			return ""
		case !strings.Contains(indent, "\t"):
		case content == "" || content[0] == '#' || isJSON:
			line = " " + content
		default:
			r.errorf(i+1, "this line is indented with a tab; indent with spaces")
		}
		lines[i] = strings.TrimRight(line, " \t")
	}
	return strings.Join(lines, "\n")
}
