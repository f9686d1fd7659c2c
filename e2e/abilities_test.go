//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
)

// sharedEngineSite has two teams on an engine that has not loaded the adapter "sql".
const sharedEngineSite = `
models:
  big: {backends: [{url: %q, model: tiny}]}
  sql: {backends: [%[1]q]}
teams: {a: {keys: [a]}, b: {keys: [b]}}`

// confidentialRequests has a prompt of some 300 tokens for each route.
var confidentialRequests = map[string]string{
	"/v1/chat/completions": `{"model":"big","messages":[{"role":"user","content":%q}],"max_tokens":1}`,
	"/v1/messages":         `{"model":"big","messages":[{"role":"user","content":%q}],"max_tokens":1}`,
	"/v1/responses":        `{"model":"big","input":%q,"max_output_tokens":1,"store":false}`,
	"/v1/completions":      `{"model":"big","prompt":%q,"max_tokens":1}`,
}

func TestAbilitiesOfVLLM(t *testing.T) {
	for name, flags := range map[string][]string{"reporting hits": nil, "hiding hits": {"--no-enable-prompt-tokens-details"}} {
		t.Run(name, func(t *testing.T) {
			e := startEngine(t, vllm, flags...)
			s := newSite(t, sharedEngineSite, e.url)
			g := s.serve()
			g.waitForStatus("the salt is found to be honoured", func(s status.Status) bool {
				return s.Models[0].Backends[0].Isolation["/v1/chat/completions"] == "salt"
			})
			t.Log(g.state().Models[0].Backends[0].Isolation, g.state().Models[0].Backends[0].Problems)
			for _, path := range []string{"/v1/chat/completions", "/v1/completions", "/v1/responses"} {
				hits := func() float64 { return e.metric(t, "vllm:prefix_cache_hits_total") }
				g.sendConfidential(path, "a")
				cold := hits()
				g.sendConfidential(path, "a")
				warm := hits()
				other := g.sendConfidential(path, "b")
				if warm < cold+200 || hits() > warm {
					t.Errorf("%s: the engine's hits went from %v to %v for a, and then to %v for b", path, cold, warm, hits())
				}
				if way := g.state().Models[0].Backends[0].Isolation[path]; slices.Contains(other.Standardized, "team_marker") != (way == "marker") {
					t.Errorf("%s is kept apart by %s, and b's record has the steps %v", path, way, other.Standardized)
				}
			}
			g.wantNoAnswerForTheAdapter()
		})
	}
}

func TestAbilitiesOfLlamaCpp(t *testing.T) {
	const pool = 4096
	e := startEngine(t, llamaCpp, "--parallel", "-1", "--ctx-size", fmt.Sprint(pool)) // -1 is its default
	g := newSite(t, sharedEngineSite, e.url).serve()
	g.waitForStatus("its metrics are read", func(s status.Status) bool { return s.Models[0].Backends[0].Metrics != nil })
	if got := g.state().Models[0].Backends[0].KVTokens; got != pool {
		t.Errorf("its KV capacity is taken for %d tokens, want %d", got, pool)
	}
	for _, path := range []string{"/v1/chat/completions", "/v1/messages", "/v1/responses"} {
		g.sendConfidential(path, "a")
		own, other := g.sendConfidential(path, "a").Tokens, g.sendConfidential(path, "b").Tokens
		const opening = 16 // the template's tokens and the marker's that all teams have
		if own.Cached < own.Prompt-1 || other.Cached > opening {
			t.Errorf("%s: a's repeat had %+v, and b had %+v", path, own, other)
		}
	}
	wantText(t, g.status(), "teams share its prefix cache for /v1/completions")
	// No name chooses an adapter on llama.cpp, so a second name is only that.
	status, _, reply := g.postAsTeam("a", "/v1/chat/completions", `{"model":"sql","messages":[{"role":"user","content":"Hi"}],"max_tokens":1}`)
	if status != http.StatusOK {
		t.Errorf("the second name gave %d: %s", status, reply)
	}
}

func (g *gateway) postAsTeam(key, path, body string) (status int, id, reply string) {
	g.t.Helper()
	request, _ := http.NewRequestWithContext(g.t.Context(), http.MethodPost, g.url+path, strings.NewReader(body)) // the URL is the gateway's own
	request.Header.Set("X-Api-Key", key)
	response, err := client.Do(request)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		g.t.Fatal(err)
	}
	return response.StatusCode, response.Header.Get("X-Request-Id"), string(text)
}

// sendConfidential sends a route's prompt as a team, and returns the record of its answer.
func (g *gateway) sendConfidential(path, key string) (record meter.Record) {
	g.t.Helper()
	prompt := path + strings.Repeat(" The merger closes on Friday.", 30)
	status, id, reply := g.postAsTeam(key, path, fmt.Sprintf(confidentialRequests[path], prompt))
	if status != http.StatusOK {
		g.t.Fatalf("%s: %d: %s", path, status, reply)
	}
	eventually(g.t, "its record is stored", func() bool {
		code, body := get(g.adminURL + "/api/v1/records/" + id)
		return code == http.StatusOK && json.Unmarshal([]byte(body), &record) == nil
	})
	return record
}

func (g *gateway) wantNoAnswerForTheAdapter() {
	g.t.Helper()
	status, _, reply := g.postAsTeam("a", "/v1/chat/completions", `{"model":"sql","messages":[{"role":"user","content":"Hi"}],"max_tokens":1}`)
	if status != http.StatusServiceUnavailable {
		g.t.Errorf("the adapter that is not loaded gave %d: %s", status, reply)
	}
	wantText(g.t, g.status(), `it does not list the model "sql"`)
}
