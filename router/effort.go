package router

import "time"

// Effort is a running total of what a replica has had in flight.
type Effort struct {
	// Worked is the time for which it had any request.
	Worked time.Duration

	requestSeconds, contextSeconds float64
}

// Effort returns the replica's total up to now.
func (r *Replica) Effort(now time.Time) Effort {
	r.advance(now)
	return Effort{r.worked, r.requestSeconds, r.contextSeconds}
}

// TokenTimes returns how much of the replica's time one token of each kind has
// taken since an earlier Effort. A step gives every answer in the batch a token,
// so they share it. Both are zero if it was idle, or has never been timed.
func (r *Replica) TokenTimes(now time.Time, earlier Effort) (prefill, decode time.Duration) {
	total := r.Effort(now)
	worked := (total.Worked - earlier.Worked).Seconds()
	if worked <= 0 || r.speed.evidence == 0 {
		return 0, 0
	}
	batch := max(1, (total.requestSeconds-earlier.requestSeconds)/worked)
	context := (total.contextSeconds - earlier.contextSeconds) / worked
	return seconds(r.speed.prefill), seconds(r.speed.stepWith(context) / batch)
}
