package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	twoPlainTeams = "teams: {a: {keys: [key-of-team-a-0123456789]}, b: {keys: [key-of-team-b-0123456789]}}\n"
	keyOfA        = "key-of-team-a-0123456789"
	keyOfB        = "key-of-team-b-0123456789"
)

// poisonable fails the requests that have the word poison, and answers the others.
func poisonable(failure http.HandlerFunc) http.HandlerFunc { return poisonableElse(failure, answering) }

func poisonableElse(failure, otherwise http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if strings.Contains(string(body), "poison") {
			failure(w, r)
		} else {
			otherwise(w, r)
		}
	}
}

// poolOf starts a gateway in front of one replica of m for each handler.
func poolOf(t *testing.T, settings string, handlers ...http.HandlerFunc) (rig, []*gatewaytest.Backend) {
	var backends []*gatewaytest.Backend
	var urls []string
	for _, handler := range handlers {
		backends = append(backends, vllm(t, handler))
		urls = append(urls, backends[len(backends)-1].URL)
	}
	return start(t, "models: {m: {backends: [%s], "+price+"}}\n"+settings, strings.Join(urls, ", ")), backends
}

// oneBroken is a pool in which the first replica to get a request is broken.
type oneBroken struct {
	rig
	backends []*gatewaytest.Backend
	index    atomic.Int64 // of that replica, or -1 until then
}

func poolWithOneBroken(t *testing.T, replicas int, broken, sound http.HandlerFunc) *oneBroken {
	pool := new(oneBroken)
	pool.index.Store(-1)
	var handlers []http.HandlerFunc
	for i := range int64(replicas) {
		handlers = append(handlers, func(w http.ResponseWriter, r *http.Request) {
			if pool.index.CompareAndSwap(-1, i); pool.index.Load() == i {
				broken(w, r)
			} else {
				sound(w, r)
			}
		})
	}
	pool.rig, pool.backends = poolOf(t, "", handlers...)
	return pool
}

func (p *oneBroken) broken() status.Backend { return p.Status().Models[0].Backends[p.index.Load()] }

func (p *oneBroken) callsToBroken() int { return len(p.backends[p.index.Load()].Requests()) }

func (g rig) breakers() (states string) {
	for _, b := range g.Status().Models[0].Backends {
		states += b.Breaker + " "
	}
	return strings.TrimSpace(states)
}

func TestAFailureThatFollowsTheRequestIsNotTheReplicas(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{
		"500":            saying(500, "input is too large to process"),
		"dropped":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"garbage":        replying(200, "<html>"),
		"cut mid-stream": cutting(token("a")),
	} {
		for _, replicas := range []int{1, 3, 5} {
			t.Run(fmt.Sprint(name, " on ", replicas), func(t *testing.T) {
				t.Parallel()
				var handlers []http.HandlerFunc
				for range replicas {
					handlers = append(handlers, poisonable(failure))
				}
				g, _ := poolOf(t, twoPlainTeams, handlers...)
				for round := range 3 {
					for i := range 12 {
						reply := g.Post(chatPath, chat("m", fmt.Sprint("poison ", round, i), streamed), "X-Api-Key", keyOfA)
						lacks(t, "a's reply", reply.Body, "no_backend")
					}
					equal(t, "breakers", strings.Count(g.breakers(), "closed"), replicas)
					answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfB))
				}
			})
		}
	}
}

func TestARouteThatAnEngineFailsLeavesItsOthersInService(t *testing.T) {
	t.Parallel()
	var canaries atomic.Int64
	g, _ := poolOf(t, twoPlainTeams, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != chatPath {
			saying(500, "this model does not pool")(w, r)
			return
		}
		canaries.Add(1)
		answering(w, r)
	})
	for range 10 {
		refused(t, g.Post("/v1/embeddings", `{"model":"m","input":"hi"}`, "X-Api-Key", keyOfA), 502, "backend_error")
	}
	g.await("the replica has been tried on chat", func() bool { return canaries.Load() > 0 })
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfB))
}

func TestWhatOnlyOneTeamFailsOnAReplicaDoesNotTakeItFromAnother(t *testing.T) {
	t.Parallel()
	held := make(gate)
	lacking, sound := vllm(t, poisonable(saying(500, "no tool parser"))), vllm(t, held.then(answering))
	// With one seat on the sound replica, nearly every call tries the other first.
	g := start(t, "models: {m: {backends: [%q, {url: %q, max_concurrency: 1}]}}\n"+twoPlainTeams, lacking.URL, sound.URL)
	replies := []<-chan gatewaytest.Reply{g.send(chat("m", "poison"), "X-Api-Key", keyOfA)}
	g.awaitSeen(sound, 1)
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfB))
	for range 12 {
		replies = append(replies, g.send(chat("m", "poison"), "X-Api-Key", keyOfA))
	}
	g.awaitQueued(12)
	close(held)
	for _, reply := range replies {
		answered(t, <-reply)
	}
	equal(t, "breakers", g.breakers(), "closed closed")
}

