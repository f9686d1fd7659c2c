package router

import "time"

// InFlight is a request that is counted on a replica. It must be ended exactly once.
type InFlight struct {
	replica *Replica
	probes  int // the health checks that it has outlasted, if it is the breaker's trial

	tokens, uncached int
	streamed         bool
	untimed          bool // the time to its first token says nothing of the replica's speed

	waiting     bool      // it has had no first token yet
	prefilledBy time.Time // when the first token should come, if it is not streamed
	firstStep   float64   // the replica's count of steps at the first token

	// since is the reading when it started, and later the one at its first token.
	since odometer
	ahead float64 // tokens to prefill before the first token, its own included
}

// Start counts a request on the replica, which must have capacity. Of the
// prompt's tokens, the replica should hold so many cached.
func (r *Replica) Start(now time.Time, tokens, cached int, streamed bool) *InFlight {
	f := r.start(now, tokens, cached, streamed)
	if r.breaker.state == halfOpen {
		r.breaker.trial = f
	}
	return f
}

// StartMirrored counts a request that another gateway has sent, whether or not there is
// capacity. No speed is learned from it, so Answered must not be called on it.
func (r *Replica) StartMirrored(now time.Time, tokens, cached int, streamed bool) *InFlight {
	f := r.start(now, tokens, cached, streamed)
	f.Discount()
	return f
}

func (r *Replica) start(now time.Time, tokens, cached int, streamed bool) *InFlight {
	f := &InFlight{replica: r, tokens: tokens, uncached: tokens - cached, streamed: streamed, since: r.read(now)}
	f.ahead = r.backlog(now) + float64(f.uncached)
	r.add(now, f)
	return f
}

// FirstToken notes that a stream's prefill is over.
func (f *InFlight) FirstToken(now time.Time) {
	r := f.replica
	f.showedLife(now)
	r.prefilled(now, f)
	if !f.untimed {
		r.speed.learn(work{prefill: f.ahead, steps: 1, context: float64(r.context)}, now.Sub(f.since.at))
	}
	f.since, f.ahead = r.read(now), 0
}

// Discount says that the request waited in the engine's own queue, so that the
// time to its first token is not learned from. Call it before FirstToken.
func (f *InFlight) Discount() { f.untimed = true }

// Answered teaches the replica's speed from a whole answer of so many tokens.
// Call it before End.
func (f *InFlight) Answered(now time.Time, outputTokens int) {
	r := f.replica
	steps := max(1, outputTokens)
	r.speed.learnOutput(steps)
	if f.streamed && !f.waiting {
		steps-- // FirstToken has already learned from the first step
	}
	r.advance(now)
	r.prefilled(now, f)
	done := r.read(now).since(f.since, steps)
	done.prefill = max(done.prefill, f.ahead)
	r.speed.learn(done, now.Sub(f.since.at))
}

// End stops counting the request. Answered says whether it got a whole answer.
func (f *InFlight) End(now time.Time, answered bool) {
	r := f.replica
	r.remove(now, f)
	if answered {
		f.showedLife(now)
		r.Evidence = Evidence{Answers: r.Evidence.Answers + 1}
	} else if r.breaker.trial == f {
		r.breaker.trial = nil // the next request gets a turn, since this one may have been at fault
	}
}

// showedLife notes output from the replica. That passes the breaker's trial, so that
// a long answer does not keep the replica shut.
func (f *InFlight) showedLife(now time.Time) {
	r := f.replica
	r.silent, r.Evidence.Refusals = 0, 0
	r.ShowedLife(now)
	if r.breaker.trial == f {
		r.passTrial()
	}
}
