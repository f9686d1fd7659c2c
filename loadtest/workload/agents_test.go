package workload

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// meaning returns what a prompt says, whatever the order of its lines, tools and keywords.
func meaning(t *testing.T, p Prompt) (lines []string, tools map[string]any) {
	t.Helper()
	for _, m := range p.Messages {
		lines = append(lines, strings.FieldsFunc(m.Content, func(r rune) bool { return r == '\n' })...)
	}
	slices.Sort(lines)
	tools = map[string]any{}
	for _, tool := range p.Tools {
		var schema any
		if err := json.Unmarshal(tool.Function.Parameters, &schema); err != nil {
			t.Fatal(err)
		}
		tools[tool.Function.Name] = schema
	}
	return lines, tools
}

func TestTidyAgentsSayWhatMessyOnesDo(t *testing.T) {
	messy, tidy := Agents{Conversations: 8}.Workload(1), Agents{Conversations: 8, Tidy: true}.Workload(1)
	answers := []string{"Yes."}
	for i := range messy {
		m, d := messy[i].Prompt(answers), tidy[i].Prompt(answers)
		messyLines, messyTools := meaning(t, m)
		tidyLines, tidyTools := meaning(t, d)
		if !slices.Equal(messyLines, tidyLines) || !reflect.DeepEqual(messyTools, tidyTools) ||
			messy[i].Start != tidy[i].Start || !slices.Equal(messy[i].Turns, tidy[i].Turns) {
			t.Errorf("conversation %d differs in meaning", i)
		}
		if reflect.DeepEqual(m, d) || !reflect.DeepEqual(m, messy[i].Prompt(answers)) {
			t.Errorf("conversation %d is not messy, or not repeatable", i)
		}
		if first := tidy[i].Prompt(nil); first.Messages[0] != d.Messages[0] || !reflect.DeepEqual(first.Tools, d.Tools) {
			t.Errorf("tidy conversation %d changes its head", i)
		}
	}
}

func TestShufflingKeepsPropertiesAndDataInOrder(t *testing.T) {
	const data = `"default":{"y":1.0,"x":2}`
	seen := map[string]bool{}
	for seed := range uint64(20) {
		got := string(shuffleKeywords(random(seed), []byte(`{"type":"object","properties":{"b":{"type":"object",`+data+`},"a":true}}`)))
		if seen[got] = true; !strings.Contains(got, data) || !strings.Contains(got, `},"a":true}`) {
			t.Fatal(got)
		}
	}
	if len(seen) != 4 {
		t.Errorf("%d orders of 4", len(seen))
	}
}

func TestToolsets(t *testing.T) {
	const row = `{"tools":[{"type":"function","function":{"name":"f"}}]}` + "\n"
	sets, err := ReadToolsets(saved(t, row+row))
	if err != nil {
		t.Fatal(err)
	}
	if tools := (Agents{Conversations: 2, Toolsets: sets}).Workload(1)[1].Prompt(nil).Tools; len(tools) != 1 || tools[0].Function.Name != "f" {
		t.Errorf("tools: %+v", tools)
	}
	if _, err := ReadToolsets(saved(t, row+`{"tools":[{}]}`)); err == nil || !strings.Contains(err.Error(), ":2: tools[0].function.name") {
		t.Errorf("error %v", err)
	}
}
