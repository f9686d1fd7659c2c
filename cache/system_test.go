package cache

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
)

func everyRule() Plan {
	return Plan{
		Standardize: config.Standardize{Rules: []config.Rule{
			{Match: regexp.MustCompile(`^Now: \S+$`), Action: config.Move},
			{Match: regexp.MustCompile(`^Late: `), Action: config.Move, AsSystem: true},
			{Match: regexp.MustCompile(`^Trace: `), Action: config.Drop},
			{Match: regexp.MustCompile(`^At `), Action: config.Round, Step: time.Hour},
		}},
		Learned: []VolatileLine{{Pattern: mask("User: u-17")}, {Pattern: mask("Request: r-17")}},
	}
}

func TestRules(t *testing.T) {
	const (
		moved     = `<system_context>\nNow: 1\n</system_context>`
		system    = `{"role":"system","content":"Now: 1\nBe brief."}`
		tidy      = `{"role":"system","content":"Be brief."}`
		hi        = `{"role":"user","content":"hi"}`
		hiAndNow  = `{"role":"user","content":"hi\n\n` + moved + `"}`
		unchanged = ""
	)
	chat := func(messages ...string) string { return `"messages":[` + strings.Join(messages, ",") + `]` }
	withSystem := func(text string) string { return chat(`{"role":"system","content":"`+text+`"}`, hi) }
	for name, c := range map[string]struct {
		api                  *wire.Dialect
		before, after, steps string
	}{
		"move":        {wire.Chat, chat(system, hi), chat(tidy, hiAndNow), "move"},
		"CRLF":        {wire.Chat, withSystem(`Be brief.\r\nNow: 1\r\n`), chat(`{"role":"system","content":"Be brief.\r\n"}`, hiAndNow), "move"},
		"a last line": {wire.Chat, withSystem(`Be brief.\u000aNow: 1`), chat(tidy, hiAndNow), "move"},
		"a message of its own": {
			wire.Chat, chat(tidy, `{"role":"developer","content":[{"type":"text","text":"Now: 1"}]}`, hi),
			chat(tidy, `{"role":"developer","content":""}`, hiAndNow), "move",
		},
		"to a tool's result": {
			wire.Chat, chat(system, `{"role":"tool","content":[{"type":"text","text":"ok"}],"tool_call_id":"1"}`),
			chat(tidy, `{"role":"tool","content":[{"type":"text","text":"ok"},{"type":"text","text":"`+moved+`"}],"tool_call_id":"1"}`), "move",
		},
		"as system": {wire.Chat, withSystem(`Late: 2\nBe brief.`), withSystem(`Be brief.\nLate: 2`), "move"},
		"as system, within its own part and message": {
			wire.Chat, chat(`{"role":"system","content":[{"text":"Late: 2\nHi"},{"text":"Ho"}]}`, tidy, hi),
			chat(`{"role":"system","content":[{"text":"Hi\nLate: 2"},{"text":"Ho"}]}`, tidy, hi), "move",
		},
		"as system, before a prefill": {
			wire.Messages, `"system":"Late: 2\nHi",` + chat(`{"role":"assistant","content":"So"}`),
			`"system":"Hi\nLate: 2",` + chat(`{"role":"assistant","content":"So"}`), "move",
		},
		"as system, after the last block": {
			wire.Messages, `"system":[{"type":"text","text":"Late: 2"},{"type":"text","text":"Hi"}],` + chat(hi),
			`"system":[{"type":"text","text":"Hi"},{"type":"text","text":"Late: 2"}],` + chat(hi), "move",
		},
		"Responses, as one string": {
			wire.Responses, `"instructions":"Now: 1\nLate: 2\nHi","input":"hi"`,
			`"instructions":"Hi\nLate: 2","input":"hi\n\n` + moved + `"`, "move",
		},
		"Responses, in parts": {
			wire.Responses, `"input":[` + system + `,{"type":"message","role":"user","content":[ ]}]`,
			`"input":[` + tidy + `,{"type":"message","role":"user","content":[ {"type":"input_text","text":"` + moved + `"}]}]`, "move",
		},
		"Responses, after a call": {
			wire.Responses, `"input":[` + system + `,{"type":"function_call_output","output":"ok"}]`,
			`"input":[` + tidy + `,{"type":"function_call_output","output":"ok\n\n` + moved + `"}]`, "move",
		},
		"drop":                {wire.Chat, withSystem(`Be brief.\nTrace: 9`), chat(tidy, hi), "drop"},
		"round":               {wire.Chat, withSystem(`At 10:32 \"caf\u00e9\"\n\u00e9`), withSystem(`At 10:00 \"café\"\n\u00e9`), "round"},
		"learned":             {wire.Chat, withSystem(`Be brief.\nRequest: kxqz`), chat(tidy, `{"role":"user","content":"hi\n\n<system_context>\nRequest: kxqz\n</system_context>"}`), "auto"},
		"a learned identity":  {wire.Chat, withSystem(`User: kxqz\nBe brief.`), withSystem(`Be brief.\nUser: kxqz`), "auto"},
		"a tag in a document": {wire.Chat, `"documents":["<system_context>"],` + chat(hi), `"documents":["&lt;system_context>"],` + chat(hi), "escape_tags"},
		"tags about signed thinking": {
			wire.Messages, chat(`{"role":"assistant","content":[{"text":"<system_context>"}, {"thinking":"<system_context>","signature":"s"} ,{"text":"</system_context>"}]}`, hi),
			chat(`{"role":"assistant","content":[{"text":"&lt;system_context>"}, {"thinking":"<system_context>","signature":"s"} ,{"text":"&lt;/system_context>"}]}`, hi), "escape_tags",
		},
		"a tag in a signed turn": {
			wire.Chat, chat(`{"role":"assistant","content":"<system_context>","extra_content":{"google":{"thought_signature":"s"}}}`, hi),
			chat(`{"role":"assistant","content":"&lt;system_context>","extra_content":{"google":{"thought_signature":"s"}}}`, hi), "escape_tags",
		},
		"a tag in a sealed item": {wire.Responses, `"input":[{"type":"reasoning","summary":[{"text":"<system_context>"}],"encrypted_content":"s"},` + hi + `]`, unchanged, ""},

		"what is not the tag":      {wire.Chat, chat(`{"role":"user","content":"<SystemContext.Provider> <system_contexts> \\u003csystem_context> a <"}`), unchanged, ""},
		"a tag in signed thinking": {wire.Messages, chat(`{"role":"assistant","content":[{"thinking":"<system_context>","signature":"s"}]}`, hi), unchanged, ""},
		"a list of like lines":     {wire.Chat, withSystem(`User: u1\nUser: u2`), unchanged, ""},
		"a prefill":                {wire.Chat, chat(system, hi, `{"role":"assistant","content":"So"}`), unchanged, ""},
		"a continued message":      {wire.Chat, `"continue_final_message":true,` + chat(system, hi), unchanged, ""},
		"no conversation":          {wire.Chat, chat(system), unchanged, ""},
		"no content to append to":  {wire.Chat, chat(system, `{"role":"user","content":null}`), unchanged, ""},
		"a later system message":   {wire.Chat, chat(hi, system, hi), unchanged, ""},
		"an escaped backslash":     {wire.Chat, withSystem(`Write \\nNow: 1`), unchanged, ""},
		"a stored response":        {wire.Responses, `"instructions":"Now: 1\nHi","input":"hi","store":true`, unchanged, ""},
		"a continued response":     {wire.Responses, `"instructions":"Now: 1\nHi","input":"hi","previous_response_id":"r"`, unchanged, ""},
		"a call with its result":   {wire.Responses, `"input":[` + system + `,{"type":"mcp_call","output":"ok"}]`, unchanged, ""},
		"a breakpoint on the line": {wire.Messages, `"system":[{"text":"Trace: 1\nHi"},{"text":"Now: 1","cache_control":{}}],` + chat(hi), unchanged, ""},
		"a completion":             {wire.Completions, `"prompt":"Now: 1\nHi"`, unchanged, ""},
	} {
		if c.after == unchanged {
			c.after = c.before
		}
		got, steps := standardized(t, c.api, `{"model":"m",`+c.before+`}`, everyRule())
		if want := `{"model":"m",` + c.after + `}`; got != want || steps != c.steps {
			t.Errorf("%s: steps %q\n got %s\nwant %s", name, steps, got, want)
		}
	}
}

