package proctest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// The main thread never ends, so the tests keep off it.
func init() { runtime.LockOSThread() }

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	child := exec.Command("sleep", "60")
	var thread string
	var exited <-chan struct{}
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		thread = fmt.Sprint("/proc/self/task/", syscall.Gettid())
		var err error
		exited, err = Start(child, syscall.SIGKILL)
		started <- err
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	for _, err := os.Stat(thread); err == nil; _, err = os.Stat(thread) {
		time.Sleep(time.Millisecond)
	}
	_ = child.Process.Signal(syscall.SIGTERM) // its state says whether this is what ended it
	if <-exited; child.ProcessState.String() != "signal: terminated" {
		t.Errorf("the child ended with %v, and not by the test's own signal", child.ProcessState)
	}
}

func TestAChildsEndTakesNoThreadWithIt(t *testing.T) {
	before, err := filepath.Glob("/proc/self/task/*")
	if err != nil {
		t.Fatal(err)
	}
	for range 4 * len(before) {
		exited, err := Start(exec.Command("true"), syscall.SIGKILL)
		if err != nil {
			t.Fatal(err)
		}
		<-exited
	}
	for _, thread := range before {
		if _, err := os.Stat(thread); err != nil {
			t.Error("a thread has ended, which signals each child that it forked:", err)
		}
	}
}

func TestAChildEndsWithTheTests(t *testing.T) {
	if os.Getenv("PROCTEST_CRASH") != "" {
		child := exec.Command("sh", "-c", "while kill -0 $PPID; do :; done; sleep 1; echo survived")
		child.Stdout = os.Stdout
		_, err := Start(child, syscall.SIGKILL)
		fmt.Println("started:", err)
		os.Exit(1)
	}
	tests := exec.Command(os.Args[0], "-test.run", t.Name())
	tests.Env = append(os.Environ(), "PROCTEST_CRASH=1")
	if output, _ := tests.Output(); string(output) != "started: <nil>\n" {
		t.Errorf("the tests and their child wrote %q", output)
	}
}

func TestAPortStaysTheTestsOwnWhileItsServerIsDown(t *testing.T) {
	listener := Listen(t)
	address := listener.Addr().(*net.TCPAddr)
	listener.Close()
	WantReserved(t, address.String())
	again, err := net.ListenTCP("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	again.Close()
}
