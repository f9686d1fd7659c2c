package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// rawObject is an object as encoding/json reads it, with its keys taken exactly.
type rawObject map[string]json.RawMessage

// as returns what encoding/json makes of a value, or zero if it is of another type.
func as[T any](text []byte) (value T) {
	_ = json.Unmarshal(text, &value)
	return value
}

// wholeNumberIn reads a count, which stops at 2⁵³.
func wholeNumberIn(text []byte) Count {
	n, _ := strconv.ParseFloat(string(text), 64)
	if bytes.IndexAny(text, "-0123456789") != 0 || n != math.Trunc(n) {
		return Count{}
	}
	return Count{int64(min(max(n, 0), 1<<53)), true}
}

// scanning returns all that a scan finds, as text.
func scanning(api *Dialect, body []byte) string {
	var r Request
	if refusal := r.Scan(api, body); refusal != nil {
		return refusal.Message
	}
	r.Dialect, r.Prompt.ToolList = nil, nil
	return fmt.Sprintf("%v", r)
}

func checkParameters(t *testing.T, r *Request) {
	members := as[rawObject](r.body)
	var limit Count
	for _, field := range r.Dialect.maxTokens {
		limit = limit.or(wholeNumberIn(members[field.String()]))
	}
	equal(t, "max tokens", r.MaxTokens, limit.N)
	equal(t, "n", int64(r.N), min(max(wholeNumberIn(members["n"]).N, 1), 1<<16))
	equal(t, "wants usage", r.WantUsage, as[bool](as[rawObject](members["stream_options"])["include_usage"]))
	equal(t, "user", r.User(), cmp.Or(as[string](members["user"]), as[string](members["safety_identifier"])))
	if !r.Prompt.MoreTools && !slices.EqualFunc(r.Prompt.Tools, as[[]json.RawMessage](members["tools"]),
		func(got Tool, want json.RawMessage) bool { return bytes.Equal(got.Text, want) }) {
		t.Errorf("the tools of %s are not those that were scanned", r.body)
	}
}

// FuzzScanRemembered checks that a remembered list of tools changes nothing,
// for the body that brought it and for one with some bytes cut out or put in.
func FuzzScanRemembered(f *testing.F) {
	long := strings.Repeat(`Finds a caf\u00e9, \"é\".\n`, 24)
	body := `{"model":"m","n":2,"tools":[{"function":{"name":"b","description":"` + long + `","parameters":{}}}, {"name":"a","cache_control":{}}]` +
		`,"max_tokens":1e2,"stream_options":{"include_usage":true},"user":"u","messages":[{"role":"user","content":"hi"}]}`
	listEnd := uint16(strings.Index(body, `,"max_tokens"`))
	f.Add(uint8(0), []byte(body), listEnd, uint16(math.MaxUint16), []byte{})
	f.Add(uint8(0), []byte(body), listEnd, uint16(0), []byte("]"))
	f.Add(uint8(2), []byte(body), listEnd-1, uint16(0), []byte(",7"))
	f.Add(uint8(3), []byte(body), uint16(600), uint16(1), []byte("\n"))
	f.Add(uint8(0), []byte(body), uint16(1), uint16(0), []byte(`"seed":1,`))
	f.Add(uint8(0), []byte(body[:listEnd-1]), listEnd, uint16(0), []byte("}"))
	f.Fuzz(func(t *testing.T, which uint8, body []byte, at, cut uint16, put []byte) {
		api, from := allDialects[int(which)%len(allDialects)], min(int(at), len(body))
		changed := slices.Concat(body[:from], put, body[min(from+int(cut), len(body)):])
		knownTools = toolLists{seed: knownTools.seed}
		want := scanning(api, changed)
		knownTools = toolLists{seed: knownTools.seed}
		first := scanning(api, body)

		buffer := bytes.Clone(body)
		equal(t, "the second scan", scanning(api, buffer), first)
		copy(buffer, changed) // as when the next request takes the buffer
		equal(t, "the third scan", scanning(api, body), first)
		equal(t, "the changed body", scanning(api, changed), want)
		for _, body := range [][]byte{body, changed} {
			checkScan(t, api, body)
			if r := new(Request); r.Scan(api, body) == nil {
				checkParameters(t, r)
			}
		}
	})
}

// checkUntouched compares all members but the named ones, byte for byte.
func checkUntouched(t *testing.T, before, after []byte, but ...string) {
	was, now := as[rawObject](before), as[rawObject](after)
	for _, key := range but {
		delete(was, key)
		delete(now, key)
	}
	if !maps.EqualFunc(was, now, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		t.Errorf("more than %q changed:\n%s\n%s", but, before, after)
	}
}

