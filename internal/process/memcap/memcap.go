// Package memcap finds out how much memory the process may use, so that defaults
// and Go's collector can stay within it.
package memcap

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Bytes returns the least of the container's limit, the limit on the process's
// data and GOMEMLIMIT, as they were at first. It is math.MaxInt if there is none.
var Bytes = sync.OnceValue(func() int {
	limit := min(dataLimit(), uint64(debug.SetMemoryLimit(-1)), math.MaxInt)
	if container, err := memlimit.FromCgroup(); err == nil {
		limit = min(limit, container)
	}
	return int(limit)
})

// Apply has the collector work harder as the cap comes near, unless GOMEMLIMIT has set it already.
func Apply() {
	if limit := Bytes(); limit < math.MaxInt && debug.SetMemoryLimit(-1) == math.MaxInt64 {
		debug.SetMemoryLimit(int64(limit / 3 * 2)) // the rest is for SQLite, threads and a fragmented heap
	}
}
