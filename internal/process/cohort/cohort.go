// Package cohort does cohort scheduling: it has the requests of a busy process take each step together.
//
// A request's code and the kernel's network code each fill a core's caches, so a
// request that runs alone finds them cold at every step. If each lets the others
// catch up around a system call, they all parse, and then they all send.
//
// The build tag nocohort turns the package off, to measure what it saves.
package cohort

import (
	"runtime"
	"sync/atomic"
)

// skippedWhenAlone is how many calls return at once after one that found no other request
// ready. Yielding is not free: it wakes an idle core, if there is one.
const skippedWhenAlone = 32

var calls, skipUntil atomic.Int64

// Yield lets the other requests that are ready catch up, if there have lately been any.
// Call it just before or after a system call.
func Yield() {
	if !enabled {
		return
	}
	own := calls.Add(1)
	if own < skipUntil.Load() {
		return
	}
	yield()
	if calls.Add(1) == own+1 {
		skipUntil.Store(own + skippedWhenAlone)
	}
}

// yield is a variable so that a test can count its calls.
var yield = runtime.Gosched
