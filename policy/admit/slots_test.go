package admit

import (
	"testing"
	"time"
)

// The forecast is far too slow, as a new gateway's is, so the clock would not call the fifth late for seconds.
func TestTheLimitIsFoundByCountingTheOtherStreamsSteps(t *testing.T) {
	const step = 20 * time.Millisecond
	work, slow := Work{Streamed: true, Tokens: 500, Output: 64}, Forecast{Prefill: 2 * time.Second, Step: step}
	for _, othersGoOn := range []bool{true, false} {
		var g Gate
		now := noon
		var running []*InFlight
		for range 4 {
			p := g.Enter(now, &work, slow, 0)
			now = now.Add(2 * step)
			p.Tokens.Add(1)
			g.FirstToken(now, p)
			running = append(running, p)
		}
		fifth := g.Enter(now, &work, slow, 0)
		for range 20 {
			now = now.Add(step)
			for _, p := range running {
				if othersGoOn {
					p.Tokens.Add(1)
				}
			}
		}
		// Streams that stand still may only be stalled by its prefill.
		same(t, "held for want of proof", g.Check(now, &work, slow, Margin{Backlog: time.Minute}).Reason == Unproven, othersGoOn)
		g.Leave(now, running[0], true)
		same(t, "it waited for a slot", g.FirstToken(now.Add(2*step), fifth), othersGoOn)
		same(t, "the limit is four", g.Slots() == 4, othersGoOn)
	}
}
