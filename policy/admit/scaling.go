package admit

import (
	"math"
	"time"
)

const (
	// targetUse leaves a fleet headroom for its bursts.
	targetUse = 0.75
	// demandMemory is the time over which offered work is averaged.
	demandMemory = 20 * time.Second
	// scaleDownAfter is how long fewer replicas must have been enough.
	scaleDownAfter = 5 * time.Minute
)

// Scaler works out how many replicas a pool's traffic calls for. It counts what
// is refused or downshifted too, since that is what more replicas would serve.
// The zero Scaler is ready to use.
type Scaler struct {
	arrivals FadingSum
	cost     float64 // a moving mean of the seconds of one replica's time that a request takes
	answers  int

	desired int
	// lowSince is when fewer replicas first seemed enough, and highest the most needed since then.
	lowSince time.Time
	highest  int
}

// Arrived counts requests, whatever becomes of them.
func (s *Scaler) Arrived(now time.Time, n int) { s.arrivals.Add(now, float64(n), demandMemory) }

// Answered learns from a request that took so much of its replica's time.
func (s *Scaler) Answered(cost time.Duration) {
	const memory = 256
	s.answers = min(s.answers+1, memory)
	s.cost += (cost.Seconds() - s.cost) / float64(s.answers)
}

// Load returns how many replicas the offered work would keep fully busy.
func (s *Scaler) Load(now time.Time) float64 {
	return s.arrivals.Sum(now, demandMemory) / demandMemory.Seconds() * s.cost
}

// Update brings the desired number up to date for a pool with so many usable
// replicas, and should be called every few seconds. It rises at once, to twice
// the pool at most, and falls only to the most that was needed for some minutes.
func (s *Scaler) Update(now time.Time, replicas int) {
	// Replicas that are down, or slow to start, are no reason to want fewer.
	needed := min(max(int(math.Ceil(s.Load(now)/targetUse)), 1), max(2*max(replicas, 1), s.desired))
	if s.desired == 0 {
		s.desired = max(replicas, 1) // a gateway that has just started knows no better
	}
	switch {
	case needed >= s.desired:
		s.desired, s.lowSince = needed, time.Time{}
	case s.lowSince.IsZero():
		s.lowSince, s.highest = now, needed
	case now.Sub(s.lowSince) < scaleDownAfter:
		s.highest = max(s.highest, needed)
	default:
		s.desired, s.lowSince = max(s.highest, needed), time.Time{}
	}
}

// Desired returns the number of replicas as of the last Update.
func (s *Scaler) Desired() int { return s.desired }
