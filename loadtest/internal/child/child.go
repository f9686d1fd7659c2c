// Package child runs the servers that benchmarks measure.
package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	startTimeout = 30 * time.Second
	stopTimeout  = 10 * time.Second
)

// Process is a running server.
type Process struct {
	name    string
	process *os.Process
	logFile string
	exited  chan struct{}
}

// Start runs the command by way of launch, with its output in a log in dir, and
// waits until it is ready. The process must be stopped.
func Start(ctx context.Context, name, dir string, cmd *exec.Cmd, launch func(*exec.Cmd) error, ready Probe) (*Process, error) {
	p := &Process{name: name, logFile: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	output, err := os.Create(p.logFile)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := launch(cmd); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p.process = cmd.Process
	go func() {
		_ = cmd.Wait() // any exit before Stop is a failure, and the log says why
		close(p.exited)
	}()

	if err := p.awaitReady(ctx, ready); err != nil {
		p.Stop()
		return nil, p.Explain(err)
	}
	return p, nil
}

func (p *Process) awaitReady(ctx context.Context, ready Probe) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-p.exited:
			return fmt.Errorf("exited before it was ready: %w", err)
		case <-ctx.Done():
			return fmt.Errorf("wait until ready: %w", err)
		}
	}
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.process.Pid }

// Stop asks the process to end, and kills it if it will not.
func (p *Process) Stop() {
	if p.process.Signal(syscall.SIGTERM) != nil {
		kill(p.process) // it has ended, or the system has no such signal
	}
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		kill(p.process)
		<-p.exited
	}
}

// Explain adds the server's name and the end of its log to an error.
func (p *Process) Explain(err error) error {
	const shown = 2000
	output, _ := os.ReadFile(p.logFile) // without it the error stands alone
	if output = bytes.TrimSpace(output); len(output) == 0 {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return fmt.Errorf("%s: %w\nits log ends:\n%s", p.name, err, output[max(0, len(output)-shown):])
}

// FindSluice prefers the program beside this one, which was probably built with it.
func FindSluice(name string) (string, error) {
	if self, err := os.Executable(); err == nil && filepath.Base(name) == name {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("there is no program %s: run `go build -o . ./cmd/...` and then ./sluice-load, "+
			"or name it with --sluice", name)
	}
	return path, nil
}
