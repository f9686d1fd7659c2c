// Package rig starts the real sluice program, cold, in front of simulated engines.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/child"
)

// Rig is the servers of one run, all on loopback. The zero value is ready, and must be closed.
type Rig struct {
	DataDir string // for sluice; left empty, a new one
	// MemoryCap is the most bytes of data that sluice may have, or 0. The kernel enforces it, by ulimit -d.
	MemoryCap int

	closers      []func()
	releasePorts []func()
}

// Engines starts n engines and returns their URLs. A wrap that is not nil
// stands in front of each, to watch what reaches it.
func (r *Rig) Engines(ctx context.Context, n int, cfg engine.Config, wrap func(*engine.Engine) http.Handler) ([]string, error) {
	addresses, release, err := child.ReserveAddresses(n)
	if err != nil {
		return nil, err
	}
	r.releasePorts = append(r.releasePorts, release)
	urls := make([]string, n)
	for i, address := range addresses {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", address)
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
		urls[i] = "http://" + address
	}
	return urls, nil
}

// Gateway is a running sluice.
type Gateway struct {
	URL, AdminURL string
	ConfigFile    string
	Pid           int

	fixed string // the part of the configuration that the rig chooses
}

// Sluice starts the program, found beside this one or else on PATH. The
// configuration is YAML without listen, admin and data_dir.
func (r *Rig) Sluice(ctx context.Context, program, config string) (*Gateway, error) {
	return r.sluice(ctx, program, "", config)
}

func (r *Rig) sluice(ctx context.Context, program, fixed, config string) (*Gateway, error) {
	program, err := child.FindSluice(program)
	if err != nil {
		return nil, err
	}
	addresses, release, err := child.ReserveAddresses(2)
	if err != nil {
		return nil, err
	}
	defer release()
	dir, err := r.tempDir()
	if err != nil {
		return nil, err
	}

	g := &Gateway{URL: "http://" + addresses[0], AdminURL: "http://" + addresses[1], ConfigFile: filepath.Join(dir, "sluice.yaml")}
	g.fixed = fixed + fmt.Sprintf("listen: %q\nadmin: {listen: %q}\ndata_dir: %q\n", addresses[0], addresses[1], cmp.Or(r.DataDir, filepath.Join(dir, "data")))
	if err := g.write(config); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "serve", "--config", g.ConfigFile)
	if r.MemoryCap > 0 {
		cmd = exec.Command("sh", append([]string{"-c", `ulimit -d "$0" && exec "$@"`, strconv.Itoa(r.MemoryCap >> 10)}, cmd.Args...)...)
	}
	process, err := child.Start(ctx, "sluice", dir, cmd, (*exec.Cmd).Start, child.Answers(g.AdminURL+"/readyz"))
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, process.Stop)
	g.Pid = process.Pid()
	return g, nil
}

func (r *Rig) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "sluice-load-")
	if err == nil {
		r.closers = append(r.closers, func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

// write replaces the file whole, since the gateway watches it.
func (g *Gateway) write(config string) error {
	draft := g.ConfigFile + ".new"
	if err := os.WriteFile(draft, []byte(g.fixed+config), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, g.ConfigFile)
}

// Reload puts another configuration into force.
func (g *Gateway) Reload(ctx context.Context, config string) error {
	if err := g.write(config); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.AdminURL+"/api/v1/reload", http.NoBody)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("reload: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(response.Body) // the status says enough without it
		return fmt.Errorf("reload: %s: %s", response.Status, why)
	}
	return nil
}

// Stop ends the servers, the last to start first. The engines' ports stay
// reserved, so that what is still sent to them reaches no other program.
func (r *Rig) Stop() {
	for _, stop := range slices.Backward(r.closers) {
		stop()
	}
	r.closers = nil
}

// Close stops the servers and releases their ports.
func (r *Rig) Close() {
	r.Stop()
	for _, release := range r.releasePorts {
		release()
	}
	r.releasePorts = nil
}
