package cache

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

func TestMain(m *testing.M) {
	// Every run tries the same cases, unless -rapid.seed says otherwise.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func scan(t rapid.TB, api *wire.Dialect, body string) *wire.Request {
	t.Helper()
	r := new(wire.Request)
	if err := r.Scan(api, []byte(body)); err != nil {
		t.Fatalf("%s: %s", body, err.Message)
	}
	return r
}

func edited(r *wire.Request) string {
	var out wire.Outgoing
	out.Begin(r)
	return string(bytes.Join(out.AppendPieces(nil), nil))
}

var standardizer Standardizer

func safely(t rapid.TB, api *wire.Dialect, body string) (after, steps string) {
	t.Helper()
	return standardized(t, api, body, Plan{})
}

func standardized(t rapid.TB, api *wire.Dialect, body string, plan Plan) (after, steps string) {
	t.Helper()
	r := scan(t, api, body)
	steps = strings.Join(standardizer.Standardize(r, &plan), ",")
	return edited(r), steps
}

func TestSafeStandardizing(t *testing.T) {
	const billing = `x-anthropic-billing-header: cc_version=2.1; cch=eb6c6;`
	for name, c := range map[string]struct {
		api                 *wire.Dialect
		before, after, step string
	}{
		"tools by name": {
			wire.Chat,
			`"tools": [ {"function":{"name":"b"}},  {"function":{"name":"a"}} ]`,
			`"tools": [ {"function":{"name":"a"}},  {"function":{"name":"b"}} ]`, stepToolOrder,
		},
		"built-in tools first": {
			wire.Responses,
			`"tools":[{"name":"a"},{"type":"web_search"},{"type":"file_search"}]`,
			`"tools":[{"type":"file_search"},{"type":"web_search"},{"name":"a"}]`, stepToolOrder,
		},
		"a breakpoint pins the order": {wire.Messages, `"tools":[{"name":"b"},{"name":"a","cache_control":{}}]`, "", ""},
		"keywords, but not properties": {
			wire.Messages,
			`"tools":[{"name":"a","input_schema":{"required":["z","a"], "properties":{"working":{"minimum":1.50,"type":"number"},"type":{},"answer":{}}, "type":"object"}}]`,
			`"tools":[{"name":"a","input_schema":{"type":"object", "properties":{"working":{"type":"number","minimum":1.50},"type":{},"answer":{}}, "required":["z","a"]}}]`,
			stepSchemaOrder,
		},
		"data keeps its order": {
			wire.Responses,
			`"tools":[{"name":"a","parameters":{"enum":[{"b":1,"type":2}],"const":{"b":1,"type":2},"default":{"b":1,"type":2},"examples":[{"b":1,"type":2}]}}]`, "", "",
		},
		"response_format stays": {wire.Chat, `"response_format":{"json_schema":{"schema":{"required":[],"type":"object"}}}`, "", ""},
		"the billing line":      {wire.Messages, `"system":"` + billing + `\nBe \\n brief."`, `"system":"Be \\n brief."`, stepBillingLine},
		"the billing block": {
			wire.Messages,
			`"system":[{"type":"text","text":"` + billing + `"}, {"type":"text","text":"Be brief."}]`,
			`"system":[{"type":"text","text":"Be brief."}]`, stepBillingLine,
		},
		"the billing line in chat": {
			wire.Chat,
			`"messages":[{"content":[{"text":"` + billing + `\r\nHi"}],"role":"developer"}]`,
			`"messages":[{"content":[{"text":"Hi"}],"role":"developer"}]`, stepBillingLine,
		},
		"a user's billing line stays": {wire.Chat, `"messages":[{"role":"user","content":"` + billing + `"}]`, "", ""},
		"a later billing line stays":  {wire.Messages, `"system":"Explain:\n` + billing + `"`, "", ""},
		"a query is no system prompt": {wire.Rerank, `"query":"` + billing + `"`, "", ""},
	} {
		if c.after == "" {
			c.after = c.before
		}
		got, steps := safely(t, c.api, `{"model":"m",`+c.before+`}`)
		if want := `{"model":"m",` + c.after + `}`; got != want || steps != c.step {
			t.Errorf("%s: steps %q\n got %s\nwant %s", name, steps, got, want)
		}
	}
}

// spelling writes one schema, with its keywords in an order drawn anew each time.
type spelling func(t *rapid.T) string

