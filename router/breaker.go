package router

import "time"

const (
	// An open breaker lets one request through after the pause.
	breakerPause = 5 * time.Second
	// That request has passed once it has outlasted so many successful health checks.
	trialProbes = 3
)

// The states of a breaker.
const (
	closed   = "closed"
	open     = "open"
	halfOpen = "half-open"
)

// breaker keeps requests off a replica that has been shown to fail them. It does
// not count failures itself, since a failure may be its request's: see Evidence.
type breaker struct {
	state    string
	openedAt time.Time
	trial    *InFlight // the one request that is let through while it is half open
	onChange func(state string)
}

func (b *breaker) current(now time.Time) string {
	if b.state == open && now.Sub(b.openedAt) > breakerPause {
		b.become(halfOpen)
	}
	return b.state
}

func (b *breaker) become(state string) {
	b.trial = nil
	if b.state != state {
		b.state = state
		b.onChange(state)
	}
}

// Trip opens the breaker.
func (r *Replica) Trip(now time.Time) {
	r.breaker.openedAt = now
	r.breaker.become(open)
}

// Breaker returns the breaker's state: closed, open or half-open. It is open for as long as the replica is hung.
func (r *Replica) Breaker(now time.Time) string {
	if r.hung {
		return open
	}
	return r.breaker.current(now)
}

// passTrial closes the breaker, and has the replica eased in again.
func (r *Replica) passTrial() {
	r.breaker.become(closed)
	r.servingSince = time.Time{}
}
