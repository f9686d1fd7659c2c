package router

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// A replica that does not answer probes is down after so many in a row.
const silentProbes = 3

// Replica is the live state of one engine. It starts down, until its first probe.
type Replica struct {
	// Limit is the most requests that may be in flight; 0 is no limit.
	Limit int
	// Suspended keeps new requests waiting for a moment, while the replica is being tested.
	Suspended bool
	Evidence  Evidence

	id uint64

	drained bool
	up      bool
	silent  int // probes in a row that timed out, with no other sign of life

	breaker   breaker
	busyUntil time.Time

	vitals
	load
	// servingSince is when it was first a candidate after coming up, or zero until then.
	servingSince time.Time
	warmth       float64 // how far it has been eased in, from 0 to 1, as of the last survey
}

// NewReplica returns the state of the replica at address. It calls onBreaker
// with each new state of its breaker.
func NewReplica(address string, onBreaker func(state string)) *Replica {
	return &Replica{id: xxhash.Sum64String(address), load: load{speed: assumedSpeed}, breaker: breaker{state: closed, onChange: onBreaker}}
}

// Probe is the result of a health check.
type Probe uint8

// The results of a health check.
const (
	ProbeAlive  Probe = iota
	ProbeDead         // it refused the connection, or said that it is unwell
	ProbeSilent       // it did not answer in time, as an engine under load may not
)

// Probed takes in the result of a health check.
func (r *Replica) Probed(result Probe) {
	if !r.up {
		r.servingSince = time.Time{}
	}
	if result == ProbeSilent {
		r.silent++
		r.up = r.up && r.silent < silentProbes
		return
	}
	r.up, r.silent = result == ProbeAlive, 0
	// A long answer shows no sign of life unless it is streamed, and must not keep the replica shut.
	if trial := r.breaker.trial; trial != nil && r.up {
		trial.probes++
		if trial.probes == trialProbes {
			r.passTrial()
		}
	}
}

// Restarted has the replica eased in again, after a restart that no probe saw.
func (r *Replica) Restarted() { r.servingSince = time.Time{} }

// Up reports whether the replica passes its health checks.
func (r *Replica) Up() bool { return r.up }

// SetDrained takes the replica out of service, or has it eased in again.
func (r *Replica) SetDrained(drained bool) {
	r.drained = drained
	if drained {
		r.servingSince = time.Time{}
	}
}

// Sound reports whether the replica could serve, were it not drained.
func (r *Replica) Sound(now time.Time) bool { return r.up && r.Breaker(now) != open }

// Usable reports whether the replica is worth waiting for.
func (r *Replica) Usable(now time.Time) bool { return !r.drained && r.Sound(now) }

// HasCapacity reports whether the replica can take a request now.
func (r *Replica) HasCapacity(now time.Time) bool {
	return r.Usable(now) && !r.Suspended && r.breaker.trial == nil && (r.Limit == 0 || r.inFlight < r.Limit)
}

// InFlight returns the number of requests that have started and not ended.
func (r *Replica) InFlight() int { return r.inFlight }

// BackOff makes the replica the last resort until the given time.
func (r *Replica) BackOff(until time.Time) { r.busyUntil = until }
