package meter

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf16"
)

// ParseLiteLLM reads a price file in the format of LiteLLM's
// model_prices_and_context_window.json, in UTF-8 or UTF-16. It fails only if
// the file as a whole is not such a list: what is wrong with one entry is
// reported when that entry is looked up.
func ParseLiteLLM(data []byte) (PriceList, error) {
	data = toUTF8(data)
	if err := checkJSONObject(data); err != nil {
		return PriceList{}, err
	}

	list := PriceList{prices: map[string]*Price{}, faults: map[string]error{}}
	dec := json.NewDecoder(bytes.NewReader(data))
	if _, err := dec.Token(); err != nil {
		return PriceList{}, fmt.Errorf("read prices: %w", err)
	}
	line, counted := 1, int64(0)
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return PriceList{}, fmt.Errorf("read prices: %w", err)
		}
		line += bytes.Count(data[counted:dec.InputOffset()], []byte("\n"))
		counted = dec.InputOffset()

		var entry json.RawMessage
		if err := dec.Decode(&entry); err != nil {
			return PriceList{}, fmt.Errorf("line %d: %w", line, err)
		}
		// sample_spec is the file's description of its own fields.
		if name, ok := key.(string); ok && name != "sample_spec" {
			list.addLiteLLM(name, entry, line)
		}
	}
	return list, nil
}

// addLiteLLM lets the later of two entries of one name win, as LiteLLM does.
func (l PriceList) addLiteLLM(name string, entry json.RawMessage, line int) {
	delete(l.prices, name)
	delete(l.faults, name)
	listed, err := parseLiteLLMEntry(entry)
	if err != nil {
		l.faults[name] = fmt.Errorf("line %d: price %q: %w", line, name, err)
		return
	}
	l.prices[name] = listed.Price()
}

func checkJSONObject(data []byte) error {
	content := bytes.TrimSpace(data)
	if len(content) == 0 {
		return errors.New("line 1: the file is empty")
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("line %d: not valid JSON: %w", lineAt(max(0, int(syntax.Offset)-1)), syntax)
	}
	if content[0] != '{' {
		return fmt.Errorf("line %d: want one JSON object with a key for each model", lineAt(bytes.IndexByte(data, content[0])))
	}
	return nil
}

// toUTF8 drops a byte-order mark and converts the UTF-16 that Windows tools
// write. JSON starts with an ASCII character, so a zero byte gives UTF-16 away
// even without a mark.
func toUTF8(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
	case data[0] == 0xFF && data[1] == 0xFE, data[1] == 0:
		order = binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0:
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}
