package wire

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter holds the headers with which a server asks for a pause.
type RetryAfter struct {
	Value        string // Retry-After: seconds, or an HTTP date
	Milliseconds string // Retry-After-Ms, which OpenAI's servers add and which takes precedence
}

// Wait returns the pause, but no more than longest. It is 0 if the headers ask for none or make no sense.
func (h RetryAfter) Wait(now time.Time, longest time.Duration) time.Duration {
	amount := func(text string, unit time.Duration) (time.Duration, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return time.Duration(min(n*float64(unit), float64(longest))), err == nil && n > 0
	}
	if wait, ok := amount(h.Milliseconds, time.Millisecond); ok {
		return wait
	}
	if wait, ok := amount(h.Value, time.Second); ok {
		return wait
	}
	if date, err := http.ParseTime(h.Value); err == nil {
		return min(max(date.Sub(now), 0), longest)
	}
	return 0
}
