package virtual

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/router"
)

// baseline lets a Rule choose the replica in the router's place.
type baseline struct {
	choice

	rule  Rule
	all   []*replica
	known map[*router.Replica]*replica
}

func newBaseline(rule Rule, replicas []*replica, seed uint64) baseline {
	return baseline{choice: choice{random: rand.New(rand.NewPCG(seed, 0))}, rule: rule, all: replicas, known: map[*router.Replica]*replica{}}
}

// pick is a dispatch.PickFunc.
func (b *baseline) pick(_ time.Time, candidates []router.Candidate, tokens int, _ uint64) int {
	b.tokens, b.candidates, b.replicas = tokens, candidates, b.replicas[:0]
	for _, c := range candidates {
		if b.known[c.Replica] == nil {
			i := slices.IndexFunc(b.all, func(r *replica) bool { return r.inDispatcher.Is(c.Replica) })
			b.known[c.Replica] = b.all[i]
		}
		b.replicas = append(b.replicas, b.known[c.Replica])
	}
	return b.rule.pick(&b.choice)
}

// choice is all that a rule is told of a request. It has no output length.
type choice struct {
	sent   int // how many requests were sent to a replica before it
	tokens int // the estimated length of its prompt

	replicas   []*replica         // those that it could go to
	candidates []router.Candidate // the same replicas, with how much of the prompt each holds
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
			equals++
			if c.random.IntN(equals) == 0 {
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
