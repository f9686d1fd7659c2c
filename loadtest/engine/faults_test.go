package engine_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestStatusFaultStrikesTheNextRequests(t *testing.T) {
	r := start(t, engine.Config{})
	r.inject(engine.Fault{Kind: engine.FaultStatus, Status: http.StatusTooManyRequests, Requests: 2})
	for i, want := range []int{429, 429, 200} {
		equal(t, fmt.Sprint("request ", i), r.do(http.MethodPost, chatPath, chat()).status, want)
	}
	equal(t, "accepted", r.Stats().Requests, 1)
}

func TestFaultsInMidStream(t *testing.T) {
	const afterToken = `"finish_reason":null}]}` + "\n\n"
	for name, tc := range map[string]struct {
		tensorRT bool
		kind     engine.FaultKind
		broken   bool
		ending   string
	}{
		"cut":            {false, engine.FaultCut, true, afterToken},
		"error":          {false, engine.FaultErrorEvent, false, `"code":400}}` + "\n\ndata: [DONE]\n\n"},
		"garbage":        {false, engine.FaultGarbage, false, "<html>\n\n"},
		"TensorRT error": {true, engine.FaultErrorEvent, true, afterToken},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, engine.Config{TensorRT: tc.tensorRT})
			for after, want := range map[int]int{0: 0, 3: 3, 99: 9} {
				r.inject(engine.Fault{Kind: tc.kind, After: after})
				got := r.do(http.MethodPost, chatPath, chat(`"max_tokens":10`, withUsage))
				equal(t, "status", got.status, http.StatusOK)
				equal(t, "broken", got.err != nil, tc.broken)
				equal(t, "tokens", strings.Count(got.body, `"delta":{"content"`), want)
				if got.body != "" && !strings.HasSuffix(got.body, tc.ending) {
					t.Errorf("%q does not end in %q", got.body, tc.ending)
				}
			}
		})
	}
}

func TestFaultsInOtherReplies(t *testing.T) {
	r := start(t, engine.Config{})
	r.inject(engine.Fault{Kind: engine.FaultErrorEvent, After: 1})
	equal(t, "embeddings", r.post("/v1/embeddings", `{"input":"a"}`).get("error.type").Str, "BadRequestError")
	contains(t, r.post("/v1/responses", `{"input":"a","stream":true}`).body, "event: response.failed\n")
	contains(t, r.post("/v1/messages", chat(`"max_tokens":5,"stream":true`)).body, "event: error\n")

	r.inject(engine.Fault{Kind: engine.FaultCut})
	if got := r.do(http.MethodPost, chatPath, chat()); got.err == nil || got.status != 0 {
		t.Errorf("a cut gave %+v, want no reply at all", got)
	}
}

func TestAStallLastsUntilCleared(t *testing.T) {
	r := start(t, engine.Config{})
	r.inject(engine.Fault{Kind: engine.FaultStall})
	abandoned := r.open(endless)
	abandoned.Close()
	r.await(func(s engine.Stats) bool { return s.Aborted == 1 })

	stalled := r.open(`"max_tokens":5`)
	r.await(func(s engine.Stats) bool { return s.Running+s.Waiting == 0 })
	r.ClearFaults()
	rest, err := io.ReadAll(stalled)
	if err != nil || strings.Count(string(rest), "data: ") != 7 {
		t.Errorf("after clearing: %q, error %v", rest, err)
	}
}

func TestRestart(t *testing.T) {
	r := start(t, engine.Config{Speed: 20, OutputTokens: 1})
	id := r.post("/v1/responses", `{"input":"a"}`).get("id").Str
	r.post(chatPath, chat())
	started := r.metrics("/metrics")["process_start_time_seconds"]
	open := r.open(endless, `"ignore_eos":true`)

	r.inject(engine.Fault{Kind: engine.FaultRestart})
	if _, err := io.ReadAll(open); err == nil {
		t.Error("an open stream ended cleanly")
	}
	after := r.metrics("/metrics")
	equal(t, "started later", after["process_start_time_seconds"] > started, true)
	equal(t, "prompt tokens in the metrics", after["vllm:prompt_tokens_total"], 0)
	equal(t, "stored response", r.do(http.MethodGet, "/v1/responses/"+id, "").status, http.StatusNotFound)
	equal(t, "cached", r.post(chatPath, chat()).get(cachedPath).Int(), 0)
	equal(t, "requests in the stats", r.Stats().Requests, 4)
}

func TestControlRoutes(t *testing.T) {
	r := start(t, engine.Config{})
	health := func() int { return r.do(http.MethodGet, "/health", "").status }

	equal(t, "inject", r.do(http.MethodPost, "/sim/faults", `{"kind":"unhealthy"}`).status, http.StatusNoContent)
	equal(t, "health", health(), http.StatusServiceUnavailable)
	r.post(chatPath, chat())
	equal(t, "clear", r.do(http.MethodDelete, "/sim/faults", "").status, http.StatusNoContent)
	equal(t, "health after clearing", health(), http.StatusOK)
	equal(t, "stats", r.do(http.MethodGet, "/sim/stats", "").get("generated_tokens").Int(), 64)

	for _, bad := range []string{`{"kind":"melt"}`, `{"kind":"cut","afer":3}`, `{"kind":"status","status":200}`, `{"kind":"cut","after":-1}`} {
		equal(t, bad, r.do(http.MethodPost, "/sim/faults", bad).status, http.StatusBadRequest)
	}
}

func TestCloseCutsOpenRequests(t *testing.T) {
	r := start(t, engine.Config{Speed: 1e-6})
	open := r.open() // its headers come although prefill never ends
	r.Close()
	if body, err := io.ReadAll(open); err == nil || len(body) > 0 {
		t.Errorf("got %q, error %v; want a broken stream with no event", body, err)
	}
	equal(t, "status after closing", r.do(http.MethodPost, chatPath, chat()).status, http.StatusServiceUnavailable)
}
