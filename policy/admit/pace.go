package admit

import (
	"math"
	"slices"
	"time"
)

const (
	// Answers are kept within these shares of their objective. A class that yields
	// stops sooner, which leaves the difference to the classes above it.
	paceShare         = 0.94
	yieldingPaceShare = 0.84
	// An objective is not protected if even an idle engine uses this share of it.
	hopelessShare = 0.75
	// countEvery limits how often the gate walks all of a replica's requests.
	countEvery = 4 * time.Millisecond
)

// pace keeps the answers under way within their objectives for the time between
// tokens. A prefill stalls them all. Each answer has some time in hand, because it is
// ahead of its objective and will gain more with the tokens that it has yet to make.
// The least time that any has in hand is the prefill that the replica can bear.
type pace struct {
	idleStep, step time.Duration

	// steps counts the engine's steps, as its streams show them, or else by estimate.
	steps   float64
	shown   int // the steps that streams showed, with no estimates
	counted time.Time

	// bearable caches the last result of bearableStall for a moment.
	bearable    time.Duration
	bearableAt  time.Time
	bearableFor paceKey
}

type paceKey struct {
	priority int
	yields   bool
}

// IdleStep returns the time between tokens when the replica last had a single request.
func (p *pace) IdleStep() time.Duration { return p.idleStep }

// StreamSteps returns how many of the engine's steps its streams have shown.
func (g *Gate) StreamSteps(now time.Time) int {
	g.count(now)
	return g.shown
}

// count brings the steps up to now, and begins the unstreamed requests whose first token is due.
func (g *Gate) count(now time.Time) {
	passed := now.Sub(g.counted)
	if passed < countEvery {
		return
	}
	var made int32
	var stalled time.Duration
	streaming := false
	for _, p := range g.inFlight {
		if p.work.showsTokens() && p.state == running {
			tokens := p.Tokens.Load()
			made, streaming, p.seenTokens = max(made, tokens-max(p.seenTokens, 1)), true, tokens
		} else if end := p.entered.Add(p.due); p.began.IsZero() {
			stalled += max(min(end.Sub(g.counted), passed)-max(end.Add(-p.prefill).Sub(g.counted), 0), 0)
		}
	}
	if streaming {
		g.steps, g.shown = g.steps+float64(made), g.shown+int(made)
	} else if g.step > 0 {
		g.steps += float64(max(passed-stalled, 0)) / float64(g.step)
	}
	g.counted = now
	for _, p := range g.inFlight {
		if !p.work.Streamed && p.began.IsZero() && now.Sub(p.entered) >= p.due {
			p.began, p.beganAt = now, g.steps
		}
	}
}

// checkPace returns about how long the work must wait for the answers under way, or 0.
func (g *Gate) checkPace(now time.Time, w *Work, f Forecast, m Margin) time.Duration {
	share := paceShare
	if m.Yields {
		share = yieldingPaceShare
	}
	if asked := (paceKey{w.Priority, m.Yields}); asked != g.bearableFor || now.Sub(g.bearableAt) >= countEvery {
		g.count(now)
		g.bearable, g.bearableAt, g.bearableFor = g.bearableStall(now, w.Priority, share, f), now, asked
	}
	bearable, needed, gain := g.bearable, f.Prefill+m.Spare, f.Step
	if g.protects(m.TBT) {
		// An answer that comes next must be able to keep to its objective too.
		gain = scale(m.TBT, share) - f.Step
		if gain <= 0 {
			return time.Duration(m.Output) * f.Step
		}
		// A long prompt must not wait for ever. Streams still advance, slowly, between its chunks.
		needed = min(needed, gain*time.Duration(m.Output)/2)
	}
	if bearable >= needed {
		return 0
	}
	return max(scale(needed-bearable, float64(f.Step)/float64(gain)), 1)
}

func (p *pace) protects(objective time.Duration) bool {
	return objective > 0 && p.idleStep < scale(objective, hopelessShare)
}

// bearableStall returns the stall that all answers of at least a priority can still bear.
func (g *Gate) bearableStall(now time.Time, priority int, share float64, f Forecast) time.Duration {
	least := time.Duration(math.MaxInt64 / 2)
	var behind time.Duration // the prefill that entered after p
	for _, p := range slices.Backward(g.inFlight) {
		stall := min(behind, f.Backlog)
		behind += p.prefill
		if p.work.Priority < priority || !g.protects(p.work.TBT) {
			continue
		}
		made, spent := 0.0, time.Duration(0)
		if !p.began.IsZero() {
			made, spent, stall = g.steps-p.beganAt, now.Sub(p.began), f.Backlog
			if p.work.showsTokens() {
				made = float64(p.Tokens.Load() - 1)
			}
		}
		// An answer that has outlasted the usual length may end at any moment.
		const fewMore = 2
		left := max(float64(p.work.Output)-made, min(fewMore, float64(p.work.Output)))
		took := spent + stall + scale(f.Step, left)
		if took <= scale(p.work.TBT, 1.25*(made+left)) { // otherwise it will miss its objective anyway
			least = min(least, scale(p.work.TBT, share*(made+left))-took)
		}
	}
	return least
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
