// Package proctest keeps the servers of tests that run side by side out of each
// other's way. Its guarantees are Linux's; elsewhere it does the plain thing.
package proctest

import (
	"net"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/freeport"
)

// Start starts a command that gets a signal when the tests' process ends, even by a
// panic or a timeout, after which no cleanup runs. Once exited is closed, cmd has its ProcessState.
func Start(cmd *exec.Cmd, whenOrphaned syscall.Signal) (exited <-chan struct{}, err error) {
	signalWhenOrphaned(cmd, whenOrphaned)
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		// Linux sends the signal when the forking thread ends, so the child keeps
		// that thread. Returning while locked would end it, and signal its other children.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	return ended, <-started
}

// Port returns a loopback port for the test's own server. Until the test ends,
// the system gives it to nobody else, so it refuses connections while that server is down.
func Port(t testing.TB) string {
	t.Helper()
	port, release, err := freeport.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return port
}

// Listen listens on a [Port].
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:"+Port(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}
