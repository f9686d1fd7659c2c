package gateway_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

const keepAliveEvent = ": keep-alive\n\n"

func after(wait time.Duration, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(wait):
			next(w, r)
		case <-r.Context().Done():
		}
	}
}

// patiently returns a stream's reply, less its keep-alives, and how many of those came.
func (g rig) patiently(body string, headers ...string) (status int, id, events string, keepAlives int) {
	g.t.Helper()
	g.Client.Timeout = 3 * time.Minute
	response, err := g.Open(context.Background(), http.MethodPost, g.URL+chatPath, body, headers...)
	must(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(g.t, err)
	return response.StatusCode, response.Header.Get("X-Request-Id"),
		strings.ReplaceAll(string(text), keepAliveEvent, ""), strings.Count(string(text), keepAliveEvent)
}

// These wait out the real defaults, all at once and in one parallel test's turn.
func TestLongWaits(t *testing.T) {
	t.Parallel()
	whole := token("Hello") + finishEvent + doneEvent
	var all sync.WaitGroup
	defer all.Wait()
	run := func(name string, test func(*testing.T)) { all.Go(func() { t.Run(name, test) }) }

	run("keep-alives leave failover possible", func(t *testing.T) {
		script := inTurn(after(50*time.Second, saying(500, "died")), answering)
		g, _ := poolOf(t, "", script, script)
		status, id, events, keepAlives := g.patiently(chat("m", "hi", streamed))
		equal(t, "status and keep-alives", [2]int{status, keepAlives}, [2]int{200, 1})
		equal(t, "events", events, whole)
		equal(t, "attempts", g.Record(id).Attempts, 2)
	})
	run("an error before them keeps its status", func(t *testing.T) {
		g, _ := inFrontOf(t, after(30*time.Second, saying(400, "top_p is too high")))
		status, _, _, keepAlives := g.patiently(chat("m", "hi", streamed))
		equal(t, "status and keep-alives", [2]int{status, keepAlives}, [2]int{400, 0})
	})
	run("a queued stream gets them, and then its error as an event", func(t *testing.T) {
		backend := vllm(t, stalling(token("Hello")))
		g := start(t, oneSeat+"classes: {batch: {max_wait: 52s}}", backend.URL)
		g.Client.Timeout = 3 * time.Minute
		defer g.stream(chat("m", "first", streamed)).leave()
		status, id, events, keepAlives := g.patiently(chat("m", "hi", streamed), "X-Sluice-Class", "batch")
		equal(t, "status and keep-alives", [2]int{status, keepAlives}, [2]int{200, 1})
		contains(t, "events", events, `data: {"error":`)
		r := g.Record(id)
		ended(t, r, meter.Rejected, "overloaded")
		equal(t, "recorded status", r.Status, 200)
	})
	run("a tool call that the engine holds back completes", func(t *testing.T) {
		g, _ := inFrontOf(t, func(w http.ResponseWriter, r *http.Request) {
			emit(w, token("Hello"))
			after(65*time.Second, emitting(finishEvent, doneEvent))(w, r)
		})
		_, id, events, keepAlives := g.patiently(chat("m", "hi", streamed))
		equal(t, "events", events, whole)
		equal(t, "keep-alives came", keepAlives > 1, true)
		ended(t, g.Record(id), meter.Answered, "")
	})
	run("a stream on a dead replica is still found", func(t *testing.T) {
		backend := vllm(t, stalling(token("Hello")))
		g := start(t, oneReplica, backend.URL)
		time.AfterFunc(30*time.Second, func() { backend.Listener.Close(); backend.Config.SetKeepAlivesEnabled(false) })
		_, id, events, _ := g.patiently(chat("m", "hi", streamed))
		contains(t, "events", events, "has stopped generating")
		ended(t, g.Record(id), meter.Failed, "backend_timeout")
	})
}
