package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

func saying(status int, message string) http.HandlerFunc {
	return replying(status, fmt.Sprintf(`{"error":{"message":%q}}`, message))
}

func TestAFailureIsRetriedUnseenOnAnotherReplica(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{
		"500":            saying(500, "died"),
		"404":            saying(404, "no such model"),
		"cut after ping": cutting(": ping\n\n"),
		"garbage":        replying(200, "<html>"),
		"empty stream":   emitting(doneEvent),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The replicas share the script, so whichever is chosen first fails.
			script := inTurn(failure, answering, failure, answering)
			a, b := vllm(t, script), vllm(t, script)
			g := start(t, twoReplicas, a.URL, b.URL)
			equal(t, "reply", g.Post(chatPath, chat("m", "hi")).Body, completion(usualUsage))
			equal(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, token("Hello")+finishEvent+doneEvent)
			equal(t, "deliveries", [2]int{len(a.Requests()), len(b.Requests())}, [2]int{2, 2})
			for _, r := range g.Records(2) {
				ended(t, r, meter.Answered, "")
				equal(t, "attempts", r.Attempts, 2)
				equal(t, "cost", costOf(r), usualCost)
			}
		})
	}
}

func TestOneRequestBringsDownAtMostThreeReplicas(t *testing.T) {
	t.Parallel()
	var urls []string
	for range 5 {
		urls = append(urls, vllm(t, saying(500, "died")).URL)
	}
	g := start(t, "models: {m: {backends: [%s]}}", strings.Join(urls, ", "))
	reply := g.Post(chatPath, chat("m", "hi"))
	refused(t, reply, 502, "backend_error")
	equal(t, "attempts", g.Record(reply.ID()).Attempts, 3)
}

func TestOnlyAStreamIsRetriedAfterATimeout(t *testing.T) {
	t.Parallel()
	g := start(t, twoReplicas+"timeouts: {first_token: 100ms, unstreamed: 100ms}", vllm(t, stalling()).URL, vllm(t, stalling()).URL)
	refused(t, g.Post(chatPath, chat("m", "hi")), 504, "backend_timeout")
	refused(t, g.Post(chatPath, chat("m", "hi", streamed)), 504, "backend_timeout")
	for _, r := range g.Records(2) {
		equal(t, "retried", r.Attempts == 2, r.Stream)
	}
}

func TestABackendsErrorKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	cases := []struct {
		answer            http.HandlerFunc
		status            int
		code, says, hides string
	}{
		{saying(422, "bad template in /opt/models/chat.jinja"), 422, "invalid_request", "bad template", "/opt"},
		{saying(401, "sk-backend is wrong"), 502, "backend_error", "credentials", "sk-backend"},
		{saying(400, "CUDA out of memory in /opt/vllm/worker.py"), 502, "backend_error", "CUDA", "/opt"},
		{replying(502, "<html>gpu-1.internal</html>"), 502, "backend_error", "x-request-id", "gpu-1"},
	}
	var turns []http.HandlerFunc
	for _, tt := range cases {
		turns = append(turns, tt.answer)
	}
	g, _ := inFrontOf(t, inTurn(turns...))
	for _, tt := range cases {
		reply := g.Post(chatPath, chat("m", "hi"))
		refused(t, reply, tt.status, tt.code)
		contains(t, "error", reply.Body, tt.says)
		lacks(t, "error", reply.Body, tt.hides)
	}
}

func TestAnUnhealthyReplicaGetsNothingUntilItRecovers(t *testing.T) {
	t.Parallel()
	a, sick := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 1})
	b := vllm(t, answering)
	must(t, sick.Inject(engine.Fault{Kind: engine.FaultUnhealthy}))
	g := start(t, twoReplicas, a.URL, b.URL)
	contains(t, "status", strings.Join(g.replica().Problems, "\n"), "503")
	for i := range 10 {
		answered(t, g.Post(chatPath, chat("m", fmt.Sprint(i))))
	}
	equal(t, "deliveries to the unhealthy replica", len(a.Requests()), 0)

	b.Close()
	g.await("both are down", func() bool { return !g.Status().Models[0].Backends[1].Healthy })
	reply := g.Post(chatPath, chat("m", "hi"))
	refused(t, reply, 503, "no_backend")
	equal(t, "Retry-After", reply.Header.Get("Retry-After"), "1")
	equal(t, "readiness", g.Do(http.MethodGet, g.AdminURL+"/readyz", "").Status, 200)

	sick.ClearFaults()
	g.await("it has recovered", func() bool { return g.replica().Healthy })
	answered(t, g.Post(chatPath, chat("m", "hi")))
	equal(t, "problems", len(g.replica().Problems), 0)
}