func FuzzTrimmed(f *testing.F) {
	f.Add(uint8(0), []byte(`{"model":"m","max_tokens":900,"reasoning_effort":"high","chat_template_kwargs":{"a":1},"tools":[{"function":{"name":"web"}},{"name":"x"}],"tool_choice":"none"}`))
	f.Add(uint8(2), []byte(`{"model":"m","reasoning":{"effort":"high","summary":"auto"},"tools":[{"name":"web_search"}],"input":"hi","text":{"format":{"type":"text"}}}`))
	f.Add(uint8(3), []byte(`{"model":"m","max_tokens":5,"tools":[{"name":"web"}],"tool_choice":{"type":"any"},"thinking":{"budget_tokens":9}}`))
	trim := &Trim{MaxTokens: 64, OptionalTools: []string{"web*"}, Set: []Member{
		{"reasoning_effort", jsonscan.Value(`"low"`)}, {"chat_template_kwargs", jsonscan.Value(`{"enable_thinking":false}`)},
	}}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		api, r := allDialects[int(which)%len(allDialects)], new(Request)
		if r.Scan(api, body) != nil {
			return
		}
		after := trim.Apply(r)
		if after == nil {
			return
		}
		checkUntouched(t, r.body, after, "max_tokens", "max_completion_tokens", "max_output_tokens",
			"reasoning", "reasoning_effort", "chat_template_kwargs", "tools", "tool_choice", "parallel_tool_calls")
		trimmed := scanned(t, api, string(after))
		if r.MaxTokens > 0 && (trimmed.MaxTokens == 0 || trimmed.MaxTokens > r.MaxTokens) {
			t.Errorf("a limit of %d became %d", r.MaxTokens, trimmed.MaxTokens)
		}
		for _, tool := range r.Prompt.Tools {
			if !strings.HasPrefix(as[string](tool.Name.In(tool.Text)), "web") && !bytes.Contains(trimmed.Value(FieldTools), tool.Text) {
				t.Errorf("%s is gone from %s", tool.Text, after)
			}
		}
		if again := trim.Apply(trimmed); again != nil {
			t.Errorf("a second pass changed\n%s\n%s", after, again)
		}
	})
}

func FuzzRendered(f *testing.F) {
	const call = `{"prompt":{"id":"t","version":2,"variables":{"a":"é\n","b":{"text":"x"},"c":null}},"model":"m"`
	f.Add(uint8(0), []byte(call+`}`), "Now: \"1\"")
	f.Add(uint8(0), []byte(call+`,"messages":[{"role":"system","content":[ ]},{"role":"user","content":"hi"}]}`), "\\")
	f.Add(uint8(2), []byte(call+`,"instructions":"Be brief.","input":"hi","store":true}`), "é")
	f.Add(uint8(3), []byte(call+`,"system":null,"messages":[{"role":"user","content":[{"text":"hi"}]}]}`), "")
	f.Fuzz(func(t *testing.T, which uint8, body []byte, context string) {
		api, r := allDialects[int(which)%len(allDialects)], new(Request)
		if r.Scan(api, body) != nil || !r.NamesTemplate() {
			return
		}
		call, refusal := r.TemplateCall()
		if equal(t, "id", call.ID, as[string](as[rawObject](r.Value(FieldPrompt))["id"])); refusal != nil {
			return
		}
		fixed, escaped := []byte(`The \"fixed\" text.`), jsonscan.Quote(context).Escaped()
		after, toAppend, refusal := r.Rendered(fixed, escaped)
		if refusal != nil {
			return
		}
		checkUntouched(t, r.body, after, "prompt", api.prompt.String(), api.system.String())
		rendered := scanned(t, api, string(after))
		if system := rendered.Prompt.System(); len(system) == 0 || !bytes.Contains(system[0].Content, fixed) ||
			!bytes.Contains(after, escaped) && (!bytes.Equal(toAppend, escaped) || !rendered.CanAppend()) || rendered.NamesTemplate() {
			t.Errorf("the template is not in place:\n%s\n%s", body, after)
		}
		for _, m := range r.Prompt.Messages {
			for part := range m.Parts() {
				if !bytes.Contains(after, part.Escaped()) {
					t.Errorf("%s is gone from %s", part.JSON, after)
				}
			}
		}
	})
}
