package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

const ladder = `
models:
  big: {backends: [%q], degrade_to: [small], trim: {max_tokens: 16, set: {reasoning_effort: low}}}
  small: {backends: [%q]}
teams:
  a: {keys: [sk-a], classes: [standard, interactive, batch]}
  b: {keys: [sk-b], classes: [standard, interactive, batch]}`

// order sets a level for big, with any further members of the body.
func (g rig) order(level string, members ...string) (result status.Degraded) {
	g.t.Helper()
	body := strings.Join(append([]string{`{"model":"big","level":"` + level + `"`}, members...), ",") + "}"
	must(g.t, json.Unmarshal([]byte(answeredByAdmin(g.t, g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", body))), &result))
	return result
}

func answeredByAdmin(t *testing.T, reply gatewaytest.Reply) string {
	t.Helper()
	if reply.Status != http.StatusOK {
		t.Fatalf("got %d %s", reply.Status, reply.Body)
	}
	return reply.Body
}

// fate returns what was done to a request: its steps, "refused", or "".
func (g rig) fate(team, class string, headers ...string) string {
	reply := g.Post(chatPath, chat("big", "hi"), append([]string{"X-Api-Key", "sk-" + team, "X-Sluice-Class", class}, headers...)...)
	if reply.Status != http.StatusOK {
		refused(g.t, reply, http.StatusServiceUnavailable, "overloaded")
		return "refused"
	}
	return reply.Header.Get("X-Sluice-Degraded")
}

func TestEachOrderDoesItsOwnStepForItsOwnTraffic(t *testing.T) {
	t.Parallel()
	big := vllm(t, answering)
	g := start(t, ladder, big.URL, vllm(t, answering).URL)
	for _, c := range []struct {
		level, scope string
		want         string // for a's interactive, standard and batch, and b's standard
	}{
		{"trim", `"reason":"r"`, "trim,trim,,trim"},
		{"downshift", `"team":"a"`, "downshift,downshift,,"},
		{"shed", `"reason":"r"`, ",refused,refused,refused"},
		{"shed", `"team":"b"`, ",,,refused"},
		{"shed", `"class":"interactive"`, "refused,,,"},
		{"off", `"reason":"r"`, ",,,"},
	} {
		g.order(c.level, c.scope)
		got := []string{g.fate("a", "interactive"), g.fate("a", "standard"), g.fate("a", "batch"), g.fate("b", "standard")}
		equal(t, c.level+" "+c.scope, strings.Join(got, ","), c.want)
		g.order("auto")
	}
	contains(t, "a trimmed body", big.Requests()[0].Body, `"reasoning_effort":"low","max_tokens":16`)
	equal(t, "its record", strings.Join(g.Records(1)[0].Degraded, ","), "trim")
	g.order("trim")
	equal(t, "opted out", g.fate("a", "standard", "X-Sluice-Degrade", "never"), "")

	for body, want := range map[string]int{
		`{"model":"small","level":"trim"}`: 409, `{"model":"big","level":"delay","class":"standard"}`: 409,
		`{"model":"big","level":"shed","team":"c"}`: 404, `{"model":"big","level":"shed","class":"gold"}`: 404, `{"model":"big","level":"normal"}`: 400,
	} {
		equal(t, body, g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", body).Status, want)
	}
}

func TestAnOrderSaysWhatItTouchesOutlastsARestartAndIsAudited(t *testing.T) {
	t.Parallel()
	g := start(t, ladder, vllm(t, answering).URL, vllm(t, answering).URL)
	equal(t, "a share of no traffic", g.order("off").Touches.Share, nil)
	for _, class := range []string{"standard", "batch", "batch", "batch"} {
		g.fate("a", class)
	}
	result := g.order("downshift", `"reason":"lost a node"`)
	if touched := result.Touches; touched.Of != 4 || touched.Requests != 1 || *touched.Share < 0.2 || *touched.Share > 0.3 {
		t.Errorf("it touches %+v", touched)
	}
	g.order("shed", `"team":"b"`, `"for":"100ms"`)
	auditLog := func() string { return g.Do(http.MethodGet, g.AdminURL+"/api/v1/audit", "").Body }
	g.await("the short order has run out", func() bool { return strings.Contains(auditLog(), "has run out") })

	g.Gateway = g.Restart()
	equal(t, "after a restart", g.fate("b", "standard"), "downshift")
	state := g.Status().Models[0]
	equal(t, "state", fmt.Sprint(state.Level, " ", state.Mode, " ", len(state.Orders)), "downshift forced 1")
	contains(t, "explanation", state.Explanation[0], "eligible requests go to small until it is changed (anonymous: lost a node)")
	contains(t, "audit log", auditLog(), `"reason":"lost a node"`)
	g.order("auto")
	g.Gateway = g.Restart()
	equal(t, "after auto and a restart", g.fate("a", "standard"), "")
}

func TestAutoRefusesAnUnknownTeamUnlessItEndsAnOrder(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, ladder, backend.URL, backend.URL)
	g.order("shed", `"team":"b"`)
	for _, scope := range []string{`"team":"c"`, `"class":"gold"`} {
		equal(t, scope, g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", `{"model":"big","level":"auto",`+scope+"}").Status, 404)
	}
	g.reload(strings.Replace(ladder, "  b: ", "  renamed: ", 1), backend.URL, backend.URL)
	equal(t, "orders left", len(g.order("auto", `"team":"b"`).Orders), 0)
}

func TestStatusSaysWhenAReloadHasLeftAnOrderNothingToDo(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, ladder, backend.URL, backend.URL)
	g.order("downshift")
	g.order("trim", `"team":"a"`)
	g.reload(`models: {big: {backends: [%q]}}`, backend.URL)
	equal(t, "idle orders", strings.Count(strings.Join(g.Status().Models[0].Explanation, " "), "does nothing"), 2)
}

func TestADelayHoldsBackgroundWorkThoughTheReplicaIsIdle(t *testing.T) {
	t.Parallel()
	g := start(t, ladder, vllm(t, answering).URL, vllm(t, answering).URL)
	g.order("delay")
	held := g.send(chat("big", "hi"), "X-Api-Key", "sk-a", "X-Sluice-Class", "batch")
	g.awaitQueued(1)
	equal(t, "other work", g.fate("a", "standard"), "")
	state := g.Status().Models[0]
	if state.Queued != 1 || state.Scaling.QueueAgeMS == 0 || state.Scaling.PendingTokens == 0 || state.Scaling.DesiredReplicas != 1 {
		t.Errorf("the state is %+v", state)
	}
	g.order("auto")
	answered(t, <-held)
}

func TestARequestThatWouldBeLateIsDownshiftedAndItsConversationFollows(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g := start(t, bigAndSmall+"classes: {standard: {slo: {ttft: 200ms}}}", vllm(t, inTurn(held.midStream, answering)).URL, vllm(t, answering).URL)
	open := g.stream(chat("big", "blocker", streamed))
	late := g.Post(chatPath, chat("big", "hi"))
	servedBy(t, "the late one", late, "small")
	close(held)
	open.rest()

	nextTurn := func(first string) string {
		return `{"model":"big","messages":[{"role":"user","content":"` + first + `"},{"role":"assistant","content":"Hello"},{"role":"user","content":"more"}]}`
	}
	servedBy(t, "its next turn", g.Post(chatPath, nextTurn("hi")), "small")
	servedBy(t, "another conversation", g.Post(chatPath, nextTurn("ho")), "big")
	contains(t, "explanation", g.Status().Models[0].Explanation[0], "at downshift by itself")
	g.await("the change is audited with its signals", func() bool {
		return strings.Contains(g.Do(http.MethodGet, g.AdminURL+"/api/v1/audit", "").Body, `"signals":{"class":"standard","queued":1,`)
	})
	g.order("off")
	servedBy(t, "with degradation off", g.Post(chatPath, nextTurn("hi")), "big")
	equal(t, "the late one's cause", g.Record(late.ID()).DegradeCause, "overload")
}

func TestADownshiftGoesToTheFirstModelThatFitsWhichMayBeAProvider(t *testing.T) {
	t.Parallel()
	provider := gatewaytest.Scripted(t, "openai", answering)
	g := start(t, `
models:
  big: {backends: [%q], degrade_to: [small, hosted]}
  small: {backends: [%q], tools: false, context_length: 1000}
  hosted: {backends: [{url: %q, engine: openai}], images: true}`, vllm(t, answering).URL, vllm(t, answering).URL, provider.URL)
	g.order("downshift")
	for body, model := range map[string]string{
		chat("big", "hi"): "small",
		chat("big", "hi", `"tools":[{"function":{"name":"f"}}]`):                                  "hosted",
		chat("big", "hi", `"max_tokens":2000`):                                                    "hosted",
		`{"model":"big","messages":[{"role":"user","content":[{"image_url":{"url":"data:,"}}]}]}`: "hosted",
	} {
		servedBy(t, body, g.Post(chatPath, body, "X-Sluice-Class", "interactive"), model)
	}
	lacks(t, "the provider's body", provider.Requests()[0].Body, "priority")
}

func TestATrimThatTheEngineRefusesIsUndone(t *testing.T) {
	t.Parallel()
	big := vllm(t, inTurn(saying(400, "unknown field"), answering))
	g := start(t, ladder, big.URL, big.URL)
	g.order("trim")
	equal(t, "fate", g.fate("a", "standard"), "")
	lacks(t, "the second body", big.Requests()[1].Body, "reasoning_effort")
	ended(t, g.Records(1)[0], meter.Answered, "")
}

func TestSheddingSparesTheHighestClassThatTeamsHave(t *testing.T) {
	t.Parallel()
	g := start(t, "models: {big: {backends: [%q]}}\nteams: {a: {keys: [sk-a]}}", vllm(t, answering).URL)
	g.order("shed")
	equal(t, "standard", g.fate("a", "standard"), "")
	equal(t, "batch", g.fate("a", "batch"), "refused")
}
