package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	billedTeams = "teams: {a: {keys: [sk-bill-team-a-0123456789]}, b: {keys: [sk-bill-team-b-0123456789]}}\n"
	billedKeyA  = "Bearer sk-bill-team-a-0123456789"
	billedKeyB  = "Bearer sk-bill-team-b-0123456789"

	responseDelta = `data: {"type":"response.output_text.delta","delta":"a"}` + "\n\n"
)

// givenUp sends a request, leaves once the backend has had it for so long, and returns its record.
func (g rig) givenUp(backend *gatewaytest.Backend, after time.Duration, path, body string, headers ...string) meter.Record {
	g.t.Helper()
	before := len(backend.Requests())
	ctx, leave := context.WithCancel(g.t.Context())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		if response, err := g.Open(ctx, http.MethodPost, g.URL+path, body, headers...); err == nil {
			<-ctx.Done()
			response.Body.Close()
		}
	}()
	g.awaitSeen(backend, before+1)
	time.Sleep(after)
	leave()
	<-gone
	return g.Record(backend.Requests()[before].Header.Get("X-Request-Id"))
}

// cutAfterFirstEvent opens a stream, leaves when it has begun, and returns its record.
func (g rig) cutAfterFirstEvent(path, body string, headers ...string) meter.Record {
	g.t.Helper()
	response, err := g.Open(g.t.Context(), http.MethodPost, g.URL+path, body, headers...)
	must(g.t, err)
	equal(g.t, "status", response.StatusCode, http.StatusOK)
	response.Body.Close()
	return g.Record(response.Header.Get("X-Request-Id"))
}

func neverAnswering(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func tokensNear(t *testing.T, what string, got, want int64, margin float64) {
	t.Helper()
	if float64(got) < float64(want)*(1-margin) || float64(got) > float64(want)*(1+margin) {
		t.Errorf("%s: %d tokens, want about %d", what, got, want)
	}
}

func promptUsage(tokens int, more string) string {
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":1%s}`, tokens, more)
}

func TestAScreenshotOnACutStreamIsBilledAsAPicture(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, stalling(responseDelta))
	r := g.cutAfterFirstEvent(responsesPath, `{"model":"m","stream":true,"input":[{"type":"computer_call_output","call_id":"c",`+
		`"output":{"type":"computer_screenshot","image_url":"data:image/png;base64,`+strings.Repeat("A", 1_200_000)+`"}}]}`)
	tokensNear(t, "prompt", r.Tokens.Prompt, 800, 0.05)
}

