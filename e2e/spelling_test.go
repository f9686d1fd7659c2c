//go:build unix

package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestSpellingsHitAsExpectedOnLlamaCpp(t *testing.T) { checkSpellings(t, llamaCpp) }
func TestSpellingsHitAsExpectedOnVLLM(t *testing.T)     { checkSpellings(t, vllm) }

// checkSpellings sends each prompt in two spellings. The engine must hit on the second, and the gateway must expect that.
func checkSpellings(t *testing.T, kind engineKind) {
	pairs := []struct{ name, path, first, second string }{
		{"ids", "/v1/responses",
			`"max_output_tokens":16,"store":false,"input":[{"type":"message","id":"msg_1","role":"user","content":[{"type":"input_text","text":"TEXT"}]}]`,
			`"max_output_tokens":16,"store":false,"input":[{"id":"msg_2","status":"completed","type":"message","role":"user","content":[{"type":"input_text","text":"TEXT"}]}]`},
		{"parts", "/v1/chat/completions",
			`"max_tokens":1,"messages":[{"role":"user","content":"TEXT"}]`,
			`"max_tokens":1,"messages":[{"content":[{"text":"TEXT","type":"text","cache_control":{"type":"ephemeral"}}],"role":"user"}]`},
		{"two parts", "/v1/chat/completions",
			`"max_tokens":1,"messages":[{"role":"user","content":"One\nTEXT"}]`,
			`"max_tokens":1,"messages":[{"role":"user","content":[{"type":"text","text":"One"},{"type":"text","text":"TEXT"}]}]`},
		{"escapes", "/v1/chat/completions",
			`"max_tokens":1,"messages":[{"role":"user","content":"é </a>\nTEXT"}]`,
			`"max_tokens":1,"messages":[{"role":"user","content":"\u00e9 \u003c\/a>\u000aTEXT"}]`},
	}
	s := newSite(t, `models: {tiny: {backends: [{url: %q, reports_cache: true}]}}`, startEngine(t, kind).url)
	g := s.serve()
	for _, pair := range pairs {
		for _, members := range []string{pair.first, pair.second} {
			body := `{"model":"tiny",` + strings.ReplaceAll(members, "TEXT", strings.Repeat(pair.name+" do not matter. ", 30)) + "}"
			response, err := client.Post(g.url+pair.path, "application/json", strings.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			reply, _ := io.ReadAll(response.Body) // it is only for the message
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				t.Fatalf("%s: %s: %s", pair.name, response.Status, reply)
			}
		}
	}
	g.stop()
	records := s.records()
	slices.Reverse(records)
	for i, pair := range pairs {
		first, second := records[2*i], records[2*i+1]
		t.Logf("%s: %d of %d tokens hit, and %d were expected to", pair.name, second.Tokens.Cached, second.Tokens.Prompt, second.ExpectedCached)
		if second.Tokens.Prompt != first.Tokens.Prompt || 2*second.Tokens.Cached < second.Tokens.Prompt {
			t.Errorf("%s: the engine renders them differently: %+v, then %+v", pair.name, first.Tokens, second.Tokens)
		}
		if first.ExpectedCached != 0 || second.ExpectedCached == 0 || second.MissCause != "" {
			t.Errorf("%s: %d and then %d tokens were expected to hit, and the cause is %q", pair.name, first.ExpectedCached, second.ExpectedCached, second.MissCause)
		}
	}
}
