package dispatch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestALongPromptWaitsForTheReplicaThatHoldsIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name          string
		held, ahead   int // of its 60,000 tokens, and in the prompt that the holder is busy with
		holder, waits bool
	}{
		{"most of it is held", 59_000, 20_000, true, true},
		{"the wait would use up its slack", 59_000, 60_000, true, false},
		{"little of it is held", 500, 20_000, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, `{models: {big: {backends: [{url: "http://a", engine: vllm}, {url: "http://b", engine: vllm}]}}, classes: {standard: {}}}`,
				map[string]engine.Config{"big": {}})
			g, class := w.gateways[0], w.config.Classes["standard"]
			admit := func(home string, blocks ...cache.Block) *Assignment {
				r := g.request("standard", blocks...)
				r.Home = home
				a, err := g.Admit(t.Context(), r, nil)
				if err != nil {
					t.Fatal(err)
				}
				return &a
			}
			history := cache.Block{Hash: 1, Tokens: c.held}
			admit("a:80", history).Release(Result{})
			// Another prompt shuts the holder for its prefill, and never begins.
			busy, asked := admit("a:80", cache.Block{Hash: 2, Tokens: c.ahead}), time.Now()
			next := admit("", history, cache.Block{Hash: 3, Tokens: 60_000})
			if waited := time.Since(asked); (next.Name == "a:80") != c.holder || (waited > 0) != c.waits || waited > class.SLO.TTFT/2 {
				t.Errorf("%s: it went to %s after %v", c.name, next.Name, waited)
			}
			busy.Release(Result{})
			next.Release(Result{})
			w.finish()
		})
	}
}