func TestAnEstimateStaysWithinTheContext(t *testing.T) {
	t.Parallel()
	backend := gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			neverAnswering(w, r)
		} else if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"vllm","max_model_len":8192}]}`)
		}
	}))
	g := start(t, oneReplica, backend.URL)
	r := g.givenUp(backend, 100*time.Millisecond, chatPath, chat("m", strings.Repeat("word ", 6_000_000)))
	equal(t, "tokens", r.Tokens, meter.Tokens{Prompt: 8192})
}

func TestAnUnseenAnswerIsBilledForItsTime(t *testing.T) {
	t.Parallel()
	const usual = 200 * time.Millisecond
	taught := func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(usual)
		replying(200, completion(`{"prompt_tokens":5,"completion_tokens":50}`))(w, r)
	}
	for name, c := range map[string]struct {
		key, members   string
		choices, limit int64
		timesOut       bool
	}{
		"abandoned":              {key: billedKeyA, members: `"n":1`, choices: 1},
		"timed out":              {key: billedKeyA, members: `"n":1`, choices: 1, timesOut: true},
		"a team with no history": {key: billedKeyB, members: `"n":1`, choices: 1},
		"three choices":          {key: billedKeyA, members: `"n":3`, choices: 3},
		"up to its limit":        {key: billedKeyA, members: `"n":2,"max_tokens":20`, limit: 40},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := billedTeams
			if c.timesOut {
				settings += "timeouts: {unstreamed: 2s}"
			}
			g, backend := inFrontOf(t, inTurn(taught, neverAnswering, answering), settings)
			first := g.Record(answered(t, g.Post(chatPath, chat("m", "hi"), "Authorization", billedKeyA)).ID())
			var r meter.Record
			if body := chat("m", "more", c.members); c.timesOut {
				reply := g.send(body, "Authorization", c.key)
				g.awaitSeen(backend, 2)
				// The replica shows that it has not hung.
				g.Post(chatPath, chat("m", "alive"), "Authorization", billedKeyB)
				r = g.Record((<-reply).ID())
				equal(t, "result", r.Result, meter.Failed)
			} else {
				r = g.givenUp(backend, 5*usual, chatPath, body, "Authorization", c.key)
			}
			// The records' own times, since a busy machine stretches both calls.
			want := c.limit + c.choices*int64(50*(r.Total-r.Queue)/(first.Total-first.Queue))
			if c.key == billedKeyB { // which owes nothing to the other team's pace
				want = int64((r.Total - r.Queue) / (20 * time.Millisecond))
			}
			tokensNear(t, "output", r.Tokens.Output, want, 0.1)
			equal(t, "source", r.UsageSource, meter.Estimated)
		})
	}
}

func TestAnUnseenAnswerOfANewModelIsNotFree(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, neverAnswering)
	r := g.givenUp(backend, 500*time.Millisecond, chatPath, chat("m", "hi"))
	tokensNear(t, "output", r.Tokens.Output, int64((r.Total-r.Queue)/(20*time.Millisecond)), 0.15)
}

func TestACancelledContinuationIsBilledForItsContext(t *testing.T) {
	t.Parallel()
	stored := replying(200, `{"id":"resp_1","status":"completed","usage":{"input_tokens":99000,"output_tokens":1000}}`)
	g, _ := inFrontOf(t, inTurn(stored, stalling(responseDelta)))
	answered(t, g.Post(responsesPath, `{"model":"m","input":"`+strings.Repeat("word", 99_000)+`","conversation":{"id":"conv_1"}}`))
	const byResponse = `{"model":"m","stream":true,"input":"more","previous_response_id":"resp_1"}`
	tokensNear(t, "a response", g.cutAfterFirstEvent(responsesPath, byResponse).Tokens.Prompt, 100_000, 0.01)
	r := g.cutAfterFirstEvent(responsesPath, `{"model":"m","stream":true,"input":"more","conversation":"conv_1"}`)
	tokensNear(t, "a conversation", r.Tokens.Prompt, 100_000, 0.01)
	g = rig{g.Restart(), t}
	tokensNear(t, "after a restart", g.cutAfterFirstEvent(responsesPath, byResponse).Tokens.Prompt, 100_000, 0.01)
}

// finishingUnlessStreamed answers with the usage, and stalls a stream after one token.
func finishingUnlessStreamed(usage string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), streamed) {
			stalling(token("a"))(w, r)
		} else {
			replying(200, completion(usage))(w, r)
		}
	}
}

func TestAnEstimateFollowsOnlyItsOwnTeamsText(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, finishingUnlessStreamed(promptUsage(40_000, "")), billedTeams)
	answered(t, g.Post(chatPath, chat("m", strings.Repeat("z", 40_000)), "Authorization", billedKeyA))
	cut := chat("m", strings.Repeat("word", 10_000), streamed)
	tokensNear(t, "the other team", g.cutAfterFirstEvent(chatPath, cut, "Authorization", billedKeyB).Tokens.Prompt, 10_000, 0.01)
	tokensNear(t, "the same team", g.cutAfterFirstEvent(chatPath, cut, "Authorization", billedKeyA).Tokens.Prompt, 40_000, 0.05)
}

func TestShortPromptsDoNotInflateALongOnesEstimate(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, finishingUnlessStreamed(promptUsage(70, "")))
	for range 20 {
		answered(t, g.Post(chatPath, chat("m", "hi")))
	}
	r := g.cutAfterFirstEvent(chatPath, chat("m", strings.Repeat("word", 10_000), streamed))
	tokensNear(t, "prompt", r.Tokens.Prompt, 10_070, 0.02)
}

func TestACutCallCostsWhatAFinishedOneDoes(t *testing.T) {
	t.Parallel()
	for name, usage := range map[string]string{
		"an engine that hides its hits": promptUsage(10_000, ""),
		"one with no cache":             promptUsage(10_000, `,"prompt_tokens_details":{"cached_tokens":0}`),
		"hits":                          promptUsage(10_000, `,"prompt_tokens_details":{"cached_tokens":10000}`),
		"writes":                        promptUsage(10_000, `,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":10000}`),
		"a project on a dear tier":      promptUsage(10_000, `,"service_tier":"priority"`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := gatewaytest.Scripted(t, "openai", finishingUnlessStreamed(usage))
			g := start(t, `models: {m: {backends: [%q], price: gpt-5.6-sol}}`, backend.URL)
			prompt := strings.Repeat("word", 10_000)
			answered(t, g.Post(chatPath, chat("m", prompt)))
			finished := g.Record(answered(t, g.Post(chatPath, chat("m", prompt))).ID())
			cut := g.cutAfterFirstEvent(chatPath, chat("m", prompt, streamed))
			if ratio := float64(cut.Cost.Value.Total()) / float64(finished.Cost.Value.Total()); ratio < 0.95 || ratio > 1.05 {
				t.Errorf("cut, it costs $%s for %+v, and finished $%s", costOf(cut), cut.Tokens, costOf(finished))
			}
		})
	}
}

func TestAnAbandonedCallPaysForTheCacheWritesThatItAskedFor(t *testing.T) {
	t.Parallel()
	backend := gatewaytest.Scripted(t, "anthropic", neverAnswering)
	g := start(t, `models: {m: {backends: [%q], price: claude-sonnet-4-5}}`, backend.URL)
	text := strings.Repeat("word", 10_000)
	r := g.givenUp(backend, 0, messagesPath, chat("m", text, `"max_tokens":9`,
		`"system":[{"type":"text","text":"`+text+`","cache_control":{"type":"ephemeral","ttl":"1h"}}]`))
	tokensNear(t, "prompt", r.Tokens.Prompt, 20_000, 0.01)
	tokensNear(t, "written", r.Tokens.CacheWrite, 10_000, 0.01)
	equal(t, "written for an hour", r.Tokens.CacheWrite1h, r.Tokens.CacheWrite)
}

func TestRepeatedAndCountedPromptsAreEstimatedAsTheEngineReadsThem(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, replying(200, `{"data":[1],"results":[1]}`))
	ranked := g.Post("/v1/rerank", `{"model":"m","query":"`+strings.Repeat("word", 1000)+`","documents":["a","b","c"]}`)
	tokensNear(t, "a query with each document", g.Record(ranked.ID()).Tokens.Prompt, 3000, 0.01)
	embedded := g.Post("/v1/embeddings", `{"model":"m","input":[[100001,100002,100003],[100004]]}`)
	equal(t, "token ids", g.Record(embedded.ID()).Tokens.Prompt, 4)
}
