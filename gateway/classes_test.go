package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

const someClasses = "classes: {interactive: {}}"

func TestEachEngineIsGivenTheClassesPriorityInItsOwnDirection(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ ownedBy, setting, soonest, want string }{
		{"vllm", "", "-999", "[-50  40]"},
		{"vllm", "", "7", "[7 7 40]"},
		{"vllm", "priority: false", "-999", "[  ]"},
		{"sglang", "priority: true", "999", "[50 0 -40]"},
		{"tensorrt_llm", "priority: true", "999", "[0.75  0.2778]"},
		{"tensorrt_llm", "", "999", "[  ]"},
		{"unknown", "", "-999", "[  ]"},
	} {
		backend := gatewaytest.Scripted(t, c.ownedBy, answering)
		g := start(t, "models: {m: {backends: [{url: %q, %s}]}}\n"+someClasses, backend.URL, c.setting)
		var given []json.Number
		for i, class := range []string{"interactive", "standard", "batch"} {
			answered(t, g.Post(chatPath, chat("m", "hi", `"priority":`+c.soonest), "X-Sluice-Class", class))
			var body struct{ Priority json.Number }
			must(t, json.Unmarshal([]byte(backend.Requests()[i].Body), &body))
			given = append(given, body.Priority)
		}
		equal(t, c.ownedBy+" "+c.setting, fmt.Sprint(given), c.want)
	}
}

func TestAnEngineThatRefusesPriorityIsNotGivenItAgain(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, inTurn(saying(400, "Got priority 40 but Priority scheduling is not enabled."), answering), someClasses)
	for range 2 {
		answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch"))
	}
	for _, seen := range backend.Requests()[1:] {
		lacks(t, "body", seen.Body, "priority")
	}
}

func TestABackendCanBeKeptForSomeClasses(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g := start(t, `
models:
  m: {backends: [{url: %q, name: main, max_concurrency: 1}, {url: %[2]q, name: spot, classes: [batch]}]}
  cheap: {backends: [{url: %[2]q, classes: [batch]}]}`, vllm(t, inTurn(held.midStream, answering)).URL, vllm(t, answering).URL)
	g.stream(chat("m", "hi", streamed))
	waiting := g.send(chat("m", "hi"))
	g.awaitQueued(1)
	equal(t, "batch's backend", g.Record(answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch")).ID()).Backend, "spot")
	close(held)
	equal(t, "the other's backend", g.Record(answered(t, <-waiting).ID()).Backend, "main")
	refused(t, g.Post(chatPath, chat("cheap", "hi")), http.StatusForbidden, "class_not_allowed")
}

func TestAReserveIsLentAndGivenBack(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := vllm(t, held.then(answering))
	g := start(t, "models: {m: {backends: [{url: %q, max_concurrency: 4}]}}\nclasses: {interactive: {reserve: 0.5, slo: none, max_wait: 1m}}", backend.URL)
	var replies []<-chan gatewaytest.Reply
	send := func(class string) { replies = append(replies, g.send(chat("m", class), "X-Sluice-Class", class)) }
	for range 8 {
		send("batch")
	}
	g.awaitSeen(backend, 4)
	g.awaitQueued(4)
	send("interactive")
	g.awaitQueued(5)
	held <- struct{}{}
	g.awaitSeen(backend, 5)
	contains(t, "the first to follow", backend.Requests()[4].Body, "interactive")
	held <- struct{}{}
	g.await("a seat is kept free", func() bool { return g.replica().InFlight == 3 })
	equal(t, "still waiting", g.Status().Models[0].Queued, 4)
	send("interactive")
	g.awaitSeen(backend, 6)
	contains(t, "the one that took it", backend.Requests()[5].Body, "interactive")
	close(held)
	for _, reply := range replies {
		answered(t, <-reply)
	}
}

func TestWhatWouldOutwaitItsClassIsRefusedOnArrivalWithTheRealWait(t *testing.T) {
	t.Parallel()
	const seatTime = 300 * time.Millisecond
	held := make(gate)
	slowly := func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(seatTime)
		answering(w, r)
	}
	backend := vllm(t, inTurn(slowly, held.then(answering)))
	g := start(t, oneSeat+"classes: {standard: {max_wait: 10s, slo: none}}", backend.URL)
	answered(t, g.Post(chatPath, chat("m", "hi")))
	replies := make(chan gatewaytest.Reply, 60)
	for range cap(replies) {
		go func() { replies <- g.Post(chatPath, chat("m", "hi")) }()
	}
	reply := <-replies
	refused(t, reply, http.StatusServiceUnavailable, "overloaded")
	contains(t, "message", reply.Body, "the wait would be about")
	if wait, _ := strconv.Atoi(reply.Header.Get("Retry-After")); wait < 10 || wait > 20 {
		t.Errorf("Retry-After is %d", wait)
	}
	close(held)
	for range cap(replies) - 1 {
		<-replies
	}
}