func drawSchema(t *rapid.T, depth int) spelling {
	constant := func(text string) spelling { return func(*rapid.T) string { return text } }
	keywords := map[string]spelling{}
	for _, keyword := range rapid.SliceOfN(rapid.SampledFrom([]string{"type", "description", "default", "maximum", "x-é", "properties", "items", "anyOf"}), 0, 6).Draw(t, "keywords") {
		keywords[keyword] = constant(rapid.SampledFrom([]string{`"a \"b\""`, `1.0e3`, `12345678901234567890`, `true`}).Draw(t, "value"))
		if keyword == "default" {
			keywords[keyword] = constant(`{"zebra": 1.50, "type": 2}`)
		}
		if format := map[string]string{"properties": `{"working": %s, "answer": %s}`, "anyOf": `[%s, %s]`, "items": `%[1]s`}[keyword]; format != "" && depth > 0 {
			first, second := drawSchema(t, depth-1), drawSchema(t, depth-1)
			keywords[keyword] = func(t *rapid.T) string { return fmt.Sprintf(format, first(t), second(t)) }
		}
	}
	return func(t *rapid.T) string {
		var members []string
		for _, keyword := range rapid.Permutation(slices.Sorted(maps.Keys(keywords))).Draw(t, "order") {
			members = append(members, fmt.Sprintf(`"%s": %s`, keyword, keywords[keyword](t)))
		}
		return "{" + strings.Join(members, ", ") + "}"
	}
}

func decoded(t *rapid.T, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func TestToolsHaveOneStandardForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schemas := make([]spelling, rapid.IntRange(1, 4).Draw(t, "tools"))
		inOrder := make([]int, len(schemas))
		for i := range schemas {
			schemas[i], inOrder[i] = drawSchema(t, 2), i
		}
		request := func(order []int) string {
			var tools []string
			for _, i := range order {
				tools = append(tools, fmt.Sprintf(`{"function": {"name": "f%d", "parameters": %s}}`, i, schemas[i](t)))
			}
			return `{"tools": [` + strings.Join(tools, ", ") + `], "model": "m"}`
		}
		sorted := request(inOrder)
		standard, _ := safely(t, wire.Chat, sorted)
		if other, _ := safely(t, wire.Chat, request(rapid.Permutation(inOrder).Draw(t, "shuffle"))); other != standard {
			t.Fatalf("two forms:\n%s\n%s", standard, other)
		}
		if again, steps := safely(t, wire.Chat, standard); again != standard || steps != "" {
			t.Fatalf("standardising again applied %s", steps)
		}
		if !reflect.DeepEqual(decoded(t, standard), decoded(t, sorted)) {
			t.Fatalf("the meaning or a number's text changed:\n%s\n%s", sorted, standard)
		}
		for _, kept := range []string{`{"working": `, `{"zebra": 1.50, "type": 2}`} {
			if strings.Count(standard, kept) != strings.Count(sorted, kept) {
				t.Fatalf("the order of %s changed:\n%s", kept, standard)
			}
		}
	})
}

func TestToolMemoIsBounded(t *testing.T) {
	var s Standardizer
	padding := strings.Repeat("x", 50_000)
	for i := range 400 {
		s.Standardize(scan(t, wire.Messages, fmt.Sprintf(`{"model":"m","tools":[{"input_schema":{"title":"%s","type":%d}}]}`, padding, i)), new(Plan))
	}
	held := 0
	for ordered := range s.tools.tools.Values("") {
		held += len(ordered.text)
	}
	if held == 0 || held > toolMemoBytes {
		t.Errorf("the memo holds %d bytes", held)
	}
}

func TestSortingProperties(t *testing.T) {
	const form = `{"model":"m","tools":[{"name":"a","input_schema":{"properties":{%s},"required":["z","a"]}}]}`
	const a, z = `"a":{"default":{"z":1,"a":2}}`, `"z":{}`
	before := fmt.Sprintf(form, z+", "+a)
	if got, steps := safely(t, wire.Messages, before); got != before || steps != "" {
		t.Errorf("unasked, %s gave %s", steps, got)
	}
	got, steps := standardized(t, wire.Messages, before, Plan{Standardize: config.Standardize{SortProperties: true}})
	if got != fmt.Sprintf(form, a+", "+z) || steps != "sort_properties" {
		t.Errorf("%s gave %s", steps, got)
	}
}
