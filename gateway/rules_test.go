package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

func withClock(minute int) string {
	return fmt.Sprintf(`{"model":"m","messages":[{"role":"system","content":"Current time: 10:%02d\nYou help with orders."},{"role":"user","content":"hi"}]}`, minute)
}

// turnAfter returns a turn of a conversation whose system prompt is a line and then shopAgent.
func turnAfter(line string, turn int) string {
	turns := strings.Repeat(`{"role":"user","content":"Go on."},{"role":"assistant","content":"Yes."},`, turn) + `{"role":"user","content":"Go on."}`
	return inDialect(chatPath, line+"\n"+shopAgent, turns)
}

func clockedTurn(turn int) string { return turnAfter(fmt.Sprintf("Current time: 10:%02d", turn), turn) }

// turnsToLearn is how many different prompts make a template.
const turnsToLearn = 4

// awaitRules waits for the learner, which works in the background.
func (g rig) awaitRules(n int) []status.Rule {
	g.t.Helper()
	g.await(fmt.Sprintf("%d rules are listed", n), func() bool { return len(g.Status().Rules) == n })
	return g.Status().Rules
}

func (g rig) switchRule(id string, on bool) {
	g.t.Helper()
	answeredByAdmin(g.t, g.Do(http.MethodPut, g.AdminURL+"/api/v1/rules/"+id, fmt.Sprintf(`{"enabled":%v}`, on)))
}

// storeClockRule gives a team the rule that an earlier release would have learned, and returns its id.
func (g rig) storeClockRule(team string) string {
	pattern := cache.Pattern{Fixed: []string{"Current time: ", ""}, Slots: []cache.Slot{cache.SlotTime}}
	line := cache.VolatileLine{ID: cache.LineID(team, pattern), Team: team, Pattern: pattern, State: cache.On}
	g.controls().Merge(state.Set{Rules: []cache.VolatileLine{line}})
	return line.ID
}

func TestLearnedTemplatesAreOneTeamsOutlastARestartAndCanBeSwitched(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, `
models: {m: {backends: [%q], standardize: auto}}
teams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}, c: {keys: [sk-c], standardize: safe}}`, backend.URL)
	sent := func(key string, turn int) string {
		answered(t, g.Post(chatPath, clockedTurn(turn), "X-Api-Key", key))
		seen := backend.Requests()
		contains(t, "body", seen[len(seen)-1].Body, fmt.Sprintf("Current time: 10:%02d", turn))
		return seen[len(seen)-1].Body
	}
	moves := func(key string, turn int) bool { return strings.Contains(sent(key, turn), `"content":"`+shopAgent+`"`) }
	for turn := range turnsToLearn {
		equal(t, "moved too soon", moves("sk-a", turn) || moves("sk-c", turn), false)
	}
	g.awaitRules(2)
	equal(t, "moved for a, b and c", [...]bool{moves("sk-a", 4), moves("sk-b", 4), moves("sk-c", 4)}, [...]bool{true, false, false})
	before := sent("sk-a", 5)
	contains(t, "body", before, `<system_context>\nCurrent time: 10:05\n</system_context>\n\nGo on."}]`)

	g.Gateway = g.Restart()
	equal(t, "the same turn after a restart", sent("sk-a", 5), before)
	equal(t, "steps", fmt.Sprint(g.Record(answered(t, g.Post(chatPath, clockedTurn(6), "X-Api-Key", "sk-a")).ID()).Standardized), "[auto]")
	rules := g.Status().Rules
	equal(t, "rules", len(rules), 2)
	equal(t, "a's rule", rules[0].Team+" "+rules[0].State+" "+rules[0].Pattern, "a on Current time: {time}")
	equal(t, "c's rule", rules[1].Team+" "+rules[1].State+" "+rules[1].Pattern, "c suggested Current time: {time}")
	contains(t, "list", g.Do(http.MethodGet, g.AdminURL+"/api/v1/rules", "").Body,
		`"models":["m"],"source":"system","version":1,"slots":[{"pattern":"Current time: {time}","lifetime":"request","keeps_role":false}]`)

	set := func(id, body string) int { return g.Do(http.MethodPut, g.AdminURL+"/api/v1/rules/"+id, body).Status }
	equal(t, "statuses", [...]int{set("none", `{"enabled":false}`), set(rules[0].ID, `{}`), set(rules[0].ID, `{"enabled":false}`)}, [...]int{404, 400, 200})
	g.switchRule(rules[1].ID, true)
	g.Gateway = g.Restart()
	for turn := range 2 * turnsToLearn {
		equal(t, "moved though it is off", moves("sk-a", turn), false)
	}
	equal(t, "moved in the mode safe once it is on", moves("sk-c", 9), true)
	g.switchRule(rules[0].ID, true)
	equal(t, "moved when it is on again", moves("sk-a", 9), true)
}

func TestAStoredLineRuleActsAndIsNotLearnedAsATemplateOnceItIsOff(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, `
models: {m: {backends: [%q], standardize: auto}}
teams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}}`, backend.URL)
	moves := func(key string, turn int) bool {
		answered(t, g.Post(chatPath, clockedTurn(turn), "X-Api-Key", key))
		seen := backend.Requests()
		return strings.Contains(seen[len(seen)-1].Body, "<system_context>")
	}
	id := g.storeClockRule("a")
	g.Gateway = g.Restart()
	equal(t, "moved while it is on", moves("sk-a", 0), true)

	g.switchRule(id, false)
	// Prompts are learned from in order, so once b has its template, the learner has seen all of a's.
	for _, key := range []string{"sk-a", "sk-b"} {
		for turn := range 2 * turnsToLearn {
			moves(key, turn)
		}
	}
	g.await("b has a template", func() bool {
		return slices.ContainsFunc(g.Status().Rules, func(r status.Rule) bool { return r.Team == "b" })
	})
	equal(t, "rules", len(g.Status().Rules), 2)
	equal(t, "moved for a and b", [...]bool{moves("sk-a", 8), moves("sk-b", 8)}, [...]bool{false, true})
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
