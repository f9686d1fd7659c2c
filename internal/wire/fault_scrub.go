package wire

import (
	"regexp"
	"strings"
)

const fileName = `[\pL\pM\pN_.@+~-]+`

var (
	tracebackLine = regexp.MustCompile(`(?m)^[ \t]*File "[^"\n]*", line \d+.*\n?`)
	filePath      = regexp.MustCompile(`(^|[\s"'(\[{<=,;` + "`" + `]|file://|: ?)((?:~|\.\.?)?(?:/` + fileName + `){2,}|(?:~|\.\.?)?/` + fileName + `\.\pL[\pL\pN]*|[A-Za-z]:(?:\\+` + fileName + `)+)`)
)

// scrub takes the engine's file paths out of its message, and bounds its length.
func scrub(message string) string {
	const longest = 4 << 10
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "…"
	}
	message = tracebackLine.ReplaceAllString(message, "")
	return strings.TrimSpace(filePath.ReplaceAllStringFunc(message, func(match string) string {
		parts := filePath.FindStringSubmatch(match)
		if strings.HasPrefix(parts[2], "/v1/") {
			return match
		}
		return parts[1] + "[path]"
	}))
}

// Conceal takes the backend's key out of its words, since a proxy may quote a request's headers.
func (f *Fault) Conceal(key string) {
	const shortest = 8 // a placeholder such as "none" is also a word
	if len(key) < shortest {
		return
	}
	f.key = key
	// Scrubbing can cut a key in two, so it is done again on the words without the key.
	if f.message != "" && strings.Contains(f.said.message, key) {
		f.message = scrub(strings.ReplaceAll(f.said.message, key, "[key]"))
	}
	if strings.Contains(f.said.param, key) {
		f.param = scrub(strings.ReplaceAll(f.said.param, key, "[key]"))
	}
	if strings.Contains(f.code, key) {
		f.code = ""
	}
}
