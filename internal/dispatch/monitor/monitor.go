// Package monitor talks to the backends in the background, and reports what it finds to the dispatcher.
//
// For each replica it checks health, reads the engine's metrics, probes its chat
// template and tries cache_salt. It sends canaries to the replicas that the dispatcher
// suspects. It stores the few findings that must outlast a restart of the gateway.
// What a finding means for routing is the dispatcher's decision.
//
// Its pauses and timeouts are about sockets, so they go by the system's time.
package monitor

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// Options are what a Monitor needs from its surroundings.
type Options struct {
	Dispatcher *dispatch.Dispatcher
	Clock      clock.Clock // the dispatcher's
	Store      *kv.Store
	Log        *slog.Logger
}

// Monitor watches the replicas of one dispatcher.
type Monitor struct {
	dispatcher *dispatch.Dispatcher
	clock      clock.Clock
	log        *slog.Logger
	findings   *findings

	life    context.Context
	workers sync.WaitGroup
	// watchers is used only by Prepare and Installed, which are never called at once.
	watchers map[*dispatch.Replica]*watcher
}

// Start returns a Monitor that works until ctx ends.
func Start(ctx context.Context, o Options) *Monitor {
	m := &Monitor{
		dispatcher: o.Dispatcher, clock: o.Clock, log: o.Log, findings: newFindings(o.Store, o.Log),
		life: ctx, watchers: map[*dispatch.Replica]*watcher{},
	}
	m.background(ctx, "watchdog", m.runCanaryTests)
	return m
}

// Wait returns once all work has stopped. The context that Start was given must have ended.
func (m *Monitor) Wait() { m.workers.Wait() }

// background runs work that lasts until ctx ends, and restarts it after a panic.
func (m *Monitor) background(ctx context.Context, task string, work func(context.Context)) {
	m.workers.Go(func() { supervise.Run(ctx, m.log, task, func() { work(ctx) }) })
}

// Prepare begins to watch the new replicas of a topology that is about to be installed.
// It returns once each has had its first health check.
func (m *Monitor) Prepare(t *dispatch.Topology) {
	// Everything here runs side by side, so that a ledger or a backend that does not answer is waited for only once.
	var first sync.WaitGroup
	first.Go(func() { m.findings.restoreOtherModels(m.life, m.dispatcher, t.AddedModels) })
	m.findings.restoreHitRoutes(m.life, t.Added)
	for _, replica := range t.Added {
		m.watchers[replica] = &watcher{Monitor: m, replica: replica, scraped: make(chan struct{}, 1), templatesDue: make(chan struct{}, 1)}
	}
	isolated := isolatedModels(t.Config)
	for _, replica := range t.Replicas {
		m.watchers[replica].isolated.Store(isolated[replica.Settings().URL])
	}
	for _, replica := range t.Added {
		first.Go(m.watchers[replica].start)
	}
	first.Wait()
}

// Installed follows the installation of a prepared topology. It stops watching the replicas that are gone.
func (m *Monitor) Installed(t *dispatch.Topology) {
	for _, replica := range t.Replicas {
		m.findings.storeOtherModels(replica)
		notify(m.watchers[replica].templatesDue)
	}
	for _, replica := range t.Removed {
		m.watchers[replica].stop()
		delete(m.watchers, replica)
		m.findings.forget(replica)
	}
}

// NoteCacheHit notes that a replica has reported a cache hit on a route, and stores that if it is new.
func (m *Monitor) NoteCacheHit(replica *dispatch.Replica, api *wire.Dialect) {
	if replica.NoteCacheHit(api) {
		m.findings.storeHitRoutes(replica)
	}
}

// NoteHiddenHit notes that an endpoint gave no count for a prompt that should have hit, and warns of that once.
func (m *Monitor) NoteHiddenHit(e *dispatch.Endpoint, api *wire.Dialect) {
	if e.Replica.NoteHiddenHit(api) {
		m.log.Warn("backend does not report cached tokens, so its prompts are billed as misses",
			"backend", e.Name, "route", api.Path, "remedy", e.Kind.CacheHint)
	}
}

// watcher runs the background work for one replica.
type watcher struct {
	*Monitor
	replica *dispatch.Replica
	stop    context.CancelFunc
	scraped chan struct{} // receives after each attempt to read the metrics
	// templatesDue receives then too, and when the replica may have been given other models.
	templatesDue chan struct{}
	// isolated names one of the replica's models whose teams are to be kept apart, or is nil.
	isolated atomic.Pointer[string]

	// These belong to the health checks.
	catalog  engine.Catalog
	listedAt time.Time // zero has the models listed at the next check
}

// start makes the first health check, starts the loops, and gives the first probe and trial some time.
func (w *watcher) start() {
	ctx, stop := context.WithCancel(w.life)
	w.stop = stop
	_ = supervise.Try(w.log, "health checks", func() { w.checkHealth(ctx, true) }) // the next check makes up for a panic
	w.background(ctx, "engine metrics", w.scrapeMetrics)
	w.workers.Go(func() {
		defer w.replica.Client.Close()
		supervise.Run(ctx, w.log, "health checks", func() { w.keepCheckingHealth(ctx) })
	})
	probed, tried := make(chan struct{}, 1), make(chan struct{}, 1)
	w.background(ctx, "template probes", func(ctx context.Context) { w.probeTemplates(ctx, probed) })
	w.background(ctx, "salt trials", func(ctx context.Context) { w.trySalts(ctx, tried) })
	began := time.Now()
	await(ctx, probed, firstProbeWait)
	await(ctx, tried, firstTrialWait-time.Since(began))
}

// await waits for a signal, but no longer than limit. It reports whether the signal came.
func await(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-signal:
		return true
	case <-ctx.Done():
	case <-timer.C:
	}
	return false
}

// notify sends a signal, unless one is already pending.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
