package bench

import (
	"context"
	"os/exec"

	"github.com/sluice-gateway/sluice/loadtest/internal/child"
)

// proxySetup is what a proxy is given to run with.
type proxySetup struct {
	dir      string
	core     int
	backends []string

	teams, concurrency int
	applyTemplates     bool
}

// proxy is a running child process that leads a process group of its own.
type proxy struct {
	name    string
	address string
	admin   *admin // Sluice's; nil for nginx

	*child.Process
}

// start runs the command on the proxy's core, and waits until readyURL gives 200.
func (p *proxy) start(ctx context.Context, cmd *exec.Cmd, at proxySetup, readyURL string) (err error) {
	p.Process, err = child.Start(ctx, p.name, at.dir, cmd, func(cmd *exec.Cmd) error { return startPinned(cmd, at.core) }, child.Answers(readyURL))
	return err
}
