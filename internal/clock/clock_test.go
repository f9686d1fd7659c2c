package clock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
)

func TestAClockRunsOnFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Date(2027, 1, 31, 23, 59, 0, 0, time.UTC)
		c := clock.StartingAt(start)
		fired := make(chan time.Time, 1)
		c.AfterFunc(2*time.Minute, func() { fired <- c.Now() })
		if got, want := <-fired, start.Add(2*time.Minute); !got.Equal(want) {
			t.Errorf("the timer fired at %v, want %v", got, want)
		}
	})
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		if !clock.Sleep(ctx, 2*time.Second) {
			t.Error("a sleep within the context's life was cut short")
		}
		if clock.Sleep(ctx, time.Hour) || time.Since(start) != 3*time.Second {
			t.Errorf("the second sleep ended after %v, want it cut at 3s", time.Since(start))
		}
	})
}
