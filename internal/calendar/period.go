package calendar

import "time"

// Period is a span of time. End is exclusive. Its JSON is a stored format.
type Period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Equal reports whether two periods are the same, whatever their zones.
func (p Period) Equal(other Period) bool { return p.Start.Equal(other.Start) && p.End.Equal(other.End) }
