package router

import (
	"math"
	"time"
)

const (
	// stallCharge weighs the stall of an exposed answer against a wait for a first token.
	stallCharge = 25

	// recomputeCharge weighs a token that some other replica holds. Computing it
	// again takes capacity from the whole pool, and room in a second cache.
	recomputeCharge = 24

	// A replica is swamped, and has no claim on a request, when its load passes
	// swampedFactor times another's plus swampedMargin.
	swampedFactor = 2
	swampedMargin = 16
)

// cost returns the seconds of delay, to the request and to others, of sending
// it to a candidate. docs/routing.md derives the terms.
func (p *pool) cost(now time.Time, c Candidate, tokens int) float64 {
	r := c.Replica
	pace, share := p.paceOf(r), p.shareOf(r)
	batch, uncached := float64(r.inFlight)/share, float64(tokens-c.Cached)

	prefill := uncached * pace.prefill
	if r.swampedBeside(p.lightest) {
		// Otherwise a warm replica's work is so near zero that no batch outweighs it.
		prefill = float64(tokens) * pace.prefill
	}
	wait := r.backlog(now)/share*pace.prefill + prefill

	// A short stall already spoils a short answer, so the harm grows as a root.
	exposed := (float64(r.waiting) + r.young) / share
	stall := stallCharge * exposed * math.Sqrt(prefill*p.step)

	// Its context lengthens its own steps, and those of the rest of the batch.
	decode := p.output * pace.stepWith(float64(r.context)/share+float64(tokens)*(1+batch))

	// What it writes evicts something, and the more recently used in a cache that
	// turns over faster. One being eased in gets no credit for its empty cache.
	evict := uncached * p.prefill * (r.churn/max(1, p.meanChurn) + 1 - share)

	recompute := recomputeCharge * float64(max(0, p.heldElsewhere(batch)-c.Cached)) * p.prefill
	return wait + stall + decode + evict + recompute
}

// heldElsewhere returns how much of the prompt a replica with this batch would
// be wrong to compute again.
func (p *pool) heldElsewhere(batch float64) int {
	if p.holder.Replica.swampedBeside(batch) {
		return p.fallback
	}
	return p.holder.Cached
}

func (r *Replica) swampedBeside(batch float64) bool {
	return float64(r.inFlight) > swampedFactor*batch+swampedMargin
}
