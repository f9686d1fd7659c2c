package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestAPromptThatCannotFitLeavesOthersInTheIndex(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 1000, OutputTokens: 1, KVTokens: 20_000, ContextLength: 4096})
	g := start(t, `models: {m: {backends: [{url: %q, kv_tokens: 20000}]}}`, backend.URL)
	answered(t, g.Post(chatPath, longChat(0)))
	equal(t, "status", g.Post(chatPath, chat("m", strings.Repeat(" the", 25_000))).Status, http.StatusBadRequest)
	if r := g.Record(answered(t, g.Post(chatPath, longChat(0))).ID()); r.ExpectedCached == 0 || r.Tokens.Cached == 0 {
		t.Errorf("%d tokens were expected to hit, and %d did", r.ExpectedCached, r.Tokens.Cached)
	}
}
