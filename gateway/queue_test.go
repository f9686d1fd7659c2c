package gateway_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// fullHouse starts a gateway whose one seat stays taken until the gate opens.
func fullHouse(t *testing.T, settings string) (rig, *gatewaytest.Backend, gate) {
	t.Helper()
	held := make(gate)
	backend := vllm(t, inTurn(held.midStream, answering))
	g := start(t, oneSeat+settings, backend.URL)
	g.stream(chat("m", "seated", streamed))
	return g, backend, held
}

func (g rig) overloaded(reply gatewaytest.Reply, why string) meter.Record {
	g.t.Helper()
	refused(g.t, reply, 503, "overloaded")
	contains(g.t, "error", reply.Body, why)
	for _, name := range []string{"Retry-After", "Retry-After-Ms"} {
		if n, _ := strconv.Atoi(reply.Header.Get(name)); n < 1 {
			g.t.Errorf("%s is %q", name, reply.Header.Get(name))
		}
	}
	r := g.Record(reply.ID())
	ended(g.t, r, meter.Rejected, "overloaded")
	equal(g.t, "cost", costOf(r), "0")
	equal(g.t, "has a cause", r.DegradeCause != "", true)
	return r
}

func TestAFullQueueRefusesAsOverloadedAndServesTheRestInOrder(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"queue: 3", "body: 2KiB, queue_bytes: 4KiB"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			g, backend, held := fullHouse(t, "limits: {"+limit+"}")
			body := func(i int) string { return chat("m", strings.Repeat(strconv.Itoa(i), 1100)) }
			var replies []<-chan gatewaytest.Reply
			for i := range 3 {
				replies = append(replies, g.send(body(i)))
				g.awaitQueued(i + 1)
			}
			g.overloaded(g.Post(chatPath, body(3)), "queue is full")
			equal(t, "deliveries", len(backend.Requests()), 1)
			close(held)
			for i, reply := range replies {
				answered(t, <-reply)
				equal(t, fmt.Sprint("request ", i), backend.Requests()[i+1].Body, body(i))
			}
		})
	}
}

func TestAWaitBeyondMaxWaitIsRefusedAsOverloaded(t *testing.T) {
	t.Parallel()
	g, _, held := fullHouse(t, "classes: {interactive: {max_wait: 50ms}}")
	patient := g.send(chat("m", "hi"))
	g.awaitQueued(1)
	r := g.overloaded(g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "interactive"), "50ms")
	equal(t, "the wait is recorded", r.Queue >= 50*time.Millisecond, true)
	close(held)
	equal(t, "the longer wait is recorded", g.Record(answered(t, <-patient).ID()).Queue >= r.Queue, true)
}

func TestTheQueueIsNotLeftWaitingForADeadReplica(t *testing.T) {
	t.Parallel()
	g, backend, _ := fullHouse(t, "")
	waiting := g.send(chat("m", "hi"))
	g.awaitQueued(1)
	// The seated stream's connection is left open, so that its seat stays taken.
	backend.Config.SetKeepAlivesEnabled(false)
	must(t, backend.Listener.Close())
	refused(t, <-waiting, 503, "no_backend")
}

func TestRetryAfterCountsTheBacklogOfHigherClasses(t *testing.T) {
	t.Parallel()
	const each, backlog = 100 * time.Millisecond, 20
	held := make(gate)
	slow := func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(each)
		answering(w, r)
	}
	g := start(t, oneSeat+"classes: {standard: {max_wait: 1h, slo: none}, batch: {max_wait: 1ms}}", vllm(t, inTurn(slow, held.then(answering))).URL)
	answered(t, g.Post(chatPath, chat("m", "hi")))
	var replies []<-chan gatewaytest.Reply
	for range 1 + backlog {
		replies = append(replies, g.send(chat("m", "hi")))
	}
	g.awaitQueued(backlog)
	reply := g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch")
	refused(t, reply, 503, "overloaded")
	if wait := time.Duration(numberIn(t, reply, "Retry-After-Ms")) * time.Millisecond; wait < each*backlog*3/4 {
		t.Errorf("it is told to wait %v, behind %d requests of at least %v each", wait, backlog, each)
	}
	close(held)
	for _, reply := range replies {
		answered(t, <-reply)
	}
}
