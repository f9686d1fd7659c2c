package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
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

// site is what a proxy is given to run with.
type site struct {
	dir      string
	core     int
	backends []string
}

// proxy is a running child process that leads a process group of its own.
type proxy struct {
	name    string
	address string
	admin   *admin // Sluice's; nil for nginx

	process *os.Process
	logFile string
	exited  chan struct{}
}

// start runs the command on the site's core, and waits until readyURL gives 200.
func (p *proxy) start(ctx context.Context, cmd *exec.Cmd, at site, readyURL string) error {
	p.logFile = filepath.Join(at.dir, p.name+".log")
	output, err := os.Create(p.logFile)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := startPinned(cmd, at.core); err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.process, p.exited = cmd.Process, make(chan struct{})
	go func() {
		_ = cmd.Wait() // any exit before stop is a failure, and the log says why
		close(p.exited)
	}()

	if err := p.awaitReady(ctx, readyURL); err != nil {
		p.stop()
		return p.explain(err)
	}
	return nil
}

func (p *proxy) awaitReady(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		_, err := get(ctx, url)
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

func (p *proxy) stop() {
	_ = p.process.Signal(syscall.SIGTERM) // it fails only if the process has ended
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		killGroup(p.process.Pid)
		<-p.exited
	}
}

func (p *proxy) cpuTime() (time.Duration, error) { return groupCPUTime(p.process.Pid) }

// explain adds the proxy's name and the end of its log to an error.
func (p *proxy) explain(err error) error {
	const shown = 2000
	output, _ := os.ReadFile(p.logFile) // without it the error stands alone
	if output = bytes.TrimSpace(output); len(output) == 0 {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return fmt.Errorf("%s: %w\nits log ends:\n%s", p.name, err, output[max(0, len(output)-shown):])
}

func listenOnLoopback(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
}

// freeAddresses returns distinct loopback addresses that were free a moment ago.
func freeAddresses(ctx context.Context, n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := listenOnLoopback(ctx)
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // held to the end, so that no port comes twice
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

// get returns the body of a reply with status 200.
func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300s", url, response.Status, bytes.TrimSpace(body))
	}
	return body, err
}