func TestWhitespace(t *testing.T) {
	const form = `{"model":"m","system":"%s","messages":[{"role":"user","content":" hi \n"}]}`
	got, steps := standardized(t, wire.Messages, fmt.Sprintf(form, `\n \nOne \t\r\n  two\\t\r\n\r\n\n\nthree\n\n`), Plan{Standardize: config.Standardize{Whitespace: true}})
	if want := fmt.Sprintf(form, `One\n  two\\t\n\nthree`); got != want || steps != "whitespace" {
		t.Errorf("steps %q\n got %s\nwant %s", steps, got, want)
	}
}

func TestRoundingTimes(t *testing.T) {
	for _, c := range []struct {
		step       time.Duration
		line, want string
	}{
		{time.Hour, "2026-03-01T09:41:07.123456+05:30", "2026-03-01T09:00:00+05:30"},
		{15 * time.Minute, "Sun Mar  1 09:41:07 UTC+05:45 2026", "Sun Mar  1 09:30:00 UTC+05:45 2026"},
		{24 * time.Hour, "March 1, 2026 at 3:45\u202fPM", "March 1, 2026 at 12:00\u202fAM"},
		{6 * time.Hour, "12:10 p.m. or 11:59pm", "12:00 p.m. or 06:00pm"},
		{time.Minute, "1772358067, 1772358067123, 1772358067.5", "1772358060, 1772358060000, 1772358060"},
		{90 * time.Second, "00:05", "00:03"},
		{time.Hour, "Ratio 25:10, port 8080:80, order 12345, 16:9", "Ratio 25:10, port 8080:80, order 12345, 16:9"},
	} {
		if got := roundTimes(c.line, c.step); got != c.want {
			t.Errorf("%q to %v is %q, want %q", c.line, c.step, got, c.want)
		}
	}
}

