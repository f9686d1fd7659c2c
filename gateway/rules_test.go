package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func withClock(minute int) string {
	return fmt.Sprintf(`{"model":"m","messages":[{"role":"system","content":"Current time: 10:%02d\nYou help with orders."},{"role":"user","content":"hi"}]}`, minute)
}

func TestLearnedRulesAreOneTeamsOutlastARestartAndCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, `
models: {m: {backends: [%q], standardize: auto}}
teams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}, c: {keys: [sk-c], standardize: safe}}`, backend.URL)
	minute := 0
	moves := func(key string) bool {
		minute++
		answered(t, g.Post(chatPath, withClock(minute), "X-Api-Key", key))
		seen := backend.Requests()
		contains(t, "body", seen[len(seen)-1].Body, fmt.Sprintf("Current time: 10:%02d", minute))
		return strings.Contains(seen[len(seen)-1].Body, `"content":"You help with orders."`)
	}
	for range 4 {
		equal(t, "moved too soon", moves("sk-a") || moves("sk-c"), false)
	}
	equal(t, "moved for a, b and c", [...]bool{moves("sk-a"), moves("sk-b"), moves("sk-c")}, [...]bool{true, false, false})

	g.Gateway = g.Restart()
	equal(t, "moved after a restart", moves("sk-a"), true)
	rules := g.Status().Rules
	equal(t, "rules", len(rules), 1)
	equal(t, "rule", rules[0].Team+" "+rules[0].State+" "+rules[0].Pattern, "a on Current time: {time}")
	contains(t, "list", g.Do(http.MethodGet, g.AdminURL+"/api/v1/rules", "").Body, rules[0].ID)

	set := func(id, body string) int { return g.Do(http.MethodPut, g.AdminURL+"/api/v1/rules/"+id, body).Status }
	equal(t, "statuses", [...]int{set("none", `{"enabled":false}`), set(rules[0].ID, `{}`), set(rules[0].ID, `{"enabled":false}`)}, [...]int{404, 400, 200})
	g.Gateway = g.Restart()
	for range 8 {
		equal(t, "moved though it is off", moves("sk-a"), false)
	}
	equal(t, "status", set(rules[0].ID, `{"enabled":true}`), 200)
	equal(t, "moved when it is on again", moves("sk-a"), true)
}

func TestATeamsRulesComeBeforeItsModels(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, `
models: {m: {backends: [%q], standardize: {rules: [{match: ^Current, action: round, step: 15m}]}}}
teams:
  a: {keys: [sk-a]}
  b: {keys: [sk-b], standardize: {rules: [{match: ^Current, action: drop}]}}
  c: {keys: [sk-c], standardize: off}`, backend.URL)
	for i, c := range [][2]string{{"sk-a", `"Current time: 10:30\nYou`}, {"sk-b", `"content":"You`}, {"sk-c", `"Current time: 10:44\nYou`}} {
		answered(t, g.Post(chatPath, withClock(44), "X-Api-Key", c[0]))
		contains(t, c[0], backend.Requests()[i].Body, c[1])
	}
}
