package router

import "time"

const (
	// recomputeCharge weighs a token that some other replica holds. Computing it
	// again delays this request, and also evicts something from a second cache.
	recomputeCharge = 16

	// A replica is swamped, and has no claim on a request, when its load passes
	// swampedFactor times another's plus swampedMargin.
	swampedFactor = 2
	swampedMargin = 16
)

// Candidate is a replica that could take a request.
type Candidate struct {
	Replica *Replica
	Cached  int // the tokens of this prompt that it should hold
}

// Pick returns the index of the best of one or more candidates for a prompt of
// so many tokens. Equal ones are told apart by a rendezvous hash of the key, so
// that gateways which share nothing still agree.
func Pick(now time.Time, candidates []Candidate, tokens int, key uint64) int {
	holder, lightest := candidates[0], candidates[0].Replica.inFlight
	for _, c := range candidates[1:] {
		lightest = min(lightest, c.Replica.inFlight)
		if c.Cached > holder.Cached || c.Cached == holder.Cached && c.Replica.inFlight < holder.Replica.inFlight {
			holder = c
		}
	}
	chosen, lowest := 0, score{}
	for i, c := range candidates {
		r := c.Replica
		work := r.Pending(now) + tokens - c.Cached + recomputeCharge*(bestHeld(candidates, holder, r)-c.Cached)
		if r.inFlight > swampedAbove(lightest) {
			// Otherwise a warm replica's work is so near zero that no batch outweighs it.
			work += c.Cached
		}
		s := score{busy: now.Before(r.busyUntil), cost: max(1, work) * (r.inFlight + 1), tie: rendezvous(key, r.id)}
		if i == 0 || s.below(lowest) {
			chosen, lowest = i, s
		}
	}
	return chosen
}

func swampedAbove(otherLoad int) int { return swampedFactor*otherLoad + swampedMargin }

// bestHeld returns the most that any replica holds of the prompt, leaving out
// those that are swamped in comparison with r.
func bestHeld(candidates []Candidate, holder Candidate, r *Replica) int {
	limit := swampedAbove(r.inFlight)
	if holder.Replica.inFlight <= limit {
		return holder.Cached
	}
	best := 0
	for _, c := range candidates {
		if c.Replica.inFlight <= limit {
			best = max(best, c.Cached)
		}
	}
	return best
}

type score struct {
	busy bool // it has asked for a pause, and is the last resort
	cost int
	tie  uint64
}

func (s score) below(other score) bool {
	switch {
	case s.busy != other.busy:
		return other.busy
	case s.cost != other.cost:
		return s.cost < other.cost
	}
	return s.tie < other.tie
}

// rendezvous mixes a key with a replica's id, by SplitMix64's last steps.
func rendezvous(key, id uint64) uint64 {
	x := key ^ id
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
