package router

import "time"

// Effort is a running total of what a replica has had in flight.
type Effort struct {
	// Worked is the time for which it had any request.
	Worked time.Duration

	requestSeconds, contextSeconds float64
}

// Effort returns the replica's total up to now.
func (l *load) Effort(now time.Time) Effort {
	l.advance(now)
	return Effort{l.worked, l.requestSeconds, l.contextSeconds}
}

// TokenTimes returns how much of the replica's time one token of each kind has
// taken since an earlier Effort. A step gives every answer in the batch a token,
// so they share it. Both are zero if it was idle, or has never been timed.
func (l *load) TokenTimes(now time.Time, earlier Effort) (prefill, decode time.Duration) {
	total := l.Effort(now)
	worked := (total.Worked - earlier.Worked).Seconds()
	if worked <= 0 || l.speed.evidence == 0 {
		return 0, 0
	}
	batch := max(1, (total.requestSeconds-earlier.requestSeconds)/worked)
	context := (total.contextSeconds - earlier.contextSeconds) / worked
	return seconds(l.speed.prefill), seconds(l.speed.stepWith(context) / batch)
}
