package meter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/textfile"
)

// ParseLiteLLM reads a price file in the format of LiteLLM's
// model_prices_and_context_window.json, in UTF-8 or UTF-16. It fails only if
// the file as a whole is not such a list: what is wrong with one entry is
// reported when that entry is looked up.
func ParseLiteLLM(data []byte) (PriceList, error) {
	data = textfile.Decode(data)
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
	if nul := bytes.IndexByte(data, 0); nul >= 0 {
		return fmt.Errorf("line %d: %w", lineAt(nul), textfile.ErrNotText)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("line %d: not valid JSON: %w", lineAt(max(0, int(syntax.Offset)-1)), syntax)
	}
	if content[0] != '{' {
		return fmt.Errorf("line %d: want one JSON object with a key for each model", lineAt(bytes.IndexByte(data, content[0])))
	}
	return nil
}
