// Package clock lets the gateway be told what time it is. Production uses the
// system's clock, tests choose the date, and replay runs on virtual time.
//
// Deadlines on sockets are the kernel's business, and always use the time package.
package clock

import (
	"context"
	"time"
)

// A Clock tells the time and runs functions later.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f once d has passed. It does not call f itself, so its caller may hold a lock that f takes.
	AfterFunc(d time.Duration, f func()) Timer
}

// A Timer is a pending call. Its methods are those of time.Timer.
type Timer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// System is the system's clock.
var System Clock = shifted(0)

// StartingAt returns a clock that reads start now, and runs at the system's speed.
func StartingAt(start time.Time) Clock { return shifted(time.Until(start)) }

type shifted time.Duration

func (s shifted) Now() time.Time { return time.Now().Add(time.Duration(s)) }

func (shifted) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// Sleep waits for d to pass. It reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