func TestCallsThatFailOnAnEngineUseUpTheTeamsRate(t *testing.T) {
	t.Parallel()
	for _, status := range []int{500, 501, 403} {
		g, _ := poolOf(t, "teams: {a: {keys: ["+keyOfA+"], limits: {requests_per_minute: 1}}}", poisonable(saying(status, "no")))
		refused(t, g.Post(chatPath, chat("m", "poison"), "X-Api-Key", keyOfA), 502, "backend_error")
		refused(t, g.Post(chatPath, chat("m", "poison"), "X-Api-Key", keyOfA), 429, "rate_limit_exceeded")
	}
}

func TestAReplicaThatFailsAtOnceIsFoundByComparison(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		broken   http.HandlerFunc
		mostLost int64
	}{
		"400":        {saying(400, "bad request"), 1},
		"200 {}":     {replying(200, "{}"), 0},
		"500":        {saying(500, "died"), 0},
		"null usage": {replying(200, `{"choices":[],"usage":null}`), 0},
		"detail":     {replying(200, `{"detail":[{"msg":"no"}]}`), 0},
		"no choice":  {replying(200, `{"choices":[]}`), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The others take time, so the broken one always looks the least busy.
			g := poolWithOneBroken(t, 4, tt.broken, after(30*time.Millisecond, answering))
			var lost atomic.Int64
			var clients sync.WaitGroup
			for client := range 10 {
				clients.Go(func() {
					for i := range 10 {
						if reply := g.Post(chatPath, chat("m", fmt.Sprint(client, " ", i))); reply.Body != completion(usualUsage) {
							lost.Add(1)
						}
					}
				})
			}
			clients.Wait()
			if got := g.callsToBroken(); lost.Load() > tt.mostLost || got > 25 {
				t.Errorf("the broken replica got %d of 100 calls, and %d were lost", got, lost.Load())
			}
			lacks(t, "its breaker", g.broken().Breaker, "closed")
		})
	}
}

func TestAnInvalidRequestIsRefusedWhateverCameBefore(t *testing.T) {
	t.Parallel()
	invalid := poisonable(saying(400, "top_p is too high"))
	g, _ := poolOf(t, "", invalid, invalid, invalid, invalid)
	for i := range 40 {
		reply := g.Post(chatPath, chat("m", fmt.Sprint("poison ", i%3)))
		refused(t, reply, 400, "invalid_request")
		contains(t, "error", reply.Body, "top_p")
	}
	equal(t, "breakers", g.breakers(), "closed closed closed closed")
}

func TestAReplicaThatCutsEveryStreamIsTakenOut(t *testing.T) {
	t.Parallel()
	g := poolWithOneBroken(t, 2, cutting(token("a")), answering)
	for range 5 {
		g.Post(chatPath, chat("m", strings.Repeat("The replica that has this keeps it. ", 200), streamed))
	}
	g.await("its breaker is open", func() bool { return g.broken().Breaker != "closed" })
}

// hangable answers nothing while it is hung.
func hangable(hung *atomic.Bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-r.Context().Done()
			return
		}
		answering(w, r)
	}
}

