package config

import (
	"regexp"
	"strings"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

// DecodeText returns a file's text as UTF-8 with Unix line ends, whichever way
// an editor or a shell saved it. Bytes that make no sense become U+FFFD, which
// is harmless in a comment and refused in a value.
func DecodeText(data []byte) string {
	text := strings.ToValidUTF8(string(textfile.Decode(data)), "\uFFFD")
	// Joining files leaves byte-order marks in the middle too.
	return strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(text)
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
			r.errorf(i+1, "%v", textfile.ErrNotText)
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