func TestAReplicaThatDiesBetweenHealthChecksCostsNoRequest(t *testing.T) {
	t.Parallel()
	a, b := vllm(t, answering), vllm(t, answering)
	g := start(t, twoReplicas, a.URL, b.URL)
	a.Close()
	for i := range 20 {
		answered(t, g.Post(chatPath, chat("m", fmt.Sprint(i))))
	}
	equal(t, "deliveries", len(b.Requests()), 20)
}

func TestTheBreakerOpensOnFailuresAndClosesAfterOneTrial(t *testing.T) {
	t.Parallel()
	died, trial := saying(500, "died"), make(gate)
	g, backend := inFrontOf(t, inTurn(died, died, died, died, died, died, died, trial.then(answering))) // two are canaries
	for range 5 {
		refused(t, g.Post(chatPath, chat("m", "hi")), 502, "backend_error")
	}
	g.await("the breaker is open", func() bool { return g.replica().Breaker == "open" })
	refused(t, g.Post(chatPath, chat("m", "hi")), 503, "no_backend")

	g.await("the breaker is half-open", func() bool { return g.replica().Breaker == "half-open" })
	first, second := g.send(chat("m", "hi")), g.send(chat("m", "hi"))
	g.awaitQueued(1)
	g.awaitSeen(backend, 6)
	close(trial)
	answered(t, <-first)
	answered(t, <-second)
	equal(t, "breaker", g.replica().Breaker, "closed")
}

func TestLongPromptsAndBusyRepliesLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		answer http.HandlerFunc
		status int
		code   string
		result meter.Result
	}{
		"too long": {saying(400, "This model's maximum context length is 4096 tokens."), 400, "context_length_exceeded", meter.Invalid},
		"429":      {saying(429, "busy"), 503, "overloaded", meter.Rejected},
		"503":      {saying(503, "busy"), 503, "overloaded", meter.Rejected},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, backend := inFrontOf(t, tt.answer)
			for range 30 {
				refused(t, g.Post(chatPath, chat("m", "hi")), tt.status, tt.code)
			}
			equal(t, "deliveries", len(backend.Requests()), 30)
			equal(t, "breaker", g.replica().Breaker, "closed")
			for _, r := range g.Records(30) {
				ended(t, r, tt.result, tt.code)
				equal(t, "cost", costOf(r), "0")
			}
		})
	}
}

func TestABusyReplicaIsBackedOffFrom(t *testing.T) {
	t.Parallel()
	busy := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "50")
		saying(429, "busy")(w, r)
	}
	script := inTurn(busy, answering)
	a, b := vllm(t, script), vllm(t, script)
	g := start(t, twoReplicas, a.URL, b.URL)
	for i := range 20 {
		answered(t, g.Post(chatPath, chat("m", fmt.Sprint(i))))
	}
	equal(t, "deliveries to the busy replica", min(len(a.Requests()), len(b.Requests())), 1)

	g.reload(oneReplica, vllm(t, busy).URL)
	equal(t, "Retry-After", g.Post(chatPath, chat("m", "hi")).Header.Get("Retry-After"), "50")
}

func TestABackendsRetryAfterCanBeADate(t *testing.T) {
	t.Parallel()
	for from, want := range map[time.Duration]string{time.Hour: "60", -time.Hour: "1"} {
		g, _ := inFrontOf(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", time.Now().Add(from).UTC().Format(http.TimeFormat))
			saying(429, "busy")(w, r)
		})
		equal(t, "Retry-After", g.Post(chatPath, chat("m", "hi")).Header.Get("Retry-After"), want)
	}
}

func TestAKeptConnectionThatClosesIsRetriedUnseenAndBilledOnce(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	// Each connection is closed after one answer, unannounced. A hosted provider's has no health checks in between.
	backend := gatewaytest.Scripted(t, "acme", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(completion(usualUsage)), completion(usualUsage))
		conn.Close()
		closed <- struct{}{}
	})
	g := start(t, oneReplica, backend.URL)
	const calls = 8
	for range calls {
		equal(t, "reply", answered(t, g.Post(chatPath, chat("m", "hi"))).Body, completion(usualUsage))
		<-closed
	}
	equal(t, "deliveries", len(backend.Requests()), calls)
	records := g.Records(calls)
	equal(t, "records", len(records), calls)
	for _, r := range records {
		equal(t, "attempts", r.Attempts, 1)
		equal(t, "cost", costOf(r), usualCost)
	}
}

func TestOneModelsWrongKeyLeavesTheOthersOnItsReplicaAlone(t *testing.T) {
	t.Parallel()
	backend := vllm(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			saying(401, "wrong key")(w, r)
			return
		}
		answering(w, r)
	})
	g := start(t, `models: {a: {backends: [{url: %[1]q, api_key: wrong}]}, b: {backends: [{url: %[1]q, api_key: right}]}}`, backend.URL)
	for range 10 {
		refused(t, g.Post(chatPath, chat("a", "hi")), 502, "backend_error")
	}
	answered(t, g.Post(chatPath, chat("b", "hi")))
}
