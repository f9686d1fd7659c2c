// Package rig starts the real sluice program, cold, in front of simulated engines.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/child"
)

// Rig is the servers of one run, all on loopback. The zero value is ready, and must be closed.
type Rig struct {
	DataDir string // for sluice; left empty, a new one

	closers []func()
}

// Engines starts n engines and returns their URLs. A wrap that is not nil
// stands in front of each, to watch what reaches it.
func (r *Rig) Engines(ctx context.Context, n int, cfg engine.Config, wrap func(*engine.Engine) http.Handler) ([]string, error) {
	urls := make([]string, n)
	for i := range urls {
		listener, err := child.Listen(ctx)
		if err != nil {
			return nil, fmt.Errorf("start an engine: %w", err)
		}
		replica := engine.New(cfg)
		server := &http.Server{Handler: replica, ReadHeaderTimeout: time.Minute}
		if wrap != nil {
			server.Handler = wrap(replica)
		}
		go func() { _ = server.Serve(listener) }() // a failure shows in the requests
		r.closers = append(r.closers, replica.Close, func() { _ = server.Close() })
		urls[i] = "http://" + listener.Addr().String()
	}
	return urls, nil
}

// Gateway is a running sluice.
type Gateway struct {
	URL, AdminURL string
	ConfigFile    string
	Pid           int
}

// Sluice starts the program, found beside this one or else on PATH. The
// configuration is YAML without listen, admin and data_dir.
func (r *Rig) Sluice(ctx context.Context, program, config string) (*Gateway, error) {
	program, err := child.FindSluice(program)
	if err != nil {
		return nil, err
	}
	addresses, err := child.FreeAddresses(ctx, 2)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-load-")
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, func() { _ = os.RemoveAll(dir) })

	g := &Gateway{URL: "http://" + addresses[0], AdminURL: "http://" + addresses[1], ConfigFile: filepath.Join(dir, "sluice.yaml")}
	whole := fmt.Appendf(nil, "listen: %q\nadmin: {listen: %q}\ndata_dir: %q\n%s", addresses[0], addresses[1], cmp.Or(r.DataDir, filepath.Join(dir, "data")), config)
	if err := os.WriteFile(g.ConfigFile, whole, 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "serve", "--config", g.ConfigFile)
	process, err := child.Start(ctx, "sluice", dir, cmd, (*exec.Cmd).Start, g.AdminURL+"/readyz")
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, process.Stop)
	g.Pid = process.Pid()
	return g, nil
}

// Close stops everything, the last to start first.
func (r *Rig) Close() {
	for _, stop := range slices.Backward(r.closers) {
		stop()
	}
	r.closers = nil
}
