package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

const bigAndSmall = `
models:
  big: {backends: [{url: %q, max_concurrency: 1}], degrade_to: [small], ` + price + `}
  small: {backends: [%q], price: {input: 0.1, output: 1}}
`

func (g rig) degrade(model, level string) gatewaytest.Reply {
	return g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", `{"model":"`+model+`","level":"`+level+`"}`)
}

// servedBy checks who answered a request for big.
func servedBy(t *testing.T, what string, reply gatewaytest.Reply, model string) {
	t.Helper()
	equal(t, what+": x-sluice-model", answered(t, reply).Header.Get("X-Sluice-Model"), model)
	equal(t, what+": marked as degraded", reply.Header.Get("X-Sluice-Degraded") == "downshift", model != "big")
	contains(t, what, reply.Body, `"model":"`+model+`"`)
}

func TestDownshiftMovesTrafficAtOnceAndPricesTheModelThatServed(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g := start(t, bigAndSmall, vllm(t, inTurn(held.midStream, answering)).URL, vllm(t, answering).URL)
	open := g.stream(chat("big", "hi", streamed))
	queued := g.send(chat("big", "hi"))
	g.awaitQueued(1)

	equal(t, "status", g.degrade("big", "downshift").Status, 200)
	servedBy(t, "queued", <-queued, "small")
	reply := g.Post(chatPath, chat("big", "hi", streamed))
	servedBy(t, "new", reply, "small")
	r := g.Record(reply.ID())
	equal(t, "record", [...]string{r.ModelRequested, r.Model, strings.Join(r.Degraded, ","), costOf(r)}, [...]string{"big", "small", "downshift", "0.00011"})
	equal(t, "cause", r.DegradeCause, meter.ByOrder)
	close(held)
	contains(t, "the open stream", open.rest(), doneEvent)

	equal(t, "status", g.degrade("big", "auto").Status, 200)
	servedBy(t, "afterwards", g.Post(chatPath, chat("big", "hi")), "big")
	equal(t, "status with nowhere to go", g.degrade("small", "downshift").Status, 409)
	equal(t, "status for an unknown model", g.degrade("gpt-9", "downshift").Status, 404)
}

func TestDownshiftSparesWhatMayNotOrCannotMove(t *testing.T) {
	t.Parallel()
	small, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 1, ContextLength: 500})
	g := start(t, bigAndSmall+`
teams:
  any: {keys: [sk-any]}
  exempt: {keys: [sk-exempt], degrade: false}
  confined: {keys: [sk-confined], models: [big]}`, vllm(t, answering).URL, small.URL)
	equal(t, "status", g.degrade("big", "downshift").Status, 200)
	hi := chat("big", "hi")
	for name, tt := range map[string]struct {
		path, body string
		headers    []string
	}{
		"request opts out":  {chatPath, hi, []string{"X-Sluice-Degrade", "never"}},
		"class opts out":    {chatPath, hi, []string{"X-Sluice-Class", "batch"}},
		"team opts out":     {chatPath, hi, []string{"X-Api-Key", "sk-exempt"}},
		"model not allowed": {chatPath, hi, []string{"X-Api-Key", "sk-confined"}},
		"prompt too long":   {chatPath, chat("big", strings.Repeat("word ", 2000)), nil},
		"answer too long":   {chatPath, chat("big", "hi", `"max_tokens":1000`), nil},
		"embeddings":        {"/v1/embeddings", `{"model":"big","input":"hi"}`, nil},
		"stored response":   {responsesPath, `{"model":"big","input":"hi"}`, nil},
	} {
		servedBy(t, name, g.Post(tt.path, tt.body, append([]string{"X-Api-Key", "sk-any"}, tt.headers...)...), "big")
	}
	equal(t, "deliveries to small", len(small.Requests()), 0)
	servedBy(t, "any other", g.Post(chatPath, hi, "X-Api-Key", "sk-any"), "small")
}

func TestADownshiftThatFailsGoesBackToTheModelAskedFor(t *testing.T) {
	t.Parallel()
	small := vllm(t, inTurn(saying(400, "tools are not supported"), saying(500, "died"), saying(429, "busy")))
	g := start(t, bigAndSmall, vllm(t, answering).URL, small.URL)
	equal(t, "status", g.degrade("big", "downshift").Status, 200)
	for range 3 {
		servedBy(t, "reply", g.Post(chatPath, chat("big", "hi")), "big")
	}
	for _, r := range g.Records(3) {
		equal(t, "attempts", r.Attempts, 2)
		equal(t, "steps", len(r.Degraded), 0)
		equal(t, "cost", costOf(r), usualCost)
	}
}

func TestAutoDownshiftsForWantOfAWorkingReplica(t *testing.T) {
	t.Parallel()
	big := vllm(t, inTurn(saying(400, "bad"), saying(429, "busy"), saying(500, "died")))
	g := start(t, bigAndSmall, big.URL, vllm(t, answering).URL)
	hi := chat("big", "hi")
	refused(t, g.Post(chatPath, hi), 400, "invalid_request")
	servedBy(t, "busy", g.Post(chatPath, hi), "small")
	servedBy(t, "failing", g.Post(chatPath, hi), "small")
	big.Close()
	g.await("big is down", func() bool { return !g.replica().Healthy })
	servedBy(t, "down", g.Post(chatPath, hi), "small")
	refused(t, g.Post(chatPath, hi, "X-Sluice-Degrade", "never"), 503, "no_backend")
}

func TestWaitingRequestsFollowADownshiftAsTheSmallModelComesFree(t *testing.T) {
	t.Parallel()
	bigHeld, smallHeld := make(gate), make(gate)
	g := start(t, `
models:
  big: {backends: [{url: %q, max_concurrency: 1}], degrade_to: [small]}
  small: {backends: [{url: %q, max_concurrency: 1}]}`, vllm(t, bigHeld.midStream).URL, vllm(t, inTurn(smallHeld.midStream, answering)).URL)
	g.stream(chat("big", "hi", streamed))
	equal(t, "status", g.degrade("big", "downshift").Status, 200)
	g.stream(chat("big", "hi", streamed))
	first, second := g.send(chat("big", "hi")), g.send(chat("big", "hi"))
	g.awaitQueued(2)
	close(smallHeld)
	servedBy(t, "first", <-first, "small")
	servedBy(t, "second", <-second, "small")
	close(bigHeld)
}
