package virtual

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/sluice-gateway/sluice/router"
)

// choice is all that a rule is told of a request. It has no output length.
type choice struct {
	now    time.Time
	serial int // requests before it
	tokens int // estimated
	key    uint64

	replicas   []*replica
	candidates []router.Candidate // in the same order
	random     *rand.Rand
}

// lowest returns the replica with the lowest cost, and one at random among equals.
func (c *choice) lowest(cost func(r *replica, cached int) float64) int {
	chosen, lowest, equals := 0, math.Inf(1), 0
	for i, r := range c.replicas {
		switch value := cost(r, c.candidates[i].Cached); {
		case value < lowest:
			chosen, lowest, equals = i, value, 1
		case value == lowest:
			if equals++; c.random.IntN(equals) == 0 {
				chosen = i
			}
		}
	}
	return chosen
}

// span returns the least and the most of a measure over the replicas.
func (c *choice) span(measure func(r *replica, cached int) int) (least, most float64) {
	least, most = math.Inf(1), math.Inf(-1)
	for i, r := range c.replicas {
		value := float64(measure(r, c.candidates[i].Cached))
		least, most = min(least, value), max(most, value)
	}
	return least, most
}