// postWithin reports whether an answer came in time.
func (g rig) postWithin(patience time.Duration, body string) bool {
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	response, err := g.Open(ctx, http.MethodPost, g.URL+chatPath, body)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func TestAReplicaThatPassesHealthChecksAndNeverAnswersIsTakenOut(t *testing.T) {
	t.Parallel()
	var hung atomic.Bool
	hung.Store(true)
	g := poolWithOneBroken(t, 3, hangable(&hung), answering)
	equal(t, "the first try is answered", g.postWithin(4*time.Second, chat("m", "hi")), false)
	try := g.Records(1)[0]
	ended(t, try, meter.Cancelled, "client_closed_request")
	equal(t, "cost of the try", costOf(try), "0")
	g.await("it is out", func() bool { return g.broken().Breaker == "open" })
	contains(t, "status", strings.Join(g.broken().Problems, "\n"), "generates nothing")
	for range 10 {
		answered(t, g.Post(chatPath, chat("m", "hi")))
	}
	equal(t, "calls that it got", g.callsToBroken(), 1)

	hung.Store(false)
	g.await("it is back, at no client's cost", func() bool { return g.broken().Breaker == "closed" })
}

func TestClientsThatGiveUpOnLongAnswersTakeNoReplicaOut(t *testing.T) {
	t.Parallel()
	slow := poisonable(stalling())
	g, _ := poolOf(t, "", slow, slow, slow)
	var clients sync.WaitGroup
	for i := range 6 {
		clients.Go(func() {
			for range 2 {
				g.postWithin(time.Second, chat("m", fmt.Sprint("poison ", i)))
			}
		})
	}
	clients.Wait()
	g.awaitIdle()
	answered(t, g.Post(chatPath, chat("m", "hi")))
	equal(t, "breakers", g.breakers(), "closed closed closed")
}

func TestAStreamThatWaitsOnAHungReplicaGoesToAnother(t *testing.T) {
	t.Parallel()
	g := poolWithOneBroken(t, 2, stalling(), answering)
	equal(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, token("Hello")+finishEvent+doneEvent)
	equal(t, "its breaker", g.broken().Breaker, "open")
}

func TestAKeptConnectionThatDropsAfterTakingARequestIsAnAttempt(t *testing.T) {
	t.Parallel()
	dropsLate := func(http.ResponseWriter, *http.Request) {
		time.Sleep(2 * time.Second)
		panic(http.ErrAbortHandler)
	}
	g, backend := inFrontOf(t, inTurn(answering, dropsLate, answering))
	answered(t, g.Post(chatPath, chat("m", "hi")))
	reply := g.Post(chatPath, chat("m", "hi"))
	refused(t, reply, 502, "backend_error")
	equal(t, "deliveries", len(backend.Requests()), 2)
	ended(t, g.Record(reply.ID()), meter.Failed, "backend_error")
}

func TestTimeLostOnOneReplicaDoesNotUseUpTheWaitForAnother(t *testing.T) {
	t.Parallel()
	held := make(gate)
	script := inTurn(held.then(answering), after(5*time.Second, saying(500, "died")), answering)
	g := start(t, "models: {m: {backends: [{url: %q, max_concurrency: 1}, {url: %q, max_concurrency: 1}]}}\nclasses: {standard: {max_wait: 4s}}",
		vllm(t, script).URL, vllm(t, script).URL)
	first := g.send(chat("m", "first"))
	second := g.send(chat("m", "second"))
	g.awaitQueued(1)
	close(held)
	answered(t, <-first)
	answered(t, <-second)
}

func TestSeveralReplicasThatRefuseEverythingDoNotConfirmEachOther(t *testing.T) {
	t.Parallel()
	bad, slow := saying(400, "bad request"), after(20*time.Millisecond, answering)
	g, _ := poolOf(t, "", bad, bad, bad, slow, slow)
	lost := 0
	for i := range 60 {
		if g.Post(chatPath, chat("m", fmt.Sprint(i%2))).Status != http.StatusOK {
			lost++
		}
	}
	if lost > 4 { // each one's first refusal is believed
		t.Errorf("%d of 60 calls were lost", lost)
	}
}

func TestPoisonDoesNotTakeOutALoneReplicaThatIsBusy(t *testing.T) {
	t.Parallel()
	seat, canaryGaveUp := make(gate), make(chan struct{}, 1)
	g, _ := poolOf(t, twoPlainTeams, poisonableElse(saying(500, "died"), func(w http.ResponseWriter, r *http.Request) {
		if seat.then(answering)(w, r); r.Context().Err() != nil {
			canaryGaveUp <- struct{}{}
		}
	}))
	for range 5 {
		refused(t, g.Post(chatPath, chat("m", "poison"), "X-Api-Key", keyOfA), 502, "backend_error")
	}
	<-canaryGaveUp
	close(seat)
	for range 20 {
		answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", keyOfB))
	}
}

func TestAPromptFarBeyondTheContextHoldsUpNobody(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			held.then(answering)(w, r)
		} else if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"vllm","max_model_len":8192}]}`)
		}
	}))
	g := start(t, oneReplica, backend.URL)
	huge := g.send(chat("m", strings.Repeat("word ", 200_000), streamed))
	g.awaitSeen(backend, 1)
	equal(t, "tokens that others wait for", g.replica().PendingTokens, 0)
	close(held)
	ended(t, g.Record(answered(t, <-huge).ID()), meter.Answered, "") // only the engine can say that it is too long
}
