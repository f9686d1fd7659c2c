package router

import (
	"slices"
	"time"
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
	p := survey(now, candidates)
	chosen, lowest := 0, score{}
	for i, c := range candidates {
		s := score{busy: now.Before(c.Replica.busyUntil), cost: p.cost(now, c, tokens), tie: rendezvous(key, c.Replica.id)}
		if i == 0 || s.below(lowest) {
			chosen, lowest = i, s
		}
	}
	// Timings are noisy, and must not cost a conversation its cache on a replica with nothing else to do.
	const noiseShare = 32 // a difference below 1/32 of the prompt is ignored
	if h := p.holder; h.Replica.inFlight == 0 && !now.Before(h.Replica.busyUntil) && h.Cached-candidates[chosen].Cached > tokens/noiseShare {
		return slices.Index(candidates, h)
	}
	return chosen
}

type score struct {
	busy bool // it has asked for a pause, and is the last resort
	cost float64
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
