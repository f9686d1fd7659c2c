package meter

import (
	"cmp"
	"time"
)

// Outcome is what an application reports of how one of its requests or tasks turned out.
// Its JSON is part of the journal's and the ledger's formats.
type Outcome struct {
	Team string `json:"team"`
	// Exactly one of these two is set.
	RequestID string `json:"request_id,omitempty"`
	Task      string `json:"task,omitempty"`

	Time    time.Time `json:"time"` // when it was reported
	Success *bool     `json:"success,omitempty"`
	Score   *float64  `json:"score,omitempty"`
}

// Supersedes reports whether o wins over other, which may be nil. The later
// does; a tie is broken by what they say, so that their order never matters.
func (o *Outcome) Supersedes(other *Outcome) bool {
	if o == nil || other == nil {
		return o != nil
	}
	return cmp.Or(o.Time.Compare(other.Time), cmp.Compare(o.rank(), other.rank()), compareScores(o.Score, other.Score)) > 0
}

// Passed reports whether there is an outcome that says success.
func (o *Outcome) Passed() bool { return o != nil && o.Success != nil && *o.Success }

// Failed reports whether there is an outcome that says failure. A score alone says neither.
func (o *Outcome) Failed() bool { return o != nil && o.Success != nil && !*o.Success }

func (o *Outcome) rank() int {
	switch {
	case o.Failed():
		return 2
	case o.Passed():
		return 1
	}
	return 0
}

func compareScores(a, b *float64) int {
	switch {
	case a != nil && b != nil:
		return cmp.Compare(*a, *b)
	case a != nil:
		return 1
	case b != nil:
		return -1
	}
	return 0
}