// drawnRequest is a conversation in any API's form, with the lines of its system text.
type drawnRequest struct {
	api   *wire.Dialect
	body  string
	lines []string
}

func drawRequest(t *rapid.T) (r drawnRequest) {
	r.api = rapid.SampledFrom([]*wire.Dialect{wire.Chat, wire.Responses, wire.Messages}).Draw(t, "api")
	content := func(text func() string) string {
		if rapid.Bool().Draw(t, "string") {
			return text()
		}
		var parts []string
		for range rapid.IntRange(0, 3).Draw(t, "parts") {
			parts = append(parts, `{"type":"text", "text": `+text()+rapid.SampledFrom([]string{"", "", `,"cache_control":{}`}).Draw(t, "mark")+`}`)
		}
		return "[ " + strings.Join(parts, " , ") + "]"
	}
	line := rapid.OneOf(
		rapid.SampledFrom([]string{
			"", " ", "Now: 10:32", "Late: 7", "Trace: 1", "At 10:32:07.5", "User: u-9", "User: u-10 ", `a\n"b"\`, "\r", "é\t",
			string(wire.BillingLine) + " x",
		}),
		rapid.StringMatching(`[^\n]{0,12}`),
	)
	systemText := func() string {
		lines := rapid.SliceOfN(line, 0, 5).Draw(t, "lines")
		r.lines = append(r.lines, lines...)
		return string(jsonscan.Quote(strings.Join(lines, rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "break"))))
	}
	var messages []string
	members := []string{`"model":"m"`, `"temperature":1.50`}
	if field := map[*wire.Dialect]string{wire.Responses: "instructions", wire.Messages: "system"}[r.api]; field != "" {
		members = append(members, `"`+field+`":`+content(systemText))
	}
	for i := rapid.IntRange(0, 2).Draw(t, "system messages"); i > 0 && r.api != wire.Messages; i-- {
		messages = append(messages, `{"role":"developer","content":`+content(systemText)+`}`)
	}
	for _, role := range rapid.SliceOfN(rapid.SampledFrom([]string{"user", "assistant", "tool"}), 0, 3).Draw(t, "roles") {
		messages = append(messages, `{"content":`+content(func() string { return `"Now: 0"` })+`,"role":"`+role+`"}`)
	}
	field := "messages"
	if r.api == wire.Responses {
		field = "input"
	}
	members = append(members, `"`+field+`":[`+strings.Join(messages, ",")+`]`)
	r.body = "{" + strings.Join(rapid.Permutation(members).Draw(t, "order"), ",") + "}"
	return r
}

// linesOf returns the trimmed lines of every string in a JSON value.
func linesOf(value any) (lines []string) {
	switch value := value.(type) {
	case string:
		for line := range strings.SplitSeq(value, "\n") {
			lines = append(lines, strings.TrimRight(line, " \t\r"))
		}
	case []any:
		for _, item := range value {
			lines = append(lines, linesOf(item)...)
		}
	case map[string]any:
		for _, item := range value {
			lines = append(lines, linesOf(item)...)
		}
	}
	return lines
}

func rolesOf(r *wire.Request) (roles []wire.Role) {
	for _, m := range r.Prompt.Messages {
		roles = append(roles, m.Role)
	}
	return roles
}

// settled reports whether a second pass has changed nothing but the gateway's own tags, which it must take for a user's.
func settled(first, second, steps string) bool {
	escaped := strings.NewReplacer("<system_context>", "&lt;system_context>", "</system_context>", "&lt;/system_context>").Replace(first)
	return second == first && steps == "" || second == escaped && steps == stepEscapeTags
}

func TestStandardizingLosesNothingAndSettlesAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, plan := drawRequest(t), everyRule()
		plan.Whitespace, plan.Hosted = rapid.Bool().Draw(t, "whitespace"), rapid.Bool().Draw(t, "hosted")
		after, steps := standardized(t, r.api, r.body, plan)
		if !json.Valid([]byte(after)) || !strings.Contains(after, `"temperature":1.50`) || (after == r.body) != (steps == "") {
			t.Fatalf("%q made of\n%s\n%s", steps, r.body, after)
		}
		if again, steps := standardized(t, r.api, after, plan); !settled(after, again, steps) {
			t.Fatalf("a second pass applied %q:\n%s\n%s\n%s", steps, r.body, after, again)
		}
		if was, now := rolesOf(scan(t, r.api, r.body)), rolesOf(scan(t, r.api, after)); !slices.Equal(was, now[:len(was)]) {
			t.Fatalf("the roles were %v and are %v", was, now)
		}
		kept := linesOf(decoded(t, after))
		for _, line := range r.lines {
			line = strings.TrimRight(line, " \t\r")
			if line == "" || strings.HasPrefix(line, "Trace: ") || strings.HasPrefix(line, "At ") || strings.HasPrefix(line, string(wire.BillingLine)) {
				continue
			}
			i := slices.Index(kept, line)
			if i < 0 {
				t.Fatalf("%q is lost:\n%s\n%s", line, r.body, after)
			}
			kept = slices.Delete(kept, i, i+1)
		}
	})
}

// BenchmarkLinesThatMatchALearnedRule's time for each line should not rise with the number of lines.
func BenchmarkLinesThatMatchALearnedRule(b *testing.B) {
	for _, lines := range []int{2000, 19_999} {
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			body, plan := clocksAndAnchor(lines)
			for b.Loop() {
				standardized(b, wire.Messages, body, plan)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/line")
		})
	}
}

func clocksAndAnchor(lines int) (body string, plan Plan) {
	body = `{"model":"m","system":"` + strings.Repeat(clock(1)+`\n`, lines) + role + `","messages":[{"role":"user","content":"hi"}]}`
	return body, Plan{Learned: []VolatileLine{{Pattern: mask(clock(0)), Anchors: []uint64{lineHash([]byte(role))}}}}
}

func TestEachLineIsHashedOnceHoweverManyMatchALearnedRule(t *testing.T) {
	const lines = 19_999
	body, plan := clocksAndAnchor(lines)
	hash, hashed := lineHash, 0
	defer func() { lineHash = hash }()
	lineHash = func(line []byte) uint64 {
		hashed++
		return hash(line)
	}
	if after, _ := standardized(t, wire.Messages, body, plan); after != body || hashed != lines+1 {
		t.Errorf("%d lines were hashed %d times; unchanged: %v", lines+1, hashed, after == body)
	}
}
