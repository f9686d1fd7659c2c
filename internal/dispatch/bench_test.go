package dispatch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache"
)

// BenchmarkDispatch is the time for which a request has the dispatcher's lock.
// Each has a system prompt that every replica comes to hold, and turns of its own.
func BenchmarkDispatch(b *testing.B) {
	for _, size := range []int{20, 200, 1000} {
		b.Run(fmt.Sprint(size, " replicas"), func(b *testing.B) {
			var yaml strings.Builder
			yaml.WriteString("classes: {standard: {}}\nmodels:\n  big:\n    backends:\n")
			for i := range size {
				fmt.Fprintf(&yaml, "      - {url: \"http://gpu-%d\", engine: vllm}\n", i)
			}
			g := newGateway(b, parse(b, yaml.String()), Options{})
			blocks := make([]cache.Block, 40)
			for i := range blocks {
				blocks[i] = cache.Block{Hash: uint64(i), Tokens: 64 * (i + 1)}
			}
			for _, r := range g.topology.Replicas {
				r.index.Add(blocks[:20])
			}
			inFlight := make([]Assignment, size/2)
			for n := 0; b.Loop(); n++ {
				for i := 20; i < len(blocks); i++ {
					blocks[i].Hash += uint64(len(blocks))
				}
				a := &inFlight[n%len(inFlight)]
				if a.Endpoint != nil {
					a.Release(Result{})
				}
				var err error
				*a, err = g.Admit(b.Context(), g.request("standard", blocks...), nil)
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
