package dispatch

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/policy/admit"
)

// shape is some engines and their traffic. They are slow and the answers short, to keep the tests quick.
type shape struct {
	name           string
	engine         engine.Config
	prompt, output int
	unstreamed     float64
	// capacity is the most answers in SLO that the engines sustain in a second, with traffic sent straight to them.
	capacity float64
}

var (
	prefillBound = shape{"bound by prefill", engine.Config{PrefillRate: 2000, ChunkTokens: 256}, 200, 60, 0.5, 14.5}
	slotBound    = shape{"bound by slots", engine.Config{MaxSequences: 10, StepTime: 30 * time.Millisecond}, 50, 50, 0, 11.5}
)

func (s shape) world(t *testing.T, degradeTo, more string) *world {
	small := s.engine
	small.Speed = 5
	return newWorld(t, fmt.Sprintf(`
models:
  big: {backends: [{url: "http://a", engine: vllm}, {url: "http://b", engine: vllm}], degrade_to: [%s]}
  small: {backends: [{url: "http://c", engine: vllm}]}
classes: {interactive: {}}
%s`, degradeTo, more), map[string]engine.Config{"big": s.engine, "small": small})
}

func (s shape) flow(team, class string, rate func(time.Duration) float64) flow {
	return flow{team: team, class: class, rate: rate, prompt: s.prompt, output: s.output, unstreamed: s.unstreamed}
}

func between(from, to float64) func(*call) bool {
	return func(c *call) bool { return c.at.Seconds() >= from && c.at.Seconds() < to }
}

func interactive(c *call) bool { return c.class == "interactive" }
func downshifted(c *call) bool { return c.model == "small" }

// descents returns the changes to a lower level.
func (w *world) descents() []audit.Entry {
	rank := func(level string) int { return slices.Index(policy.OrderLevels, policy.Level(level)) }
	return slices.DeleteFunc(slices.Clone(w.levels), func(e audit.Entry) bool { return rank(e.Level) > rank(e.From) })
}

func atLeast(t *testing.T, what string, got, least float64) {
	t.Helper()
	if got < least {
		t.Errorf("%s is %.3f, want %g or more", what, got, least)
	}
}

func atMost(t *testing.T, what string, got, most float64) {
	t.Helper()
	if got > most {
		t.Errorf("%s is %.3f, want %g or less", what, got, most)
	}
}

// The runs are long because a short one ends before the engines' queues have grown, and reads up to a tenth high.
func TestEachShapeHasItsStatedCapacity(t *testing.T) {
	const length = 150 * time.Second
	for _, s := range []shape{prefillBound, slotBound} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var best float64
			for _, rate := range []float64{s.capacity, 1.1 * s.capacity} {
				synctest.Test(t, func(t *testing.T) {
					w := s.world(t, "", "")
					w.direct = true
					w.play(s.flow("a", "interactive", steady(rate)), length, 1)
					w.finish()
					best = max(best, rate*w.share(interactive, inSLO))
				})
			}
			atMost(t, "the error in the capacity", math.Abs(best/s.capacity-1), 0.05)
		})
	}
}

func TestOverloadOnAFakeClock(t *testing.T) {
	for _, s := range []shape{prefillBound, slotBound} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { floodScenario(t, s) })
			synctest.Test(t, func(t *testing.T) { surgeWithASmallModel(t, s) })
			synctest.Test(t, func(t *testing.T) { surgeWithoutOne(t, s) })
		})
	}
}

func floodScenario(t *testing.T, s shape) {
	for _, direct := range []bool{false, true} {
		w, length := s.world(t, "", "limits: {queue: 100}"), 60*time.Second
		if w.direct = direct; direct {
			length = 10 * time.Second
		}
		w.play(s.flow("a", "interactive", steady(0.4*s.capacity)), length, 2)
		w.play(s.flow("b", "batch", steady(2*s.capacity)), length, 3)
		w.finish()
		if direct {
			atMost(t, "flood: the share in SLO with no gateway", w.share(interactive, inSLO), 0.5)
			continue
		}
		perSecond := func(class string) float64 {
			return w.count(func(c *call) bool { return c.class == class && c.model != "" && c.at+c.last < length }) / length.Seconds()
		}
		atLeast(t, "flood: the share in SLO", w.share(interactive, inSLO), 0.99)
		atLeast(t, "flood: batch's share of what is left", perSecond("batch")/(s.capacity-perSecond("interactive")), 0.8)
	}
}

