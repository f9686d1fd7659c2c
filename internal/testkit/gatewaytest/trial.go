package gatewaytest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
)

// isSaltTrial reports whether the gateway has sent a request to find out what cache_salt does.
func isSaltTrial(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("X-Request-Id"), engine.TrialIDPrefix)
}

// WithoutTemplate answers probes of the chat template as an engine that lacks their routes.
func WithoutTemplate(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("X-Request-Id"), engine.TemplateProbeIDPrefix) {
			http.NotFound(w, r)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// saltedCache answers salt trials as an engine that honours the salt on every route.
type saltedCache struct{ bodies sync.Map }

func (c *saltedCache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	cached := 0
	if _, seen := c.bodies.LoadOrStore(string(body), true); seen {
		cached = 128
	}
	fmt.Fprintf(w, `{"usage":{"prompt_tokens":150,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":%d}}}`, cached)
}
