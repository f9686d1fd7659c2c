package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// ReadToolsets reads a file that has {"tools": [...]} on each line, with tools
// as the Chat Completions API takes them.
func ReadToolsets(path string) ([][]Tool, error) {
	var sets [][]Tool
	err := readLines(path, func(line []byte) error {
		var set struct {
			Tools []Tool `json:"tools"`
		}
		if err := decodeRow(line, &set); err != nil {
			return err
		}
		if len(set.Tools) == 0 {
			return errors.New("tools is missing or empty")
		}
		for i, tool := range set.Tools {
			if tool.Function.Name == "" {
				return fmt.Errorf("tools[%d].function.name is missing", i)
			}
			set.Tools[i].Type = "function"
		}
		sets = append(sets, set.Tools)
		return nil
	})
	if err == nil && len(sets) == 0 {
		err = fmt.Errorf("%s: the file has no toolsets", path)
	}
	return sets, err
}

// drawTools returns n tools with different names, or all that the sets have.
func drawTools(r *rand.Rand, sets [][]Tool, n int) []Tool {
	var tools []Tool
	if len(sets) == 0 {
		for i := range n {
			tools = append(tools, generateTool(r, i))
		}
		return tools
	}
	for _, i := range r.Perm(len(sets)) {
		for _, tool := range sets[i] {
			if len(tools) < n && !slices.ContainsFunc(tools, func(t Tool) bool { return t.Function.Name == tool.Function.Name }) {
				tools = append(tools, tool)
			}
		}
	}
	return tools
}

func generateTool(r *rand.Rand, index int) Tool {
	name := func(i int) string { return fmt.Sprint(strings.ReplaceAll(text(r.Uint64(), 2), " ", "_"), "_", i) }
	names, properties := make([]string, between(r, 2, 5)), []string{}
	for i := range names {
		names[i] = name(i)
		kind := [...]string{"string", "integer", "boolean"}[r.IntN(3)]
		properties = append(properties, fmt.Sprintf(`%q:{"type":%q,"description":%q}`, names[i], kind, text(r.Uint64(), 15)))
	}
	schema := fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%q]}`, strings.Join(properties, ","), names[0])
	return Tool{"function", Function{Name: name(index), Description: text(r.Uint64(), 30), Parameters: schema}}
}

func shuffle[T any](r *rand.Rand, s []T) {
	r.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

// shuffleKeywords reorders a schema's keywords at every depth. Its meaning
// stays, and so do the order of properties and all data values.
func shuffleKeywords(r *rand.Rand, schema json.RawMessage) json.RawMessage {
	return json.RawMessage(shuffledSchema(r, gjson.ParseBytes(schema)))
}

func shuffledSchema(r *rand.Rand, schema gjson.Result) string {
	if !schema.IsObject() {
		return schema.Raw
	}
	var members []string
	for key, value := range schema.ForEach {
		written := value.Raw
		switch {
		case key.Str == "items", key.Str == "additionalProperties":
			written = shuffledSchema(r, value)
		case key.Str == "properties" && value.IsObject():
			var properties []string
			for name, property := range value.ForEach {
				properties = append(properties, name.Raw+":"+shuffledSchema(r, property))
			}
			written = object(properties)
		}
		members = append(members, key.Raw+":"+written)
	}
	shuffle(r, members)
	return object(members)
}

func object(members []string) string { return "{" + strings.Join(members, ",") + "}" }
