package gateway_test

import (
	"sync"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

func TestAnOpenStreamOutlivesTheReloadOfItsBackendKeyAndPrice(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g, _ := inFrontOf(t, held.midStream, oneTeam)
	s := g.stream(chat("m", "hi", streamed), "X-Api-Key", teamKey)

	g.reload("models: {next: {backends: [%q], price: {input: 2, output: 20}}}\nteams: {search: {keys: [%s]}}", vllm(t, answering).URL, otherKey)
	refused(t, g.Post(chatPath, chat("next", "hi"), "X-Api-Key", teamKey), 401, "invalid_api_key")
	refused(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", otherKey), 404, "model_not_found")
	equal(t, "new cost", g.Post(chatPath, chat("next", "hi"), "X-Api-Key", otherKey).Header.Get("X-Sluice-Cost-Usd"), "0.0022")

	close(held)
	equal(t, "stream", s.rest(), token("Hello")+finishEvent+doneEvent)
	r := g.Record(s.id)
	ended(t, r, meter.Answered, "")
	equal(t, "team and cost", r.Team+" "+costOf(r), "support "+usualCost)
}

func TestAWrongReloadLeavesTheOldConfigurationRunning(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering)
	g.WriteConfig("models: {next: {backends: [%q]}}\ntimeout: 5s", backend.URL)
	if g.Reload() == nil {
		t.Fatal("the reload was taken")
	}
	contains(t, "status", g.Status().ReloadError, "sluice.yaml:2")
	answered(t, g.Post(chatPath, chat("m", "hi")))
	refused(t, g.Post(chatPath, chat("next", "hi")), 404, "model_not_found")
}

func TestAReloadKeepsSeatsAndQueueAndGivesOutNewRoom(t *testing.T) {
	t.Parallel()
	g, backend, _ := fullHouse(t, "")
	waiting := g.send(chat("m", "hi"))
	g.awaitQueued(1)
	g.reload(oneSeat+"name: renamed", backend.URL)
	equal(t, "in flight and queued", [2]int{g.replica().InFlight, g.Status().Models[0].Queued}, [2]int{1, 1})
	g.reload(oneReplica, backend.URL)
	answered(t, <-waiting)
}

func TestAReloadThatRemovesAModelAnswersItsQueue(t *testing.T) {
	t.Parallel()
	g, backend, _ := fullHouse(t, "")
	waiting := g.send(chat("m", "hi"))
	g.awaitQueued(1)
	g.reload(`models: {next: {backends: [{url: %q, max_concurrency: 1}]}}`, backend.URL)
	refused(t, <-waiting, 503, "no_backend")
}

func TestReloadsUnderLoadFailNoRequest(t *testing.T) {
	t.Parallel()
	urls := [2]string{vllm(t, answering).URL, vllm(t, answering).URL}
	g := start(t, oneSeat, urls[0])
	const clients, calls = 4, 15
	progress := make(chan struct{}, clients*calls)
	var load sync.WaitGroup
	defer load.Wait()
	for range clients {
		load.Go(func() {
			for range calls {
				equal(t, "stream", g.Post(chatPath, chat("m", "hi", streamed)).Body, token("Hello")+finishEvent+doneEvent)
				progress <- struct{}{}
			}
		})
	}
	for i := range calls {
		g.reload(oneSeat, urls[(i+1)%2])
		for range clients {
			<-progress
		}
	}
	equal(t, "records", len(g.Records(clients*calls)), clients*calls)
}
