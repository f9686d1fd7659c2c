package wire

import (
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for headers, want := range map[RetryAfter]time.Duration{
		{}:                                       0,
		{Value: "7"}:                             7 * time.Second,
		{Value: "0.5"}:                           500 * time.Millisecond,
		{Value: "1e300"}:                         time.Minute,
		{Value: "-1"}:                            0,
		{Value: "NaN"}:                           0,
		{Value: "soon"}:                          0,
		{Value: "7", Milliseconds: "250"}:        250 * time.Millisecond,
		{Value: "7", Milliseconds: "soon"}:       7 * time.Second,
		{Value: "Sun, 01 Mar 2026 12:00:30 GMT"}: 30 * time.Second,
		{Value: "Sun, 01 Mar 2026 11:00:00 GMT"}: 0,
		{Value: "Mon, 02 Mar 2026 12:00:00 GMT"}: time.Minute,
	} {
		if got := headers.Wait(now, time.Minute); got != want {
			t.Errorf("%+v asks for %v, want %v", headers, got, want)
		}
	}
}
