package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const (
	cachedPath  = "usage.prompt_tokens_details.cached_tokens"
	withUsage   = `"stream":true,"stream_options":{"include_usage":true}`
	weatherTool = `{"name":"weather","parameters":{"required":["city"],"properties":{"city":{"type":"string"}}}}`
)

func TestChatReportsHitsAsVLLMDoes(t *testing.T) {
	r := start(t, engine.Config{})
	cold, warm := r.post(chatPath, chat(`"max_tokens":5`)), r.post(chatPath, chat(`"max_tokens":5`))
	prompt := int(cold.get("usage.prompt_tokens").Int())
	hit := (prompt - 1) / 16 * 16

	equal(t, "details of a miss", cold.get("usage.prompt_tokens_details").Raw, "null")
	equal(t, "cached", int(warm.get(cachedPath).Int()), hit)
	equal(t, "second answer", warm.get("choices").Raw, cold.get("choices").Raw)
	equal(t, "stats", r.Stats(), engine.Stats{Requests: 2, PromptTokens: 2 * prompt, CachedTokens: hit, GeneratedTokens: 10})

	hidden := start(t, engine.Config{HideCachedTokens: true})
	hidden.post(chatPath, chat())
	equal(t, "hidden details", hidden.post(chatPath, chat()).get("usage.prompt_tokens_details").Raw, "null")
	equal(t, "hidden hits", hidden.Stats().CachedTokens, hit)
}

func TestChatStream(t *testing.T) {
	r := start(t, engine.Config{})
	got := r.post(chatPath, chat(`"max_tokens":3`, withUsage))
	events := got.events()
	if len(events) != 6 || !strings.HasSuffix(got.body, "data: [DONE]\n\n") {
		t.Fatalf("want a role, three tokens, the usage and [DONE]:\n%s", got.body)
	}
	equal(t, "first delta", events[0].Get("choices.0.delta").Raw, `{"role":"assistant","content":""}`)
	equal(t, "finish reason", events[3].Get("choices.0.finish_reason").Str, "length")
	equal(t, "last choices", events[4].Get("choices").Raw, "[]")
	equal(t, "details of a miss", events[4].Get("usage.prompt_tokens_details").Exists(), false)
	equal(t, "text", got.join("choices.0.delta.content", ""), r.post(chatPath, chat(`"max_tokens":3`)).get("choices.0.message.content").Str)
	equal(t, "usage unasked", r.post(chatPath, chat(`"stream":true`)).join("usage", ""), "")

	got = r.post(chatPath, chat(`"max_tokens":2,"n":2,"stream":true`, `"stream_options":{"include_usage":true,"continuous_usage_stats":true}`))
	counts := map[string]string{}
	for _, event := range got.events() {
		counts[event.Get("choices.0.index").Raw] += event.Get("usage.completion_tokens").Raw
	}
	equal(t, "running counts by choice", fmt.Sprint(counts), "map[:4 0:012 1:012]")
	equal(t, "chunks with cached tokens", strings.Count(got.body, "cached_tokens"), 1)
}

func TestAnswerLength(t *testing.T) {
	for _, tc := range []struct {
		natural      int
		fields, want string
	}{
		{0, `"n":1`, "64 stop"},
		{0, `"max_tokens":90`, "90 length"},
		{0, `"max_tokens":9,"max_completion_tokens":4`, "4 length"},
		{10, `"max_tokens":90`, "10 stop"},
		{10, `"max_tokens":4`, "4 length"},
		{10, `"max_tokens":90,"ignore_eos":true`, "90 length"},
	} {
		got := start(t, engine.Config{OutputTokens: tc.natural}).post(chatPath, chat(tc.fields))
		equal(t, fmt.Sprint(tc), got.get("usage.completion_tokens").Raw+" "+got.get("choices.0.finish_reason").Str, tc.want)
	}
}

