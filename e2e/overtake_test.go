//go:build unix

package e2e

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	backlog    = 32
	overtakers = 6
)

// TestInteractiveCallsOvertakeABacklogOnVLLM leaves the gateway to find out that the engine runs four sequences.
func TestInteractiveCallsOvertakeABacklogOnVLLM(t *testing.T) {
	e := startEngine(t, vllm, "--max-num-seqs", "4")
	// An engine's first answer is far slower than the rest, which would count against whichever run came first.
	sendBacklog(t, e.url, 0, 1)
	direct := sendBacklog(t, e.url, 1, backlog)
	g := newSite(t, `
models:
  tiny: {backends: [{url: %q}]}
teams:
  chat: {keys: [chat], classes: [interactive]}
  jobs: {keys: [jobs], classes: [batch]}`, e.url).serve()
	through := sendBacklog(t, g.url, 2, backlog)

	direct.log(t, "straight to vLLM")
	through.log(t, "through the gateway")
	for i := range overtakers {
		if n := direct.overtaken(i); n > 4 {
			t.Errorf("with no gateway call %d overtook %d, so the engine was not put to the test", i, n)
		}
		// Only the few that the gateway has let into the engine may begin first.
		if passed, behind := through.overtaken(i), through.waitedBehind(i); passed == 0 || behind > 4 {
			t.Errorf("call %d overtook %d batch calls, and waited while %d began", i, passed, behind)
		}
	}
}

// race is a backlog of batch calls, and the interactive calls that came after it.
type race struct{ batch, interactive []result.Observation }

func sendBacklog(t *testing.T, url string, seed uint64, calls int) race {
	source := func(key string, w workload.Workload) replay.Source {
		return replay.Source{Workload: w, URLs: []string{url}, Model: "tiny", Key: key, IgnoreEOS: true}
	}
	batch := workload.Uniform{Requests: calls, PerSecond: 200, QuestionTokens: 20, OutputTokens: 100}.Workload(2 * seed)
	interactive := workload.Uniform{Requests: overtakers, PerSecond: 1, QuestionTokens: 20, OutputTokens: 10}.Workload(2*seed + 1)
	for i := range interactive {
		interactive[i].Start = time.Second/2 + time.Duration(i)*time.Second/4
	}
	outcomes, err := replay.Run(t.Context(), replay.Options{}, source("jobs", batch), source("chat", interactive))
	if err != nil {
		t.Fatal(err)
	}
	for _, some := range outcomes {
		if s := result.Summarize("", some, result.Terms{}); s.Answered != s.Requests {
			t.Fatalf("%s: %v", url, s.Problems)
		}
	}
	return race{outcomes[0], outcomes[1]}
}

// begunBy counts the batch calls that had their first token by a time.
func (r race) begunBy(at time.Duration) (n int) {
	for _, o := range r.batch {
		if o.Sent+o.TTFT <= at {
			n++
		}
	}
	return n
}

func (r race) overtaken(call int) int {
	return len(r.batch) - r.begunBy(r.interactive[call].Sent+r.interactive[call].TTFT)
}

func (r race) waitedBehind(call int) int {
	return len(r.batch) - r.overtaken(call) - r.begunBy(r.interactive[call].Sent)
}

func (r race) log(t *testing.T, how string) {
	var end time.Duration
	for _, o := range r.batch {
		end = max(end, o.Sent+o.Total)
	}
	t.Logf("%s, the backlog took %v", how, end.Round(100*time.Millisecond))
	for i, o := range r.interactive {
		t.Logf("  call %d: first token after %v, behind %d batch calls and ahead of %d", i, o.TTFT.Round(time.Millisecond), r.waitedBehind(i), r.overtaken(i))
	}
}
