package fleet

import (
	"slices"
	"time"
)

// dayLength is how long idle cost is pooled for. Days start at midnight UTC, since local ones would make a team's cost depend on the zone.
const dayLength = 24 * time.Hour

// slicer cuts time into slices. It cuts at each UTC hour, at the two ends of a query, and where a line of the bill
// starts or ends.
type slicer struct {
	from, to time.Time   // zero sets no limit
	lineEnds []time.Time // in order
}

// bounds returns the slice that holds t.
func (c slicer) bounds(t time.Time) (start, end time.Time) {
	start = t.Truncate(time.Hour)
	end = start.Add(time.Hour)
	cutAt := func(cuts ...time.Time) {
		for _, cut := range cuts {
			switch {
			case cut.After(start) && !cut.After(t):
				start = cut
			case cut.After(t) && cut.Before(end):
				end = cut
			}
		}
	}
	cutAt(c.from, c.to)
	next, _ := slices.BinarySearchFunc(c.lineEnds, t.Add(1), time.Time.Compare)
	cutAt(c.lineEnds[max(next-1, 0):min(next+1, len(c.lineEnds))]...)
	return start, end
}

func (c slicer) covers(t time.Time) bool {
	return !t.Before(c.from) && (c.to.IsZero() || t.Before(c.to))
}

// widened returns the whole days that the report touches.
func (c slicer) widened() (from, to time.Time) {
	to = c.to
	if !to.IsZero() {
		to = to.Add(dayLength - 1).Truncate(dayLength)
	}
	return c.from.Truncate(dayLength), to
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
