// Package convoy has the requests of a busy process take each step together.
//
// A request's code and the kernel's network code each fill a core's caches, so a
// request that runs alone finds them cold at every step. If each lets the others
// catch up around a system call, they all parse, and then they all send.
package convoy

import (
	"runtime"
	"sync/atomic"
)

// rest is how many calls go straight on after one that found nobody to wait for.
// Yielding is not free: it wakes an idle core, if there is one.
const rest = 32

var passed, restsUntil atomic.Int64

// Join lets the goroutines that are ready run first, if there have lately been any.
func Join() {
	own := passed.Add(1)
	if own < restsUntil.Load() {
		return
	}
	runtime.Gosched()
	if passed.Add(1) == own+1 {
		restsUntil.Store(own + rest)
	}
}
