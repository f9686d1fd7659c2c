package gateway_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/gateway"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// eachTransport runs a test over plain HTTP and TLS, with each way of noticing
// that a client has left. The caller must not be parallel.
func eachTransport(t *testing.T, answer func() http.HandlerFunc, test func(*testing.T, rig, *gatewaytest.Backend)) {
	for _, name := range []string{"plain", "TLS", "portable plain", "portable TLS"} {
		t.Run(name, func(t *testing.T) {
			backend, id := vllm(t, answer()), newIdentity(t)
			yaml := oneSeat
			if strings.HasSuffix(name, "TLS") {
				yaml += "tls: " + id.yaml()
			}
			var g rig
			if begin := func() { g = start(t, yaml, backend.URL) }; strings.HasPrefix(name, "portable") {
				gateway.WithoutHangupWatcher(begin)
			} else {
				begin()
			}
			g.trust(id)
			test(t, g, backend)
		})
	}
}

// abandon sends a request, and returns the function with which its client leaves.
func (g rig) abandon(body string) (leave func()) {
	ctx, cancel := context.WithCancel(g.t.Context())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		if response, err := g.Open(ctx, http.MethodPost, g.URL+chatPath, body); err == nil {
			<-ctx.Done()
			response.Body.Close()
		}
	}()
	return func() { cancel(); <-gone }
}

// The backend writes nothing once it has stalled, and no timeout is near, so only
// noticing the hang-up can end these requests.
func TestAClientThatLeavesStopsTheBackend(t *testing.T) {
	const role = `data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}` + "\n\n"
	stages := []struct {
		name, request string
		sent          []string
	}{
		{"before headers", chat("m", "hi", streamed), nil},
		{"during prefill", chat("m", "hi", streamed), []string{""}},
		{"after the role", chat("m", "hi", streamed), []string{role}},
		{"mid-stream", chat("m", "hi", streamed), []string{role, token("a")}},
		{"not streamed", chat("m", "hi"), nil},
	}
	var stalled atomic.Int64
	answer := func() http.HandlerFunc {
		var turns []http.HandlerFunc
		for _, stage := range stages {
			turns = append(turns, func(w http.ResponseWriter, r *http.Request) {
				emit(w, stage.sent...)
				stalled.Add(1)
				<-r.Context().Done()
				stalled.Add(-1)
			})
		}
		return inTurn(append(turns, answering)...)
	}
	eachTransport(t, answer, func(t *testing.T, g rig, backend *gatewaytest.Backend) {
		for _, stage := range stages {
			leave := g.abandon(stage.request)
			g.await("the backend stalls "+stage.name, func() bool { return stalled.Load() == 1 })
			leaveQueue := g.abandon(chat("m", "queued"))
			g.awaitQueued(1)
			leaveQueue()
			g.awaitQueued(0)
			leave()
			g.await("the backend is hung up on "+stage.name, func() bool { return stalled.Load() == 0 })
			g.awaitIdle()
		}
		equal(t, "deliveries", len(backend.Requests()), len(stages))

		// Watching must leave a connection fit for the next request.
		for range 5 {
			answered(t, g.Post(chatPath, chat("m", "hi")))
			contains(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, doneEvent)
		}

		results, queued := map[meter.Result]int{}, 0
		for _, r := range g.Records(2*len(stages) + 10) {
			results[r.Result]++
			if r.Attempts == 0 {
				queued++
				equal(t, "cost of a request that only queued", costOf(r), "0")
			} else if r.Result == meter.Cancelled {
				equal(t, "prompt is charged, as an estimate", r.Tokens.Prompt > 0 && r.UsageSource == meter.Estimated, true)
			}
		}
		equal(t, "cancelled", results[meter.Cancelled], 2*len(stages))
		equal(t, "cancelled in the queue", queued, len(stages))
		equal(t, "answered", results[meter.Answered], 10)
		equal(t, "breaker", g.replica().Breaker, "closed")
	})
}

func TestThePortableWatcherHandsBackAPipelinedByte(t *testing.T) {
	held := make(gate)
	backend := vllm(t, held.then(answering))
	var g rig
	gateway.WithoutHangupWatcher(func() { g = start(t, oneReplica, backend.URL) })
	s := g.dial().write(rawPost(chatPath, chat("m", "one")))
	g.awaitSeen(backend, 1)
	s.write(rawPost(chatPath, chat("m", "two")))
	close(held)
	answered(t, s.reply())
	answered(t, s.reply())
	equal(t, "second request", backend.Requests()[1].Body, chat("m", "two"))
}

func TestACancelledStreamIsChargedSoFar(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, stalling(strings.Repeat(token("a"), 20)))
	s := g.stream(chat("m", strings.Repeat("word ", 400), streamed, `"max_tokens":500`))
	for range 20 {
		s.next()
	}
	s.leave()
	records := g.Records(1)
	equal(t, "records", len(records), 1)
	r := records[0]
	ended(t, r, meter.Cancelled, "client_closed_request")
	equal(t, "output tokens", r.Tokens.Output, 20)
	equal(t, "usage source", r.UsageSource, meter.Estimated)
	if r.Tokens.Prompt < 300 || r.Tokens.Prompt > 800 {
		t.Errorf("400 words were estimated at %d tokens", r.Tokens.Prompt)
	}
}

func TestLeavingAfterTheFinishReasonIsStillAnAnswer(t *testing.T) {
	t.Parallel()
	usage := make(gate)
	g, _ := inFrontOf(t, func(w http.ResponseWriter, r *http.Request) {
		emit(w, token("Hello"), finishEvent)
		usage.then(emitting(usageEvent, doneEvent))(w, r)
	})
	s := g.stream(chat("m", "hi", streamed))
	s.next()
	equal(t, "event", s.next(), finishEvent)
	s.leave()
	g.Do(http.MethodGet, g.URL+"/v1/models", "") // gives the hang-up time to be noticed
	close(usage)
	r := g.Record(s.id)
	ended(t, r, meter.Answered, "")
	equal(t, "tokens", r.Tokens, usualTokens)
}
