package server_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestEventsThatWaitAtAStopAreSentOnceByTheNextStart(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	received := make(chan string, 16)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Entry audit.Entry }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		received <- body.Entry.By
	}))
	defer receiver.Close()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	g := gatewaytest.Start(t, "models: {m: {backends: [%s]}}\nwebhooks: [{url: %q, events: [reload]}]\n", backend.URL, receiver.URL)
	reload := func(by string) {
		t.Helper()
		if err := g.Server.Reload(by); err != nil {
			t.Fatal(err)
		}
	}
	reload("first")
	g = g.Restart()
	reload("second")
	g.Shutdown(t.Context())

	up.Store(true)
	g = g.Restart()
	reload("third")
	g.Restart().Shutdown(t.Context())
	var got []string
	for len(received) > 0 {
		got = append(got, <-received)
	}
	if want := []string{"first", "second", "third"}; !slices.Equal(got, want) {
		t.Errorf("the webhook got the reloads %q, want %q", got, want)
	}
}
