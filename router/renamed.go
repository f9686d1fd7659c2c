package router

import "time"

// Lease is the old name of InFlight, which the replay uses until it runs on the dispatcher.
type Lease = InFlight

// Lease is the old name of Start.
func (r *Replica) Lease(now time.Time, tokens, cached int, streamed bool) *InFlight {
	return r.Start(now, tokens, cached, streamed)
}

// Release is the old name of End.
func (f *InFlight) Release(now time.Time, answered bool) { f.End(now, answered) }
