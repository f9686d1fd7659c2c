package gatewaytest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// Backend is a server that keeps the inference requests that it gets.
type Backend struct {
	*httptest.Server

	mu   sync.Mutex
	seen []Seen
}

// Seen is a request as a Backend got it.
type Seen struct {
	Method, Path string
	Header       http.Header
	Body         string
}

// Scripted starts a healthy backend that lists one model, "m", under an
// engine's owned_by, and leaves every other request to answer.
func Scripted(t testing.TB, ownedBy string, answer http.HandlerFunc) *Backend {
	trials := new(saltedCache)
	return Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v1/models":
			fmt.Fprintf(w, `{"object":"list","data":[{"id":"m","owned_by":%q}]}`, ownedBy)
		case isSaltTrial(r):
			trials.ServeHTTP(w, r)
		case !isProbe(r):
			answer(w, r)
		}
	}))
}

// Simulated starts a simulated engine.
func Simulated(t testing.TB, cfg engine.Config) (*Backend, *engine.Engine) {
	simulated := engine.New(cfg)
	backend := ServeEngine(t, simulated)
	t.Cleanup(simulated.Close) // before the server closes, which waits for stalled handlers
	return backend, simulated
}

// Serve starts a backend that does not show its chat template, and leaves every other request to handler.
func Serve(t testing.TB, handler http.Handler) *Backend {
	return ServeEngine(t, WithoutTemplate(handler))
}

// ServeEngine starts a backend that leaves every request to handler. Once closed, it refuses connections.
func ServeEngine(t testing.TB, handler http.Handler) *Backend {
	b := new(Backend)
	b.Server = ServerOn(t, proctest.Listen(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isProbe(r) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			b.mu.Lock()
			if !strings.HasPrefix(r.Header.Get("X-Request-Id"), "canary_") { // the handler gets those, as they test it
				b.seen = append(b.seen, Seen{r.Method, r.URL.RequestURI(), r.Header.Clone(), string(body)})
			}
			b.mu.Unlock()
		}
		handler.ServeHTTP(w, r)
	}))
	b.Start()
	return b
}

func isProbe(r *http.Request) bool {
	return isSaltTrial(r) || slices.Contains([]string{"/v1/models", "/health", "/metrics", "/prometheus/metrics", "/props"}, r.URL.Path)
}

// Requests returns the requests so far, other than the gateway's probes.
func (b *Backend) Requests() []Seen {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.seen)
}
