package cache

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// FuzzStandardize takes the API and the plan from the bits of its first argument.
func FuzzStandardize(f *testing.F) {
	tools := `"tools":[{"function":{"name":"b","parameters":{"required":["z"], "properties":{"z":{"enum":[{"b":1.0,"a":2}],"type":"object"},"a":{}}}}},` +
		`{"type":"web"},{"input_schema":{"anyOf":[{"title":"t","type":"null"}]},"name":"a","description":"` + strings.Repeat("long ", 70) + `"}]`
	const text = `"x-anthropic-billing-header: 1\nNow: 1\r\nBe \"brief\". \n\n\nLate: 2\nTrace: 3\nAt 10:32\u000aUser: u-9"`
	f.Add(uint8(0b00100), `{"model":"m",`+tools+`,"seed":1.50}`)
	f.Add(uint8(0b11000), `{"model":"m","messages":[{"role":"system","content":`+text+`},{"role":"user","content":"a"},{"role":"tool","content":[]}]}`)
	f.Add(uint8(0b10001), `{"model":"m","instructions":`+text+`,"input":"hi"}`)
	f.Add(uint8(0b10010), `{"model":"m","system":[{"text":`+text+`,"cache_control":{}},{"text":"Trace: 1"}],"messages":[{"role":"user","content":"hi"}]}`)
	f.Fuzz(func(t *testing.T, bits uint8, body string) {
		api, r := []*wire.Dialect{wire.Chat, wire.Responses, wire.Messages, wire.Chat}[bits&3], new(wire.Request)
		if r.Scan(api, []byte(body)) != nil {
			return
		}
		body = strings.TrimPrefix(body, "\uFEFF")
		if _, escaped := reserveTags(r, new(Plan)); escaped {
			if body = edited(r); !json.Valid([]byte(body)) || len(untrustedStretches(r)) > 0 {
				t.Fatalf("escaping the tags gave %s", body)
			}
		}
		var plan Plan
		if bits&16 != 0 {
			plan = fuzzedRules
		}
		plan.SortProperties, plan.Whitespace, plan.Hosted = bits&4 != 0, bits&8 != 0, bits&32 != 0

		steps := strings.Join(new(Standardizer).Standardize(r, &plan), ",")
		after := edited(r)
		new(Fingerprint).Take(r, Scope{}, TokenRates{PerByte: 1})
		if !json.Valid([]byte(after)) || (after == body) != (steps == "") {
			t.Fatalf("%q made of\n%s\n%s", steps, body, after)
		}
		for range 3 { // by which time the list of tools and its order are both remembered
			if again, stepsAgain := standardized(t, api, body, plan); again != after || stepsAgain != steps {
				t.Fatalf("first %q, then %q:\n%s\n%s", steps, stepsAgain, after, again)
			}
		}
		if again, steps := standardized(t, api, after, plan); !settled(after, again, steps) {
			t.Fatalf("a second pass applied %q:\n%s\n%s\n%s", steps, body, after, again)
		}
		checkOtherMembers(t, body, after)
		checkMessages(t, scan(t, api, body), scan(t, api, after))
	})
}

var fuzzedRules = everyRule()

// checkOtherMembers allows the tools a new order, and what is not the prompt nothing.
func checkOtherMembers(t *testing.T, before, after string) {
	read := func(body string) (members map[string]json.RawMessage, tools []string) {
		if err := json.Unmarshal([]byte(body), &members); err != nil {
			t.Fatal(err)
		}
		var list []any
		decoder := json.NewDecoder(bytes.NewReader(members["tools"]))
		if decoder.UseNumber(); decoder.Decode(&list) == nil {
			delete(members, "tools")
		}
		for _, tool := range list {
			sorted, _ := json.Marshal(tool)
			tools = append(tools, string(sorted))
		}
		slices.Sort(tools)
		for _, key := range []string{"system", "instructions", "messages", "input"} {
			delete(members, key)
		}
		return members, tools
	}
	was, hadTools := read(before)
	now, hasTools := read(after)
	if !slices.Equal(hadTools, hasTools) || !maps.EqualFunc(was, now, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("a tool or a parameter changed:\n%s\n%s", before, after)
	}
}

// checkMessages allows the system text to lose only what a rule drops, and the last message only to grow.
func checkMessages(t *testing.T, before, after *wire.Request) {
	was, now := before.Prompt.Messages, after.Prompt.Messages
	if len(now) < len(was) || len(now) > len(was)+1 {
		t.Fatalf("%d messages became %d", len(was), len(now))
	}
	kept := strings.Join(textsOf(now), "\n")
	for i, m := range was {
		switch {
		case m.Role != now[i].Role || !bytes.Equal(m.Before, now[i].Before) || !bytes.Equal(m.After, now[i].After):
			t.Fatalf("more than the content of message %d changed: %s", i, edited(after))
		case i < len(before.Prompt.System()):
			for line := range strings.SplitSeq(strings.Join(textsOf(was[i:i+1]), "\n"), "\n") {
				mayGo := strings.HasPrefix(line, "Trace: ") || strings.HasPrefix(line, "At ") || strings.HasPrefix(line, string(wire.BillingLine))
				if !mayGo && !strings.Contains(kept, strings.TrimSpace(line)) {
					t.Fatalf("%q is lost from %s", line, edited(after))
				}
			}
		case bytes.Equal(m.Content, now[i].Content):
		case i < len(was)-1 || !bytes.HasPrefix(now[i].Content, m.Content[:len(m.Content)-1]):
			t.Fatalf("%s became %s", m.Content, now[i].Content)
		}
	}
}

func textsOf(messages []wire.Message) (texts []string) {
	for _, m := range messages {
		for part := range m.Parts() {
			texts = append(texts, jsonscan.Value(part.Text.In(part.JSON)).Text())
		}
	}
	return texts
}
