package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

func cachedUsage(cached string) string {
	return `{"prompt_tokens":1000,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":` + cached + "}}"
}

func TestReportedUsageIsChargedOnce(t *testing.T) {
	t.Parallel()
	// In order, as the first hit changes what null means.
	steps := []struct {
		name, usage, cost string
		tokens            meter.Tokens
		cache             meter.Source
	}{
		{"zeros", `{"prompt_tokens":0,"completion_tokens":0}`, "0", meter.Tokens{}, meter.Unknown},
		{"reasoning", `{"prompt_tokens":1000,"completion_tokens":300,"completion_tokens_details":{"reasoning_tokens":250}}`,
			"0.004", meter.Tokens{Prompt: 1000, Output: 300, Reasoning: 250}, meter.Unknown},
		{"null before any hit", cachedUsage("null"), usualCost, usualTokens, meter.Unknown},
		{"a hit", cachedUsage("800"), "0.00038", meter.Tokens{Prompt: 1000, Cached: 800, Output: 10}, meter.Reported},
		{"more than the prompt", cachedUsage("1200"), "0.0002", meter.Tokens{Prompt: 1000, Cached: 1000, Output: 10}, meter.Reported},
		{"null after a hit", cachedUsage("null"), usualCost, usualTokens, meter.Reported},
	}
	var turns []http.HandlerFunc
	for _, step := range steps {
		turns = append(turns, replying(200, completion(step.usage)))
	}
	g, _ := inFrontOf(t, inTurn(turns...))
	var replies []gatewaytest.Reply
	for range steps {
		replies = append(replies, answered(t, g.Post(chatPath, chat("m", "hi"))))
	}
	for i, step := range steps {
		r := g.Record(replies[i].ID())
		equal(t, step.name+": body", replies[i].Body, completion(step.usage))
		equal(t, step.name+": tokens", r.Tokens, step.tokens)
		equal(t, step.name+": sources", [2]meter.Source{r.UsageSource, r.CacheSource}, [2]meter.Source{meter.Reported, step.cache})
		equal(t, step.name+": cost", costOf(r), step.cost)
		equal(t, step.name+": cost header", replies[i].Header.Get("X-Sluice-Cost-Usd"), step.cost)
	}
	equal(t, "known to report hits after a restart", rig{g.Restart(), t}.replica().ReportsCache, true)
}

func TestOnlyAbsentUsageIsEstimated(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, inTurn(
		replying(200, completion("null")),
		emitting(token("Hello"), finishEvent, doneEvent),
		cutting(token("Hello"), finishEvent),
		replying(200, completion(`{"prompt_tokens":1000}`)),
	))
	for _, body := range []string{chat("m", "hi"), chat("m", "hi", streamed), chat("m", "hi", streamed), chat("m", "hi", `"user":"partial"`)} {
		answered(t, g.Post(chatPath, body))
	}
	for _, r := range g.Records(4) {
		ended(t, r, meter.Answered, "")
		equal(t, "usage source", r.UsageSource, meter.Estimated)
		equal(t, "both counts are above zero", r.Tokens.Prompt > 0 && r.Tokens.Output > 0, true)
		equal(t, "the reported prompt is kept", r.Tokens.Prompt == 1000, r.User == "partial")
	}
}

func TestAnEngineThatHidesHitsHasItsFlagNamed(t *testing.T) {
	t.Parallel()
	const flag = "--enable-prompt-tokens-details"
	g, _ := inFrontOf(t, replying(200, completion(cachedUsage("null"))))
	for range 3 {
		answered(t, g.Post(chatPath, chat("m", strings.Repeat("word ", 1000))))
	}
	equal(t, "mentions in the log", strings.Count(g.Log(), flag), 1)
	contains(t, "status", strings.Join(g.replica().Problems, "\n"), flag)
}

func TestRunningTotalsAreNotSummed(t *testing.T) {
	t.Parallel()
	counted := func(event, output string) string {
		return strings.Replace(event, "]}\n", `],"usage":{"prompt_tokens":1000,"completion_tokens":`+output+"}}\n", 1)
	}
	events := counted(token("a"), "4") + counted(token("b"), "9") + counted(finishEvent, "10") + doneEvent
	backend := vllm(t, inTurn(emitting(events), cutting(strings.TrimSuffix(events, doneEvent))))
	g := start(t, "models: {m: {backends: [{url: %q, reports_cache: true}]}}", backend.URL)
	reply := g.Post(chatPath, chat("m", "hi", withUsage))
	equal(t, "stream", reply.Body, events)
	r := g.Record(reply.ID())
	equal(t, "tokens", r.Tokens, usualTokens)
	equal(t, "cache source", r.CacheSource, meter.Reported)

	// Only the final usage would have told of a hit.
	r = g.Record(g.Post(chatPath, chat("m", "other", withUsage)).ID())
	equal(t, "tokens of a cut stream", r.Tokens, usualTokens)
	equal(t, "cache source of a cut stream", r.CacheSource, meter.Estimated)
}

func TestCallsThatShareIDsKeepTheirOwnRecords(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g, backend := inFrontOf(t, held.then(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", "same")
		answering(w, r)
	}))
	var replies []<-chan gatewaytest.Reply
	for range 3 {
		replies = append(replies, g.send(chat("m", "hi"), "X-Request-Id", "same"))
	}
	g.awaitSeen(backend, 3)
	close(held)
	sent := map[string]bool{}
	for _, seen := range backend.Requests() {
		sent[seen.Header.Get("X-Request-Id")] = true
	}
	for _, reply := range replies {
		id := answered(t, <-reply).ID()
		equal(t, "the engine got the gateway's id", sent[id], true)
		equal(t, "cost", costOf(g.Record(id)), usualCost)
	}
	equal(t, "records", len(g.Records(3)), 3)
}

func TestAModelWithNoPriceHasNoCost(t *testing.T) {
	t.Parallel()
	g := start(t, `models: {m: {backends: [%q]}}`, vllm(t, answering).URL)
	reply := answered(t, g.Post(chatPath, chat("m", "hi")))
	equal(t, "cost header", reply.Header.Get("X-Sluice-Cost-Usd"), "")
	r := g.Record(reply.ID())
	equal(t, "cost", costOf(r), "null")
	equal(t, "tokens", r.Tokens, usualTokens)
}
