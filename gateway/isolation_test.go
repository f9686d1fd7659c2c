package gateway_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

const teamsAAndB = "teams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}}"

// saltSent returns the cache_salt that the backend gets for a team's request.
func saltSent(g rig, backend *gatewaytest.Backend, key string, members ...string) string {
	answered(g.t, g.Post(chatPath, chat("m", "hi", members...), "X-Api-Key", key))
	var body struct {
		Salt string `json:"cache_salt"`
	}
	seen := backend.Requests()
	must(g.t, json.Unmarshal([]byte(seen[len(seen)-1].Body), &body))
	return body.Salt
}

func TestNoTeamCanAskForAnothersSalt(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, teamsAAndB)
	a := saltSent(g, backend, "sk-a")
	equal(t, "a form that vLLM takes", regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(a), true)
	other, elsewhere := inFrontOf(t, answering, teamsAAndB)
	salts := map[string]bool{
		a:                            true,
		saltSent(g, backend, "sk-b"): true,
		saltSent(g, backend, "sk-b", fmt.Sprintf(`"cache_salt":%q`, a)): true,
		saltSent(g, backend, "sk-a", `"cache_salt":"x"`):                true,
		saltSent(g, backend, "sk-b", `"cache\u005fsalt":"x"`):           true,
		saltSent(other, elsewhere, "sk-a"):                              true,
	}
	equal(t, "distinct salts", len(salts), 6)
	equal(t, "with a null salt", saltSent(g, backend, "sk-a", `"cache_salt":null`), a)
	restarted := rig{g.Restart(), t}
	equal(t, "after a restart", saltSent(restarted, backend, "sk-a"), a)
	lacks(t, "log", restarted.Log(), a)
}

func TestWhichEnginesAreGivenASalt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ownedBy, setting, teams string
		salted, warned          bool
	}{
		{"vllm", "", "teams: {a: {keys: [sk-a]}}", false, false},
		{"vllm", "isolate_cache: true", "", true, false},
		{"vllm", "isolate_cache: false", teamsAAndB, false, false},
		{"sglang", "", teamsAAndB, true, false},
		{"tensorrt_llm", "", teamsAAndB, true, false},
		{"llamacpp", "isolate_cache: true", teamsAAndB, false, true},
		{"openai", "", teamsAAndB, false, true},
	} {
		backend := gatewaytest.Scripted(t, c.ownedBy, answering)
		g := start(t, "models: {m: {backends: [%q], %s}}\n%s", backend.URL, c.setting, c.teams)
		what := fmt.Sprint(c.ownedBy, " ", c.setting)
		equal(t, what+": salted", saltSent(g, backend, "sk-a") != "", c.salted)
		equal(t, what+": warned", strings.Contains(fmt.Sprint(g.replica().Problems), "cache_salt"), c.warned)
	}
}
