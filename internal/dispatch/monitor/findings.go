package monitor

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
)

// ledgerWait bounds a read of the ledger that a configuration waits for.
const ledgerWait = time.Second

// The names of these tables, and the JSON of their values, are part of the stored format.
var (
	// cacheReporters is keyed by the backend's name.
	cacheReporters = kv.NewTable[cacheReporting]("cache_reporter")
	// otherModels has, by a model's name, the ids that engines have listed beside it.
	otherModels = kv.NewTable[[]string]("other_models")
)

// cacheReporting says on which routes a backend has reported a cache hit.
type cacheReporting struct {
	Routes []string `json:"routes"`
	// EngineStarted is when the engine said that it had started, in Unix seconds, or 0.
	EngineStarted float64 `json:"engine_started,omitempty"`
}

// findings keeps two things in the ledger, so that a restart of the gateway does not lose them:
//
//   - the routes on which each engine reports cache hits, without which a miss is billed as unknown;
//   - the models that were listed side by side, without which an adapter that an engine
//     loses while the gateway is down would not be missed.
type findings struct {
	store *kv.Store
	log   *slog.Logger

	// mu guards these copies of what is stored, and keeps the writes in order.
	mu          sync.Mutex
	hitRoutes   map[*dispatch.Replica]cacheReporting
	otherModels map[string][]string // by the model's name
}

func newFindings(store *kv.Store, log *slog.Logger) *findings {
	return &findings{store: store, log: log, hitRoutes: map[*dispatch.Replica]cacheReporting{}, otherModels: map[string][]string{}}
}

// restoreHitRoutes gives new replicas what was stored of them. If the ledger does not answer, each is known again at its next hit.
func (f *findings) restoreHitRoutes(ctx context.Context, replicas []*dispatch.Replica) {
	if len(replicas) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	all, err := cacheReporters.All(ctx, f.store)
	if err != nil {
		f.log.Warn("can't read which backends report cache hits", "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, replica := range replicas {
		stored := all[replica.Name()]
		f.hitRoutes[replica] = stored
		replica.RestoreHitRoutes(stored.Routes, stored.EngineStarted)
	}
}

// storeHitRoutes stores the routes on which a replica reports hits, if they have changed.
func (f *findings) storeHitRoutes(replica *dispatch.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	stored, watched := f.hitRoutes[replica]
	if !watched {
		return
	}
	state := replica.Engine()
	current := cacheReporting{Routes: state.HitRoutes, EngineStarted: state.Metrics.Started}
	switch same := slices.Equal(current.Routes, stored.Routes); {
	case current.Routes == nil && !same:
		cacheReporters.Delete(f.store, replica.Name())
	case current.Routes != nil && (!same || current.EngineStarted != stored.EngineStarted):
		cacheReporters.Put(f.store, replica.Name(), current)
	}
	f.hitRoutes[replica] = current
}

// forget drops the copy for a replica that is gone. What is stored stays, in case it comes back.
func (f *findings) forget(replica *dispatch.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.hitRoutes, replica)
}

// restoreOtherModels gives new models what was stored of them.
func (f *findings) restoreOtherModels(ctx context.Context, d *dispatch.Dispatcher, models []*dispatch.Model) {
	if len(models) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	all, err := otherModels.All(ctx, f.store)
	if err != nil {
		f.log.Warn("can't read which models were listed side by side", "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range models {
		f.otherModels[m.Name] = all[m.Name]
		d.RestoreOtherModels(m, all[m.Name])
	}
}

// storeOtherModels stores the models that were listed beside those of a replica, where they have changed.
func (f *findings) storeOtherModels(replica *dispatch.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for model, others := range replica.OtherModels() {
		if !slices.Equal(others, f.otherModels[model]) {
			f.otherModels[model] = others
			otherModels.Put(f.store, model, others)
		}
	}
}
