package bench

import (
	"cmp"
	"context"
	"os"
)

// rig is one side of a scenario, running: a proxy, its backends and their load.
type rig struct {
	dir      string
	load     *workload
	backends *backends
	proxy    *proxy
}

// startRig also warms the proxy up, with a round that is not counted.
func (r run) startRig(ctx context.Context, s side) (_ *rig, err error) {
	g := &rig{load: s.workload(r.Duration)}
	defer func() {
		if err != nil {
			g.stop()
		}
	}()
	if g.dir, err = os.MkdirTemp("", "sluice-bench-"); err != nil {
		return nil, err
	}
	if g.backends, err = startBackends(ctx, cmp.Or(s.replicas, r.Replicas, usualReplicas), g.load); err != nil {
		return nil, err
	}
	at := proxySetup{dir: g.dir, core: r.core, backends: g.backends.addresses, teams: s.teams, concurrency: s.concurrency, applyTemplates: s.templated}
	if s.nginx {
		g.proxy, err = startNginx(ctx, r.Nginx, at)
	} else {
		g.proxy, err = startSluice(ctx, r.Options, at)
	}
	if err != nil {
		return nil, err
	}
	// Memory that a warm-up had taken and freed would not be counted.
	if !r.gauge.needsFreshProxy {
		if _, err := g.round(ctx); err != nil {
			return nil, g.proxy.Explain(err)
		}
	}
	return g, nil
}

// round sends a round's load, and returns the number of requests once each has its record.
func (g *rig) round(ctx context.Context) (requests int, err error) {
	if requests, err = g.load.send(ctx, g.proxy.address); err == nil && g.proxy.admin != nil {
		err = g.proxy.admin.awaitRecords(ctx, requests)
	}
	return requests, err
}

func (g *rig) stop() {
	if g == nil {
		return
	}
	g.load.hangUp()
	if g.proxy != nil {
		g.proxy.Stop()
	}
	if g.backends != nil {
		g.backends.stop()
	}
	os.RemoveAll(g.dir)
}
