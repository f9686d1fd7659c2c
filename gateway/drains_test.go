package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/control"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/testkit/dnstest"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/policy"
)

func (g rig) setDrained(backend string, drained bool) gatewaytest.Reply {
	return g.Do(http.MethodPut, g.AdminURL+"/api/v1/drain", fmt.Sprintf(`{"backend": %q, "drained": %t, "reason": "new driver"}`, backend, drained))
}

func (g rig) controls() *control.State {
	controls, err := g.Controls()
	must(g.t, err)
	return controls
}

func TestADrainedReplicaFinishesItsRequestsAndItsQueueMovesOn(t *testing.T) {
	t.Parallel()
	const yaml = `models: {m: {backends: [{url: %q, name: a, max_concurrency: 1}], degrade_to: [small]}, small: {backends: [%q]}}`
	held := make(gate)
	a, small := vllm(t, inTurn(held.midStream, answering)), vllm(t, answering)
	g := start(t, yaml, a.URL, small.URL)
	stream := g.stream(chat("m", "hi", streamed))
	queued := g.send(chat("m", "hi"), "x-sluice-degrade", "never")
	g.awaitQueued(1)

	contains(t, "reply", g.setDrained("a", true).Body, `"in_flight":1,"unserved":["m"]`)
	refused(t, <-queued, 503, "no_backend")
	close(held)
	equal(t, "stream", stream.rest(), token("Hello")+finishEvent+doneEvent)

	g.reload(yaml+"\nlog: {level: debug}", a.URL, small.URL)
	equal(t, "model after a reload", answered(t, g.Post(chatPath, chat("m", "hi"))).Header.Get("x-sluice-model"), "small")
	g = rig{g.Restart(), t}
	equal(t, "model after a restart", answered(t, g.Post(chatPath, chat("m", "hi"))).Header.Get("x-sluice-model"), "small")
	equal(t, "health", g.replica().Healthy, true)
	equal(t, "reason", g.replica().Drain.Reason, "new driver")
	equal(t, "requests to it", len(a.Requests()), 1)

	contains(t, "reply", g.setDrained("a", false).Body, `"unserved":[]`)
	g = rig{g.Restart(), t}
	equal(t, "model once restored", answered(t, g.Post(chatPath, chat("m", "hi"))).Header.Get("x-sluice-model"), "m")
}

func TestADrainedReplicaKeepsItsStoredResponses(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, replying(200, `{"id":"resp_1","model":"m","status":"completed","output":[]}`), twoTeams)
	id := g.respond("hi", `"store":true`)
	g.awaitIdle()
	g.setDrained(g.replica().Name, true)
	answered(t, g.stored(http.MethodGet, id, teamKey))
	refused(t, g.follow(id, teamKey), 503, "no_backend")
}

func TestOnlyALaterDrainIsAdopted(t *testing.T) {
	t.Parallel()
	g := start(t, `models: {m: {backends: [{url: %q, name: a}]}}`, vllm(t, answering).URL)
	ahead := g.Clock.Now().Add(time.Hour)
	adopt := func(drain policy.Drain) (isInForce bool) {
		g.controls().Merge(state.Set{Drains: []policy.Drain{drain}})
		return g.controls().All().Drains[0] == drain
	}

	equal(t, "a first drain", adopt(policy.Drain{Backend: "a", Drained: true, Changed: ahead}), true)
	equal(t, "an earlier restoring", adopt(policy.Drain{Backend: "a", Changed: g.Clock.Now()}), false)
	refused(t, g.Post(chatPath, chat("m", "hi")), 503, "no_backend")

	g.setDrained("a", false)
	equal(t, "the same drain again, from a clock that is ahead", adopt(policy.Drain{Backend: "a", Drained: true, Changed: ahead}), false)
	answered(t, g.Post(chatPath, chat("m", "hi")))
}

func TestADrainOutlastsADiscoveredReplica(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("vllm.test", "127.0.0.2")
	g := start(t, discovered, dns.Addr, pods(t, answering))
	g.setDrained("v@127.0.0.2", true)
	dns.Set("vllm.test")
	g.await("it is absent", func() bool { return len(g.Status().AbsentDrains) == 1 })
	dns.Set("vllm.test", "127.0.0.2")
	g.awaitReplicas("v@127.0.0.2")
	refused(t, g.Post(chatPath, chat("m", "hi")), 503, "no_backend")

	dns.Set("vllm.test")
	g.awaitReplicas()
	equal(t, "restoring it while absent", g.setDrained("v@127.0.0.2", false).Status, 200)
	equal(t, "absent drains", len(g.Status().AbsentDrains), 0)
}

func TestALameDuckIsNotReadyButServesAndClosesConnections(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "timeouts: {lame_duck: 1h}")
	secondSignal, send := context.WithCancel(t.Context())
	defer send()
	go g.Shutdown(secondSignal)
	g.await("readiness fails", func() bool { return g.Do(http.MethodGet, g.AdminURL+"/readyz", "").Status == 503 })
	for _, body := range []string{chat("m", "hi"), chat("m", "hi", streamed)} {
		response, err := g.Open(t.Context(), http.MethodPost, g.URL+chatPath, body)
		must(t, err)
		response.Body.Close()
		equal(t, "status", response.StatusCode, 200)
		equal(t, "the connection closes", response.Close, true)
	}
}
