package gateway

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// BenchmarkDispatch is the time for which a request has the dispatcher's lock.
// Each has a system prompt that every replica comes to hold, and turns of its own.
func BenchmarkDispatch(b *testing.B) {
	for _, size := range []int{20, 200, 1000} {
		b.Run(fmt.Sprint(size, " replicas"), func(b *testing.B) {
			var yaml strings.Builder
			yaml.WriteString("classes: {standard: {}}\nmodels:\n  m:\n    backends:\n")
			for i := range size {
				fmt.Fprintf(&yaml, "      - {url: \"http://gpu-%d\", engine: vllm}\n", i)
			}
			cfg, err := config.Parse("bench.yaml", []byte(yaml.String()), config.Overrides{})
			if err != nil {
				b.Fatal(err)
			}
			blocks := make([]cache.Block, 40)
			for i := range blocks {
				blocks[i] = cache.Block{Hash: uint64(i), Tokens: 64 * (i + 1)}
			}
			replicas := map[config.URL]*replica{}
			for i, backend := range cfg.Models[0].Backends {
				r := newReplica(backend, uint(i), slog.New(slog.DiscardHandler))
				r.load.Probed(router.ProbeAlive)
				r.index.Add(blocks[:20])
				replicas[backend.URL] = r
			}
			var d dispatcher
			snapshot, pools := newSnapshot(cfg, nil)
			d.configure(cfg, pools, replicas)
			class, m := cfg.Classes["standard"], snapshot.models["m"]
			seats := make([]seat, size/2)
			for n := 0; b.Loop(); n++ {
				for i := 20; i < len(blocks); i++ {
					blocks[i].Hash += uint64(len(blocks))
				}
				s := &seats[n%len(seats)]
				if s.member != nil {
					d.release(s, ending{})
				}
				*s, err = d.admit(b.Context(), &ticket{
					place: policy.Place{Class: class.Name, Weight: 1, Arrival: time.Now()},
					class: class, asked: m, form: form{model: m}, streamed: true, prompt: &cache.Fingerprint{Blocks: blocks},
				})
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
