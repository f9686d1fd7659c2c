//go:build unix

// Package e2e tests the sluice program from outside, as its users meet it.
// CONTRIBUTING.md says how to run the tests that need a real engine.
package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

// patience bounds a wait. It is long, so that a busy machine fails no test.
const patience = time.Minute

// binary is the path of the program under test.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sluice-e2e-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "sluice")
	if err := build("sluice"); err != nil {
		panic(err)
	}
	pgtest.Main{M: m}.Run()
}

// build puts a program beside binary.
func build(program string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", raceFlag(), "-o", filepath.Dir(binary), "../cmd/"+program)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", program, err, output)
	}
	return nil
}

// raceFlag has a program built as this test binary was.
func raceFlag() string {
	info, ok := debug.ReadBuildInfo()
	return fmt.Sprint("-race=", ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

// noteSources makes go test forget a cached pass when a part of the program
// changes that this package does not import. It sees the folders that a test reads.
var noteSources = sync.OnceFunc(func() {
	for _, dir := range []string{"../cmd/sluice", "../cmd/sluice-load", "../deploy/compose", "../deploy/prometheus", "../internal/demo", "../internal/backend/probe", "../scripts/engines"} {
		_, _ = os.ReadDir(dir)
	}
})

// command returns a command that runs in an empty folder, out of reach of the
// developer's own SLUICE_ADMIN, SLUICE_TOKEN and proxies.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	noteSources()
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// process is a program that runs until it is stopped or the test ends.
type process struct {
	t        *testing.T
	cmd      *exec.Cmd
	out, log output
	done     <-chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.out, &p.log
	// An engine has children, which a group of its own lets us end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 5 * time.Second
	var err error
	if p.done, err = proctest.Start(cmd, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.log.String(), "DATA RACE") {
			t.Error("the race detector found a race")
		}
		if t.Failed() {
			t.Logf("%s wrote:\n%s%s", cmd, p.out.tail(), p.log.tail())
		}
	})
	return p
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("send %v: %v", signal, err)
	}
}

// kill is kill -9.
func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
	}
	<-p.done
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%s did not end", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// succeed waits for exit code 0, and returns the standard output.
func (p *process) succeed() string {
	p.t.Helper()
	if code := p.wait(); code != 0 {
		p.t.Fatalf("%s exited with %d", p.cmd, code)
	}
	return p.out.String()
}

// sluice runs a command that must succeed, and returns its output.
func sluice(t *testing.T, args ...string) string {
	t.Helper()
	return start(t, command(t, binary, args...)).succeed()
}

// output is what a process has written so far.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) tail() string {
	text := o.String()
	return text[max(0, len(text)-3000):]
}

func eventually(t *testing.T, what string, isSo func() bool) {
	t.Helper()
	poll(t, what, 10*time.Millisecond, patience, isSo)
}

func poll(t *testing.T, what string, every, limit time.Duration, isSo func() bool) {
	t.Helper()
	for start := time.Now(); !isSo(); time.Sleep(every) {
		if time.Since(start) > limit {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// missing skips a test for want of an outside program, which CI must have.
func missing(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}