func TestWhatAChangeCostsTheCache(t *testing.T) {
	const (
		first  = `{"type":"function","function":{"name":"open","parameters":{"type":"object","title":"<gate>"}}}`
		second = `{"type":"function","function":{"name":"shut"}}`
	)
	base := fmt.Sprintf(`{"tools":[%s,%s],"messages":[{"role":"system","content":"Monday. %s"},{"role":"user","content":"%[3]s"}]}`,
		first, second, longText)
	for name, tc := range map[string]struct{ old, changed, want string }{
		"wrapper keys":    {second, `{"function":{"name":"shut"},"type":"function"}`, "all"},
		"JSON spelling":   {`"title":"<gate>"`, ` "title" : "\u003cgate\u003e"`, "all"},
		"unknown field":   {`{"tools"`, `{"store":true,"tools"`, "all"},
		"tool order":      {first + "," + second, second + "," + first, "system"},
		"schema order":    {`"type":"object","title":"<gate>"`, `"title":"<gate>","type":"object"`, "system"},
		"top of system":   {"Monday", "Friday", "none"},
		"salt":            {`{"tools"`, `{"cache_salt":"a","tools"`, "none"},
		"template kwargs": {`{"tools"`, `{"chat_template_kwargs":{"think":true},"tools"`, "none"},
	} {
		r := start(t, engine.Config{})
		prompt := r.post(chatPath, base).get("usage.prompt_tokens").Int()
		hit := r.post(chatPath, strings.Replace(base, tc.old, tc.changed, 1)).get(cachedPath).Int()
		got := fmt.Sprint(hit, " of ", prompt)
		switch {
		case hit == (prompt-1)/16*16:
			got = "all"
		case hit == 0:
			got = "none"
		case hit > prompt*2/5 && hit < prompt*3/5:
			got = "system"
		}
		equal(t, name, got, tc.want)
	}
}

func TestTheNextTurnHitsTheAnswer(t *testing.T) {
	for _, choice := range []string{`"auto"`, `"required"`} {
		r := start(t, engine.Config{BlockSize: 1})
		first := chat(`"tools":[{"function":`+weatherTool+`}]`, `"tool_choice":`+choice)
		got := r.post(chatPath, first)
		next := strings.Replace(first, "}]", "},"+got.get("choices.0.message").Raw+`,{"role":"user","content":"Go on."}]`, 1)
		equal(t, choice, r.post(chatPath, next).get(cachedPath).Int(), got.get("usage.total_tokens").Int()-1)
	}
}

func TestStreamedToolCall(t *testing.T) {
	got := start(t, engine.Config{}).post(chatPath, chat(`"stream":true`,
		`"tools":[{"function":{"name":"other"}},{"function":`+weatherTool+`}]`,
		`"tool_choice":{"type":"function","function":{"name":"weather"}}`))
	equal(t, "name", got.join("choices.0.delta.tool_calls.0.function.name", ""), "weather")
	equal(t, "arguments", got.join("choices.0.delta.tool_calls.0.function.arguments", ""), `{"city":"example"}`)
	equal(t, "finish reason", got.join("choices.0.finish_reason", ""), "tool_calls")
}

func TestBadRequests(t *testing.T) {
	r := start(t, engine.Config{ContextLength: 300})
	for want, body := range map[string]string{
		"404 The model `nope` does not exist":            strings.Replace(chat(), "sim", "nope", 1),
		"400 JSON decode error":                          `{"model":`,
		"400 The request has no messages":                `{"model":"sim"}`,
		"400 This model's maximum context length is 300": strings.Replace(chat(), longText, longText+longText, 1),
		"400 'max_tokens' or":                            chat(`"max_tokens":299,"stream":true`),
		"400 max_tokens must be at least 1":              chat(`"max_tokens":0`),
		"400 n must be":                                  chat(`"n":0`),
		"400 Stream options":                             chat(`"stream_options":{"include_usage":true}`),
		"400 Parameter 'cache_salt'":                     chat(`"cache_salt":""`),
		"400 The tool specified":                         chat(`"tool_choice":"required"`),
	} {
		got := r.do(http.MethodPost, chatPath, body)
		contains(t, fmt.Sprint(got.status, " ", got.get("error.message")), want)
		equal(t, "code", int(got.get("error.code").Int()), got.status)
	}
	equal(t, "stats", r.Stats(), engine.Stats{})
}

func TestAPIKeyGuardsOnlyTheAPI(t *testing.T) {
	r := start(t, engine.Config{APIKey: "secret"})
	equal(t, "models", r.do(http.MethodGet, "/v1/models", "").status, http.StatusUnauthorized)
	equal(t, "health", r.do(http.MethodGet, "/health", "").status, http.StatusOK)

	request, response := httptest.NewRequest(http.MethodGet, "/v1/models", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer secret")
	r.ServeHTTP(response, request)
	contains(t, response.Body.String(), `"owned_by":"vllm","max_model_len":131072`)
}
