package router

import (
	"math"
	"time"
)

// These weights and youthSteps were tuned on the replay's workloads, with other seeds than
// the published runs use. They are ratios, so they do not depend on an engine's speed.
const (
	// stallCharge weighs the stall of an exposed answer against a wait for a first token.
	stallCharge = 25

	// recomputeCharge weighs a token that some other replica holds. Computing it
	// again takes capacity from the whole pool, and space in a second cache.
	recomputeCharge = 24

	// A replica is swamped, and gets no credit for its cache, when its load passes
	// swampedFactor times another's plus swampedMargin.
	swampedFactor = 2
	swampedMargin = 16
)

// cost returns the seconds of delay, to the request and to others, of sending
// it to a candidate. It is the sum of five terms:
//
//   - wait: the request's own time to its first token;
//   - stall: the harm that its prefill does to the answers beside it;
//   - decode: its own decoding, and what its context adds to the others' steps;
//   - evict: what it pushes out of the cache, which keeps all caches turning over alike;
//   - recompute: the tokens that another replica holds and this one does not.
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

	// An answer is exposed if it has no first token yet, or is young. A long one absorbs a stall.
	// A short stall already spoils a short answer, so the harm grows as a root.
	exposed := (float64(r.waiting) + r.young) / share
	stall := stallCharge * exposed * math.Sqrt(prefill*p.step)

	// Its context lengthens its own steps, and those of the rest of the batch.
	decode := p.output * pace.stepWith(float64(r.context)/share+float64(tokens)*(1+batch))

	// What the request writes to the cache evicts something else. In a cache that turns over
	// faster, that was used more recently. A replica being eased in gets no credit for its empty cache.
	evict := uncached * p.prefill * (r.churn/max(1, p.meanChurn) + 1 - share)

	recompute := recomputeCharge * float64(max(0, p.heldElsewhere(batch)-c.Cached)) * p.prefill
	return wait + stall + decode + evict + recompute
}

// heldElsewhere returns how much of the prompt is held by a replica that could take
// the request instead of one with this batch.
func (p *pool) heldElsewhere(batch float64) int {
	if p.holder.Replica.swampedBeside(batch) {
		return p.fallback
	}
	return p.holder.Cached
}

// swampedBeside reports whether the load is far greater than that of a replica with this batch.
func (l *load) swampedBeside(batch float64) bool {
	return float64(l.inFlight) > swampedFactor*batch+swampedMargin
}
