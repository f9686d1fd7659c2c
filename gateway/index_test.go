package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

// longChat returns a request of some thousand tokens, which starts like no other.
func longChat(n int, members ...string) string {
	return chat("m", fmt.Sprint(n, strings.Repeat(" the", 1000)), members...)
}

func TestTheIndexHasTheEnginesSizeAndIsClearedByItsRestart(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"vllm", "trtllm"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			backend, simulated := gatewaytest.Simulated(t, engine.Config{TensorRT: kind == "trtllm", Speed: 1000, OutputTokens: 1, KVTokens: 4096})
			g := start(t, oneReplica, backend.URL)
			g.await("the index has the engine's size", func() bool { return g.replica().KVTokens == 4096 })
			for n := range 10 {
				answered(t, g.Post(chatPath, longChat(n)))
			}
			if held := g.replica().IndexedTokens; held < 3000 || held > 4096 {
				t.Errorf("the index holds %d tokens", held)
			}
			must(t, simulated.Inject(engine.Fault{Kind: engine.FaultRestart}))
			g.await("the index is empty", func() bool { return g.replica().IndexedTokens == 0 })

			g.reload(`models: {m: {backends: [{url: %q, kv_tokens: 50000}]}}`, backend.URL)
			equal(t, "the configured size", g.replica().KVTokens, 50_000)
		})
	}
}

func TestTheIndexForgetsWhatTheEngineShowsItHasLost(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, replying(http.StatusOK, completion(`{"prompt_tokens":1000,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":0}}`)))
	for _, n := range []int{0, 1, 2, 3, 4, 5, 4, 5} {
		answered(t, g.Post(chatPath, longChat(n)))
	}
	if held := g.replica().IndexedTokens; held < 1900 || held > 2100 {
		t.Errorf("the index holds %d tokens, want those of the last two prompts", held)
	}
}

func TestWhatNoEngineComputedIsNotIndexed(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, inTurn(replying(http.StatusOK, `{"input_tokens":9}`), saying(400, "bad"), stalling()))
	answered(t, g.Post(messagesPath+"/count_tokens", longChat(0)))
	refused(t, g.Post(chatPath, longChat(0)), 400, "invalid_request")
	for i := range 2 {
		client := g.dial().write(rawPost(chatPath, longChat(0, streamed)))
		g.awaitSeen(backend, 3+i)
		client.Close()
		r := g.Records(2 + i)[1+i]
		equal(t, "result", r.Result, meter.Cancelled)
		equal(t, "cached tokens", r.Tokens.Cached, 0)
	}
	equal(t, "indexed tokens", g.replica().IndexedTokens, 0)
}

func TestAPromptThatIsTooLongGoesToALongerContext(t *testing.T) {
	t.Parallel()
	// TensorRT-LLM does not list its context, which is then learned from one refusal by each.
	for _, kind := range []string{"vllm", "trtllm"} {
		var backends []*gatewaytest.Backend
		for _, length := range []int{500, 500, 2000} {
			backend, _ := gatewaytest.Simulated(t, engine.Config{TensorRT: kind == "trtllm", Speed: 1000, OutputTokens: 1, ContextLength: length})
			backends = append(backends, backend)
		}
		g := start(t, `models: {m: {backends: [%q, %q, {url: %q, name: long}]}}`, backends[0].URL, backends[1].URL, backends[2].URL)
		const prompts = 20
		for n := range prompts {
			answered(t, g.Post(chatPath, longChat(n)))
		}
		retried := 0
		for _, r := range g.Records(prompts) {
			equal(t, "backend", r.Backend, "long")
			retried += r.Attempts - 1
		}
		if (retried == 0) != (kind == "vllm") || retried > 2 {
			t.Errorf("%s: %d retries", kind, retried)
		}
		refused(t, g.Post(chatPath, chat("m", strings.Repeat(" the", 3000))), 400, "context_length_exceeded")
		equal(t, "breaker", g.replica().Breaker, "closed")
	}
}
