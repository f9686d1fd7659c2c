package router

import (
	"math"
	"time"
)

const (
	// A replica's load counts 1/coldShare times as much when it is new, and
	// comes down to its face value over easeIn.
	easeIn    = 30 * time.Second
	coldShare = 0.1

	// Speeds within this factor of the pool's are noise. Heeding them would tilt
	// a pool of equals.
	sameSpeed = 1.15
)

// pool is what the candidates for one request are like, taken together.
type pool struct {
	pace           // the mean pace, weighted by trust
	output float64 // the mean length of an answer, weighted likewise

	meanContext, meanChurn float64
	warmest                float64

	lightest float64   // the fewest requests in flight, scaled up for a replica that is being eased in
	holder   Candidate // the candidate that holds the most of the prompt
	fallback int       // the most of the prompt that is held by a replica which is not swamped
}

// survey brings the candidates up to now, and sums them up.
func survey(now time.Time, candidates []Candidate) pool {
	p := pool{holder: candidates[0], lightest: math.Inf(1)}
	for _, c := range candidates {
		r := c.Replica
		r.advance(now)
		if r.servingSince.IsZero() {
			r.servingSince = now
		}
		r.warmth = min(max(0, float64(now.Sub(r.servingSince))/float64(easeIn)), 1)
		p.warmest = max(p.warmest, r.warmth)
		p.meanContext += float64(r.context) / float64(len(candidates))
		p.meanChurn += r.churn / float64(len(candidates))
		if c.Cached > p.holder.Cached || c.Cached == p.holder.Cached && r.inFlight < p.holder.Replica.inFlight {
			p.holder = c
		}
	}
	for _, c := range candidates {
		p.lightest = min(p.lightest, float64(c.Replica.inFlight)/p.shareOf(c.Replica))
	}
	for _, c := range candidates {
		if !c.Replica.swampedBeside(p.lightest) {
			p.fallback = max(p.fallback, c.Cached)
		}
	}
	p.pace, p.output = meanSpeed(candidates)
	return p
}

func meanSpeed(candidates []Candidate) (mean pace, output float64) {
	const leastWeight = 1e-9 // so that assumptions count when there is nothing else
	var weights float64
	for _, c := range candidates {
		s := &c.Replica.speed
		weight := s.trust() + leastWeight
		weights += weight
		part := weight / weights
		mean.prefill += part * (s.prefill - mean.prefill)
		mean.step += part * (s.step - mean.step)
		mean.context += part * (s.context - mean.context)
		output += part * (s.output - output)
	}
	return mean, output
}

// paceOf returns the pace to judge a replica by: its own as far as that is
// trusted, and the pool's for the rest. So one that was slow long ago is tried again.
func (p *pool) paceOf(r *Replica) pace {
	trust := r.speed.trust()
	slowness := func(own, usual float64) float64 {
		ratio := 1 + trust*(own/usual-1)
		if ratio < sameSpeed && ratio > 1/sameSpeed {
			return 1
		}
		return ratio
	}
	decode := slowness(r.speed.stepWith(p.meanContext), p.stepWith(p.meanContext))
	return pace{p.prefill * slowness(r.speed.prefill, p.prefill), p.step * decode, p.context * decode}
}

// shareOf returns how much of a full load a replica should carry. It goes by
// how far it lags the warmest, so a pool that starts together is not held back.
func (p *pool) shareOf(r *Replica) float64 {
	return 1 - (1-coldShare)*(p.warmest-r.warmth)
}
