package config

import "time"

// Silence returns the longest pause in a stream whose replica is well. An engine
// sends nothing while it holds back a long tool call, which can take minutes. An
// operator who has set idle below a minute has asked for such streams to be cut sooner.
func (t *Timeouts) Silence() time.Duration {
	if t.Idle < time.Minute {
		return t.Idle
	}
	return max(t.Idle, t.FirstToken)
}
