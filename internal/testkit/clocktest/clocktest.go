// Package clocktest has a clock that a test moves by hand.
package clocktest

import (
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
)

// Stopped is a [clock.Clock] whose reading changes only when it is set. Its timers
// run in real time. It is safe for concurrent use.
type Stopped struct{ now atomic.Pointer[time.Time] }

// At returns a clock that is stopped at a time.
func At(now time.Time) *Stopped {
	c := new(Stopped)
	c.Set(now)
	return c
}

// Now returns the time that was last set.
func (c *Stopped) Now() time.Time { return *c.now.Load() }

// Set moves the clock to a time.
func (c *Stopped) Set(now time.Time) { c.now.Store(&now) }

// Advance moves the clock on. Only one goroutine may move it at a time.
func (c *Stopped) Advance(d time.Duration) { c.Set(c.Now().Add(d)) }

// AfterFunc calls f once d has passed in real time.
func (*Stopped) AfterFunc(d time.Duration, f func()) clock.Timer { return time.AfterFunc(d, f) }
