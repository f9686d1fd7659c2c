package sqldb

import (
	"math"
	"time"
)

// Time columns hold Unix nanoseconds from Earliest to Latest. Those are in the
// years 1824 and 2116, so that the sum of two times can't overflow.
const (
	Earliest = math.MinInt64 / 2
	Latest   = math.MaxInt64 / 2
)

// Nanos returns a time as a column holds it.
func Nanos(t time.Time) int64 {
	return max(Earliest, min(int64(t.Sub(time.Unix(0, 0))), Latest))
}

// Span is a period of time in Unix nanoseconds. To is exclusive.
type Span struct{ From, To int64 }

// SpanOf returns the span between two times. A zero time sets no limit.
func SpanOf(from, to time.Time) Span {
	if to.IsZero() {
		return Since(Nanos(from))
	}
	return Span{Nanos(from), Nanos(to)}
}

// Since returns the span that starts at a time and has no end.
func Since(from int64) Span { return Span{from, Latest + 1} }

// Empty reports whether the span holds no time.
func (s Span) Empty() bool { return s.From >= s.To }

// Floor rounds a time down to a multiple of width.
func Floor(t, width int64) int64 { return t - (t%width+width)%width }

// Ceil rounds a time up to a multiple of width.
func Ceil(t, width int64) int64 { return Floor(t+width-1, width) }