// surge sends three times the capacity from second 10 to second 25.
func surge(w *world, s shape, length time.Duration) {
	w.play(s.flow("a", "interactive", func(at time.Duration) float64 {
		if between(10, 25)(&call{at: at}) {
			return 3 * s.capacity
		}
		return 0.4 * s.capacity
	}), length, 4)
	w.finish()
}

func surgeWithASmallModel(t *testing.T, s shape) {
	w := s.world(t, "small", "")
	surge(w, s, 70*time.Second)
	atLeast(t, "surge: the share in SLO", w.share(interactive, inSLO), 0.97)
	atMost(t, "surge: the share downshifted", w.share(between(10, 25), downshifted), 1.2*2/3)
	atMost(t, "surge: the share downshifted 30 s later", w.share(between(55, 70), downshifted), 0)
	// Goroutines that wake together run in any order, and in some a burst fills the small model too, and a call is shed.
	descents := w.descents()
	upAndDown := len(descents) == 1 && w.levels[0].Level == "downshift" && descents[0].Time.Equal(w.levels[len(w.levels)-1].Time)
	if !upAndDown || w.levels[0].Signals.ExpectedWaitMS == 0 {
		t.Errorf("the levels were %+v", w.levels)
	}
}

func surgeWithoutOne(t *testing.T, s shape) {
	w := s.world(t, "", "")
	surge(w, s, 30*time.Second)
	during := between(10, 25)
	atLeast(t, "shedding: answers in SLO over capacity", w.count(func(c *call) bool { return during(c) && c.inSLO })/15/s.capacity, 0.85)
	refused := func(c *call) bool { return c.model == "" }
	atLeast(t, "shedding: the share of refusals within a second", w.share(refused, func(c *call) bool { return c.last < time.Second }), 0.95)
}

func TestASwingingLoadLowersTheLevelAtMostOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shape{engine: engine.Config{MaxSequences: 2, StepTime: 50 * time.Millisecond}, prompt: 10, output: 10} // about 8 a second
		w := s.world(t, "small", "")
		// The swings are a few seconds long, with a lull now and then that is just long enough to come down in.
		w.play(s.flow("a", "interactive", func(at time.Duration) float64 {
			if at%(45*time.Second) > 20*time.Second {
				return 1
			}
			return 8 + 6*math.Sin(at.Seconds())
		}), 10*time.Minute, 5)
		w.finish()
		descents := w.descents()
		atLeast(t, "descents", float64(len(descents)), 3)
		for i := 1; i < len(descents); i++ {
			atLeast(t, "the minutes between two descents", descents[i].Time.Sub(descents[i-1].Time).Minutes(), 1)
		}
	})
}

func TestBackloggedTeamsShareByWeightAndALightOneStaysInSLO(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := prefillBound.world(t, "", "teams: {short: {keys: [s], weight: 2}, long: {keys: [l]}, light: {keys: [i]}}")
		const length = time.Minute
		w.play(flow{team: "short", class: "standard", rate: steady(40), prompt: 100, output: 20}, length, 6)
		w.play(flow{team: "long", class: "standard", rate: steady(6), prompt: 1000, output: 20}, length, 7)
		w.play(flow{team: "light", class: "standard", rate: steady(1), prompt: 200, output: 20}, length, 8)
		w.finish()
		service := map[string]float64{}
		for _, c := range w.calls {
			if c.model != "" && c.at+c.first > 10*time.Second && c.at+c.first < length {
				service[c.team] += float64(admit.Service(c.prompt, c.output))
			}
		}
		atMost(t, "the error in the teams' shares", math.Abs(service["short"]/service["long"]/2-1), 0.1)
		atLeast(t, "the light team's share in SLO", w.share(func(c *call) bool { return c.team == "light" }, inSLO), 0.99)
	})
}
