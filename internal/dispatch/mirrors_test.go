package dispatch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const updateLag = 3 * time.Millisecond

func TestThreeGatewaysWeatherAFloodAsOne(t *testing.T) {
	capacity, length := slotBound.capacity, 40*time.Second
	flood := func(lag time.Duration) (share, batch float64) {
		synctest.Test(t, func(t *testing.T) {
			w := slotBound.world(t, "", "limits: {queue: 30}")
			w.spreadOver(3, lag)
			w.play(slotBound.flow("a", "interactive", steady(0.4*capacity)), length, 2)
			w.play(slotBound.flow("b", "batch", steady(2*capacity)), length, 3)
			w.finish()
			share = w.share(interactive, inSLO)
			batch = w.count(func(c *call) bool { return !interactive(c) && c.model != "" && c.at+c.last < length }) / length.Seconds()
		})
		return share, batch
	}
	share, batch := flood(updateLag)
	atLeast(t, "the share in SLO", share, 0.98)
	atLeast(t, "batch's share of what is left", batch/(0.6*capacity), 0.8)
	// Goroutines that wake together run in any order. With no updates the share is about
	// 0.93, but a lucky run is far better, so the control is the mean of several.
	const runs = 4
	var sum float64
	for range runs {
		share, _ = flood(0)
		sum += share
	}
	atMost(t, "the mean share in SLO with no updates", sum/runs, 0.97)
}

func TestAGatewayThatComesLateGetsItsTurnsOnAFullReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, `models: {big: {backends: [{url: "http://a", engine: vllm, max_concurrency: 8}]}}`, map[string]engine.Config{"big": {}})
		w.spreadOver(2, updateLag)
		for at := range 1200 {
			// The first is overloaded from the start, and the second gets half the traffic after a second.
			c := &call{flow: &flow{team: "a", class: "batch"}, gateway: w.gateways[min(at/200, 1)*at%2], prompt: 20, output: 3 + at%4, streamed: true}
			c.at = time.Since(w.start)
			w.running.Go(func() { w.send(c) })
			time.Sleep(5 * time.Millisecond)
		}
		w.finish()
		var waited [2]time.Duration
		for _, c := range w.calls[len(w.calls)-2:] {
			waited[slices.Index(w.gateways, c.gateway)] = c.first
		}
		atLeast(t, "the last wait, in seconds", waited[0].Seconds(), 2)
		atMost(t, "the difference in the gateways' last waits, in seconds", (waited[0] - waited[1]).Abs().Seconds(), 0.5)
	})
}
