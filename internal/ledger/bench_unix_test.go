//go:build unix

package ledger_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkStore measures a record's whole way, from Append until the ledger
// has it. The figure to read is the process's CPU time, cpu-ns/op.
func BenchmarkStore(b *testing.B) {
	for _, c := range []struct{ teams, callsInTask int }{{10, 0}, {1000, 0}, {1, 1}, {1, 10}} {
		teams, name := c.teams, fmt.Sprint(c.teams, " teams")
		if c.callsInTask > 0 {
			name = fmt.Sprint("tasks of ", c.callsInTask)
		}
		b.Run(name, func(b *testing.B) {
			price, err := meter.BuiltinPrices().Lookup("deepseek-v3")
			check(b, err)
			tokens := meter.Tokens{Prompt: 1000, Cached: 800, Output: 100}
			rates, cost := price.Charge(tokens)
			r := meter.Record{
				Gateway: "gw-1", Key: "sha256:1f2e3d4c", Class: "standard", Endpoint: "/v1/chat/completions",
				ModelRequested: "big", Model: "big", Attempts: 1, Result: meter.Answered, Status: 200, FinishReason: "stop",
				Tokens: tokens, UsageSource: meter.Reported, CacheSource: meter.Reported,
				Queue: 12_345, Total: 1_234_567_891, WithinSLO: meter.Some(true), Price: meter.Some(rates), Cost: meter.Some(cost),
			}
			backends := []string{"gpu-1", "gpu-2", "gpu-3", "gpu-4"}
			s, err := ledger.Open(b.TempDir(), ledgertest.Quiet)
			check(b, err)

			before := cpuTime(b)
			for i := 0; b.Loop(); i++ {
				r.ID = "req_01KJMB7Y2T8Q4V6X" + strconv.Itoa(1e9+i)
				r.Time = ledgertest.Noon.Add(time.Duration(i) * 100 * time.Microsecond)
				r.Team, r.Backend = strconv.Itoa(i%teams), backends[i/teams%len(backends)]
				ttft := time.Duration(1+i*7919%1009) * time.Millisecond // so that the sketches have many bins
				r.Queue, r.Total = ttft/10, 10*ttft
				r.TTFT, r.TBTMean = meter.Some(ttft), meter.Some(ttft/20)
				if c.callsInTask > 0 {
					r.Task = strconv.Itoa(i / c.callsInTask)
				}
				s.Append(&r)
			}
			check(b, s.Close(b.Context()))
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
			if h := s.Health(); h.Backlog+h.Dropped+h.Corrupt > 0 {
				b.Errorf("health: %+v", h)
			}
		})
	}
}
