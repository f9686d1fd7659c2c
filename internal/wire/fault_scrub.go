package wire

import (
	"bytes"
	"encoding/json"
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
	if f.message != "" && strings.Contains(f.original.message, key) {
		f.message = scrub(strings.ReplaceAll(f.original.message, key, "[key]"))
	}
	if strings.Contains(f.original.param, key) {
		f.param = scrub(strings.ReplaceAll(f.original.param, key, "[key]"))
	}
	if strings.Contains(f.code, key) {
		f.code = ""
	}
}

// cleanDetails returns the error's further members as a JSON object, less file paths and the backend's key.
func (f *Fault) cleanDetails() json.RawMessage {
	if len(f.original.details) == 0 {
		return nil
	}
	members := map[string]any{}
	for _, d := range f.original.details {
		decoder := json.NewDecoder(bytes.NewReader(d.value))
		decoder.UseNumber()
		var value any
		if decoder.Decode(&value) == nil {
			members[d.name] = value
		}
	}
	text, _ := json.Marshal(f.clean(members)) // it was decoded from JSON
	return text
}

// clean goes through a value of any shape, since each provider has its own.
func (f *Fault) clean(value any) any {
	switch value := value.(type) {
	case string:
		return f.cleanText(value)
	case []any:
		for i, item := range value {
			value[i] = f.clean(item)
		}
	case map[string]any:
		cleaned := make(map[string]any, len(value))
		for name, member := range value {
			cleaned[f.cleanText(name)] = f.clean(member)
		}
		return cleaned
	}
	return value
}

func (f *Fault) cleanText(text string) string {
	if f.key != "" {
		text = strings.ReplaceAll(text, f.key, "[key]")
	}
	return scrub(text)
}
