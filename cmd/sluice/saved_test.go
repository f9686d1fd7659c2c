package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"
)

// values decodes a run of JSON values. Their shapes are open on purpose: today's types would hide a field that they had lost.
func values(t *testing.T, text string) []any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	all := []any{}
	for {
		var value any
		if err := decoder.Decode(&value); err == io.EOF {
			return all
		} else if err != nil {
			t.Fatalf("%v in %.200s", err, text)
		}
		all = append(all, value)
	}
}

// losses lists where got has lost or changed what was saved. Objects may gain fields; lists may not change their length.
func losses(path string, saved, got any) (lost []string) {
	switch saved := saved.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(saved)) {
			if value, ok := got[name]; ok {
				lost = append(lost, losses(path+"."+name, saved[name], value)...)
			} else {
				lost = append(lost, path+"."+name+" is gone")
			}
		}
		if got != nil {
			return lost
		}
	case []any:
		if got, ok := got.([]any); ok {
			if len(got) != len(saved) {
				return []string{fmt.Sprintf("%s has %d items, and had %d", path, len(got), len(saved))}
			}
			for i := range saved {
				lost = append(lost, losses(fmt.Sprintf("%s[%d]", path, i), saved[i], got[i])...)
			}
			return lost
		}
	case json.Number:
		if got, ok := got.(json.Number); ok && decimal.RequireFromString(got.String()).Equal(decimal.RequireFromString(saved.String())) {
			return nil
		}
	default:
		if saved == got {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, and was %v", path, got, saved)}
}

func wantKept(t *testing.T, what, saved, got string) {
	t.Helper()
	if lost := losses("", values(t, saved), values(t, got)); len(lost) > 0 {
		t.Errorf("%s differs in %d places, such as:\n%s", what, len(lost), strings.Join(lost[:min(len(lost), 10)], "\n"))
	}
}

func TestOnlyAdditionsAreNoLoss(t *testing.T) {
	const saved = `{"a":[{"b":0.10,"c":null}],"d":{}}`
	for got, kept := range map[string]bool{
		`{"a":[{"b":0.1,"c":null,"new":1}],"d":{},"new":1}`:  true,
		`{"a":[{"b":0.100000000000000001,"c":null}],"d":{}}`: false,
		`{"a":[{"b":"0.10","c":null}],"d":{}}`:               false,
		`{"a":[{"b":0.10}],"d":{}}`:                          false,
		`{"a":[{"b":0.10,"c":0}],"d":{}}`:                    false,
		`{"a":[{"b":0.10,"c":null},{}],"d":{}}`:              false,
		`{"a":[{"b":0.10,"c":null}],"d":null}`:               false,
	} {
		if lost := losses("", values(t, saved), values(t, got)); (lost == nil) != kept {
			t.Errorf("%s has the losses %q", got, lost)
		}
	}
}
