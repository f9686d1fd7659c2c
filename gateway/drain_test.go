package gateway_test

import (
	"context"
	"database/sql"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

// lockLedger keeps the gateway from writing to its database.
func (g rig) lockLedger() (unlock func()) {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(g.DataDir, "ledger.db")+"?_txlock=immediate&_pragma=busy_timeout(20000)")
	must(g.t, err)
	g.t.Cleanup(func() { db.Close() })
	lock, err := db.BeginTx(g.t.Context(), nil)
	must(g.t, err)
	return func() { must(g.t, lock.Rollback()) }
}

func TestADrainWithASlowLedgerFinishesStreamsAndKeepsEveryRecord(t *testing.T) {
	t.Parallel()
	held := make(gate)
	backend := vllm(t, inTurn(held.midStream, held.midStream, held.midStream, answering))
	g := start(t, `models: {m: {backends: [{url: %q, max_concurrency: 3}], `+price+`}}`, backend.URL)
	unlock := g.lockLedger()
	var streams []openStream
	for range 3 {
		streams = append(streams, g.stream(chat("m", "hi", streamed)))
	}
	queued := g.send(chat("m", "hi"))
	g.awaitQueued(1)

	go g.Shutdown(context.Background())
	g.await("readiness fails", func() bool { return g.Do(http.MethodGet, g.AdminURL+"/readyz", "").Status == 503 })
	equal(t, "liveness", g.Do(http.MethodGet, g.AdminURL+"/healthz", "").Status, 200)
	close(held)
	for _, s := range streams {
		equal(t, "stream", s.rest(), token("Hello")+finishEvent+doneEvent)
	}
	answered(t, <-queued)
	unlock()

	records := g.Restart().Records(4)
	equal(t, "records", len(records), 4)
	for _, r := range records {
		ended(t, r, meter.Answered, "")
		equal(t, "cost", costOf(r), usualCost)
	}
}

func TestADrainThatRunsOutCutsEachRequestWithAnErrorAndARecord(t *testing.T) {
	t.Parallel()
	backend := vllm(t, stalling(token("Hello")))
	g := start(t, `{models: {m: {backends: [{url: %q, max_concurrency: 2}]}}, timeouts: {drain: 50ms}}`, backend.URL)
	s := g.stream(chat("m", "hi", streamed))
	unstreamed := g.send(chat("m", "hi"))
	g.awaitSeen(backend, 2)
	queued := g.send(chat("m", "hi"))
	g.awaitQueued(1)

	next := g.Restart()
	rest := s.rest()
	contains(t, "stream", rest, "shutting_down")
	lacks(t, "stream", rest, "[DONE]")
	refused(t, <-unstreamed, 503, "shutting_down")
	refused(t, <-queued, 503, "shutting_down")
	for _, r := range next.Records(3) {
		ended(t, r, meter.Failed, "shutting_down")
	}
}

func TestADrainDoesNotWaitForWhatAnOrderHoldsBack(t *testing.T) {
	t.Parallel()
	g := start(t, ladder, vllm(t, answering).URL, vllm(t, answering).URL)
	g.order("delay")
	held := g.send(chat("big", "hi"), "X-Api-Key", "sk-a", "X-Sluice-Class", "batch")
	g.awaitQueued(1)
	g.Restart()
	refused(t, <-held, 503, "overloaded")
}
