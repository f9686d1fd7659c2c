package gateway

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/telemetry"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/router"
)

// metricsLife is how long an engine's metrics are taken to hold when no newer ones come.
const metricsLife = 15 * time.Second

// Replicas returns the replicas of the configuration in force, but for those that it calls hosted.
func (g *Gateway) Replicas() []telemetry.Replica {
	g.configuring.Lock()
	defer g.configuring.Unlock()
	var replicas []telemetry.Replica
	listedAt := map[config.URL]int{}
	for _, m := range g.snapshot.Load().Models {
		for _, backend := range m.Backends {
			if backend.Engine == engine.OpenAI.Name {
				continue
			}
			i, listed := listedAt[backend.URL]
			if !listed {
				i, listedAt[backend.URL] = len(replicas), len(replicas)
				read := g.dispatcher.activityOf(g.replicas[backend.URL], backend)
				replicas = append(replicas, telemetry.Replica{Name: backend.Name, GPU: backend.GPU, Read: read})
			}
			replicas[i].Models = append(replicas[i].Models, m.Name)
		}
	}
	return replicas
}

// activityOf returns a function that gives a replica's activity since it was last called.
func (d *dispatcher) activityOf(r *replica, backend *config.Backend) func() telemetry.Activity {
	var last router.Effort
	return func() telemetry.Activity {
		d.mu.Lock()
		defer d.mu.Unlock()
		now := time.Now()
		effort := r.load.Effort(now)
		activity := telemetry.Activity{Hosted: engine.IsProvider(backend, r.catalog), Worked: effort.Worked - last.Worked}
		// A drained replica is in service until it has finished its requests.
		activity.Healthy = r.load.Usable() || r.load.Sound() && activity.Worked > 0
		activity.PrefillPerToken, activity.DecodePerToken = r.load.TokenTimes(now, last)
		if r.metrics.HasKVUsage && now.Sub(r.scrapedAt) < metricsLife {
			activity.KVUse = meter.Some(r.metrics.KVUsage)
		}
		last = effort
		return activity
	}
}
