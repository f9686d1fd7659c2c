package dispatch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestASmallRequestDoesNotWaitBehindALargeOneThatIsHeldForItsSize(t *testing.T) {
	for _, small := range []flow{{team: "c", class: "standard"}, {team: "b", class: "standard"}, {team: "c", class: "batch"}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, `{models: {big: {backends: [{url: "http://a", engine: vllm}]}}, classes: {standard: {}}}`,
				map[string]engine.Config{"big": {MaxSequences: 128}})
			send := func(f flow, prompt, output int) *call {
				c := &call{flow: &f, prompt: prompt, output: output, streamed: true, gateway: w.gateways[0]}
				w.running.Go(func() { w.send(c) })
				time.Sleep(200 * time.Millisecond)
				return c
			}
			for range 3 {
				send(flow{team: "a", class: "interactive"}, 100, 2000)
			}
			large, hi := send(flow{team: "b", class: "standard"}, 20_000, 10), send(small, 2, 10)
			w.finish()
			if hi.model == "" || hi.first > time.Second || large.model == "" {
				t.Errorf("%+v: the small one began after %v, and the large one after %v", small, hi.first, large.first)
			}
		})
	}
}

func TestLargeRequestsAreNotStarvedByTheSmallOnesThatPassThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, `{models: {big: {backends: [{url: "http://a", engine: vllm}]}}, classes: {standard: {}}}`,
			map[string]engine.Config{"big": {MaxSequences: 128}})
		send := func(f flow, prompt, output int) {
			w.running.Go(func() {
				w.send(&call{flow: &f, prompt: prompt, output: output, streamed: true, gateway: w.gateways[0]})
			})
		}
		for second := range 30 {
			if second%10 == 0 {
				send(flow{team: "a", class: "interactive"}, 100, 2000)
			}
			time.Sleep(time.Second / 2)
			if send(flow{team: "c", class: "standard"}, 2, 10); second%3 == 0 {
				send(flow{team: "b", class: "standard"}, 20_000, 10)
			}
			time.Sleep(time.Second / 2)
		}
		w.finish()
		for _, c := range w.calls {
			if c.model == "" || c.team == "c" && c.first > 5*time.Second {
				t.Errorf("a call of team %s began after %v and ended after %v, on %q", c.team, c.first, c.last, c.model)
			}
		}
	})
}
