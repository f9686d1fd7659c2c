package router

import "time"

// Lease is one request's claim on a replica. It must be released exactly once.
type Lease struct {
	replica *Replica
	probes  int // that it has outlasted, as a trial

	tokens, uncached int
	streamed         bool
	queued           bool // inside the engine, for a seat

	waiting     bool      // for its first token
	prefilledBy time.Time // when that should come, if it is not streamed
	firstStep   float64   // the replica's count of steps when it came

	// since is the last that was seen of it: its dispatch, then its first token.
	since odometer
	ahead float64 // tokens to prefill before the first token, its own included
}

// Lease counts a request against the replica, which must have room. Of the
// prompt's tokens, the replica should hold so many cached.
func (r *Replica) Lease(now time.Time, tokens, cached int, streamed bool) *Lease {
	l := r.lease(now, tokens, cached, streamed)
	if r.breaker.state == halfOpen {
		r.breaker.trial = l
	}
	return l
}

// Mirror counts a request that another gateway has sent, whether or not there is
// room. It is no lesson in speed, and must not be Answered.
func (r *Replica) Mirror(now time.Time, tokens, cached int, streamed bool) *Lease {
	l := r.lease(now, tokens, cached, streamed)
	l.Discount()
	return l
}

func (r *Replica) lease(now time.Time, tokens, cached int, streamed bool) *Lease {
	l := &Lease{replica: r, tokens: tokens, uncached: tokens - cached, streamed: streamed, since: r.read(now)}
	l.ahead = r.backlog(now) + float64(l.uncached)
	r.add(now, l)
	return l
}

// FirstToken notes that a stream's prefill is over.
func (l *Lease) FirstToken(now time.Time) {
	r := l.replica
	l.showedLife(now)
	r.prefilled(now, l)
	if !l.queued {
		r.speed.learn(work{prefill: l.ahead, steps: 1, context: float64(r.context)}, now.Sub(l.since.at))
	}
	l.since, l.ahead = r.read(now), 0
}

// Discount says that the request waited in the engine's own queue, so that the
// time to its first token is no lesson in speed. It comes before FirstToken.
func (l *Lease) Discount() { l.queued = true }

// Answered teaches the replica's speed from a whole answer of so many tokens.
// It comes before Release.
func (l *Lease) Answered(now time.Time, outputTokens int) {
	r := l.replica
	steps := max(1, outputTokens)
	r.speed.learnOutput(steps)
	if l.streamed && !l.waiting {
		steps-- // the first token has had its lesson
	}
	r.advance(now)
	r.prefilled(now, l)
	done := r.read(now).since(l.since, steps)
	done.prefill = max(done.prefill, l.ahead)
	r.speed.learn(done, now.Sub(l.since.at))
}

// Release ends the request, which was answered whole or was not.
func (l *Lease) Release(now time.Time, answered bool) {
	r := l.replica
	r.remove(now, l)
	if answered {
		l.showedLife(now)
		r.Evidence = Evidence{Answers: r.Evidence.Answers + 1}
	} else if r.breaker.trial == l {
		r.breaker.trial = nil // the next request gets a turn, since this one may have been at fault
	}
}

// showedLife ends a trial, so that a long answer does not keep the replica shut.
func (l *Lease) showedLife(now time.Time) {
	r := l.replica
	r.silent, r.Evidence.Refusals = 0, 0
	r.ShowedLife(now)
	if r.breaker.trial == l {
		r.passTrial()
	}
}
