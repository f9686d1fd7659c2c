package supervise

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
)

// Relay carries a panic from a short-lived goroutine to the one that waits for
// it, whose supervisor then deals with it. The zero value is ready.
type Relay struct{ first atomic.Pointer[string] }

// Catch must be deferred by each goroutine.
func (r *Relay) Catch() {
	if value := recover(); value != nil {
		r.first.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", value, debug.Stack())))
	}
}

// Raise panics if any of the goroutines did. They must have ended.
func (r *Relay) Raise() {
	if caught := r.first.Load(); caught != nil {
		panic(*caught)
	}
}
