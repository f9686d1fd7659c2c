package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// In each pair, the second request is the first as another client would spell it. TEXT stands for a long text.
var spellings = map[string]struct{ path, first, second string }{
	"item ids and status": {responsesPath,
		`"input":[{"type":"message","id":"msg_1","role":"developer","content":"TEXT"},{"type":"function_call","id":"fc_1","call_id":"c1","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"c1","output":"TEXT"}]`,
		`"input":[{"id":"msg_2","status":"completed","role":"developer","content":"TEXT"},{"arguments":"{}","name":"f","call_id":"c2","type":"function_call","status":"completed"},{"output":[{"type":"input_text","text":"TEXT"}],"id":"o","call_id":"c2","type":"function_call_output"}]`},
	"a string and a part": {chatPath,
		`"messages":[{"role":"system","content":"TEXT"},{"role":"user","content":"TEXT"}]`,
		`"messages":[{"role":"system","content":[{"type":"text","text":"TEXT"}]},{"content":[ {"text":"TEXT", "type":"text"} ],"role":"user"}]`},
	"an answer's annotations": {responsesPath,
		`"input":[{"role":"assistant","content":"TEXT"},{"role":"user","content":"TEXT"}]`,
		`"input":[{"role":"assistant","content":[{"type":"output_text","text":"TEXT","annotations":[],"logprobs":[]}]},{"role":"user","content":"TEXT"}]`},
	"a breakpoint that moves": {messagesPath,
		`"system":[{"type":"text","text":"TEXT","cache_control":{"type":"ephemeral"}}],"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":"TEXT"}]}]`,
		`"system":"TEXT","messages":[{"role":"user","content":[{"content":[{"type":"text","text":"TEXT"}],"type":"tool_result","tool_use_id":"1","cache_control":{"type":"ephemeral"}}]}]`},
	"escapes": {chatPath,
		`"messages":[{"role":"user","content":"é <a/> 😀\n\"TEXT é"}]`,
		`"messages":[{"role":"user","content":"\u00E9 \u003ca\/> \ud83d\ude00\u000a\u0022TEXT \u00e9"}]`},
	"tools and calls": {chatPath,
		`"tools":[{"type":"function","function":{"name":"f","description":"é","parameters":{"type":"object","required":["a","b"]}}}],"messages":[{"role":"assistant","content":null,"tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"1","content":"TEXT"}]`,
		`"tools":[{"function": {"description": "\u00e9", "name": "f", "parameters": {"type": "object", "required": ["a", "b"]}}, "type": "function"}],"messages":[{"tool_calls":[{"function":{"arguments":"{}","name":"f"},"index":0,"type":"function","id":"1"}],"refusal":null,"role":"assistant"},{"content":"TEXT","role":"tool","tool_call_id":"1"}]`},
	"template arguments": {chatPath,
		`"chat_template_kwargs":{"a":1,"b":2},"messages":[{"role":"user","content":"TEXT"}]`,
		`"chat_template_kwargs":{"b": 2, "a": 1},"reasoning_effort":null,"messages":[{"role":"user","content":"TEXT"}]`},
	"a list of one prompt": {"/v1/completions", `"prompt":"TEXT"`, `"prompt":[ "TEXT" ]`},
}

func TestAPromptIsExpectedToHitHoweverItIsSpelt(t *testing.T) {
	t.Parallel()
	answer := replying(http.StatusOK, completion(usualUsage))
	g := start(t, twoReplicas, vllm(t, answer).URL, vllm(t, answer).URL)
	for name, c := range spellings {
		text := strings.Repeat(name+" is a matter of spelling. ", 60)
		send := func(members string) string {
			return answered(t, g.Post(c.path, fmt.Sprintf(`{"model":"m",%s}`, strings.ReplaceAll(members, "TEXT", text)))).ID()
		}
		firstID, secondID, againID := send(c.first), send(c.second), send(c.second)
		first, second, again := g.Record(firstID), g.Record(secondID), g.Record(againID)
		equal(t, name+": the replica", second.Backend, first.Backend)
		// The estimate of tokens for each byte moves a little between two requests.
		if second.ExpectedCached < again.ExpectedCached*3/4 || second.ExpectedCached == 0 {
			t.Errorf("%s: %d tokens were expected to hit, and %d when it came again", name, second.ExpectedCached, again.ExpectedCached)
		}
	}
}
