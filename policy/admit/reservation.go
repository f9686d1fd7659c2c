package admit

// Reservation keeps a replica for the first request that waits for it, so that
// none behind takes the capacity as it comes free. It lasts for one round, which is
// one pass through the queues. Rounds count from 1, so the zero Reservation keeps nothing.
//
// A request that waits only because it is large lets much smaller ones by, as a
// batch scheduler backfills. That ends once it is overdue, so that it is not starved.
type Reservation struct {
	round uint64
	// A request may go by if it has fewer tokens to prefill than this, and at least this priority.
	tokens, priority int
	// untilIdle is set if the first request to wait needs the replica idle.
	untilIdle bool
}

// Contender is a waiting request, as a Reservation sees it.
type Contender struct {
	Uncached int // the least that it would have to prefill
	Priority int
	Overdue  bool // it has used up half of its class's max_wait
}

// Reserve keeps the replica for a request that waits because of a shortage.
// What has been reserved earlier in the round stays reserved.
func (r *Reservation) Reserve(round uint64, c Contender, short Shortage) {
	next := Reservation{round: round, untilIdle: short.UntilIdle}
	switch {
	case short.UntilIdle:
		// A higher class keeps the replica from idling, so there is no gain in keeping smaller requests off it.
		next.tokens = c.Uncached * 3 / 4
	case c.Overdue: // nothing may go by
	case short.Reason == NoPrefill || short.Reason == NoPace || short.Reason == NoMemory:
		next.tokens, next.priority = c.Uncached/8, c.Priority
	}
	if r.round == round {
		next.tokens, next.priority = min(next.tokens, r.tokens), max(next.priority, r.priority)
		next.untilIdle = r.untilIdle
	}
	*r = next
}

// Excludes reports whether the replica is kept from a request with so many tokens to prefill.
func (r *Reservation) Excludes(round uint64, uncached, priority int) bool {
	return r.round == round && (uncached >= r.tokens || priority < r.priority)
}

// ExcludesAll reports whether the replica is kept from every request.
func (r *Reservation) ExcludesAll(round uint64) bool { return r.round == round && r.tokens == 0 }

// UntilIdle reports whether the request that the replica is kept for needs it idle.
func (r *Reservation) UntilIdle() bool { return r.untilIdle }
