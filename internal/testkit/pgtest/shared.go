//go:build unix

package pgtest

import (
	"sync"
	"testing"
)

// shared is the server of a whole test binary.
var shared struct {
	allowed bool
	once    sync.Once
	server  *Server
	err     error
}

// Main is a package's tests, which share one server.
type Main struct{ M *testing.M }

// Run runs the tests, and then removes the server if any of them has needed it.
func (m Main) Run() int {
	shared.allowed = true
	defer func() {
		if shared.server != nil {
			shared.server.remove()
		}
	}()
	return m.M.Run()
}

// Database returns the URL of an empty database. Under [Main] all are on one server.
func Database(t testing.TB) string {
	t.Helper()
	if !shared.allowed {
		return Start(t, Options{}).Database(t)
	}
	bin := programs(t)
	shared.once.Do(func() { shared.server, shared.err = newServer(bin, Options{}) })
	must(t, shared.err)
	return shared.server.Database(t)
}
