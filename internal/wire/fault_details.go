package wire

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// longestDetails bounds what is passed on of an error's further members.
const longestDetails = 16 << 10

// detail is a member of a backend's error that the gateway has no use for, such
// as Azure's innererror. The client may have one.
type detail struct {
	name  string
	value jsonscan.Value
}

// appendDetail keeps a copy of a member, if there is room for it.
func appendDetail(details []detail, name []byte, value jsonscan.Value) []detail {
	size := len(name) + len(value)
	for _, d := range details {
		size += len(d.name) + len(d.value)
	}
	const most = 32
	if size > longestDetails || len(details) == most {
		return details
	}
	return append(details, detail{string(name), bytes.Clone(value)})
}

// cleanDetails returns the error's further members as a JSON object, less file paths and the backend's key.
func (f *Fault) cleanDetails() json.RawMessage {
	if len(f.said.details) == 0 {
		return nil
	}
	members := map[string]any{}
	for _, d := range f.said.details {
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
