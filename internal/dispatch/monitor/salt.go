package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/dispatch"
)

const (
	// A trial that leaves a route untried is repeated after a pause that doubles.
	shortestTrialPause = 5 * time.Second
	longestTrialPause  = 10 * time.Minute
	// firstTrialWait is how long a new replica is held back for its first metrics and
	// its trial. Requests that come sooner get a marker in their prompt, and so miss a warm cache.
	firstTrialWait = 4 * time.Second
)

// isolatedModels returns, for each address that has one, a model whose teams are to be
// kept apart. A trial sends that name if the replica lists no models.
func isolatedModels(cfg *config.Config) map[config.URL]*string {
	models := map[config.URL]*string{}
	for _, m := range cfg.Models {
		for _, backend := range m.Backends {
			if m.IsolateCache != config.Shared {
				models[backend.URL] = new(cmp.Or(backend.Model, m.Name))
			}
		}
	}
	return models
}

// trySalts finds out what the engine does with cache_salt, and does so again after each restart,
// until ctx ends. It looks after each reading of the metrics, and signals tried when it is done.
func (w *watcher) trySalts(ctx context.Context, tried chan<- struct{}) {
	var (
		generation uint64
		pause      time.Duration
		notBefore  time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.scraped:
		}
		state := w.replica.Engine()
		if state.Generation != generation {
			generation, pause, notBefore = state.Generation, 0, time.Time{}
		}
		if trial := w.saltTrial(&state); trial != nil && !time.Now().Before(notBefore) {
			w.replica.ReportSaltings(trial.Run(ctx), generation)
			pause = min(max(2*pause, shortestTrialPause), longestTrialPause)
			notBefore = time.Now().Add(pause)
		}
		notify(tried)
	}
}

// saltTrial returns the trial that the replica needs now, or nil.
func (w *watcher) saltTrial(state *dispatch.EngineState) *engine.SaltTrial {
	backend, isolated := w.replica.Settings(), w.isolated.Load()
	kind := engine.KindOf(backend.Engine, state.Catalog)
	if isolated == nil || !kind.MayHonourSalt || mayBeProvider(backend, state) || !state.Up || !slices.Contains(state.Saltings[:], engine.SaltUntried) {
		return nil
	}
	model := engine.Model{ID: *isolated}
	if len(state.Catalog.Models) > 0 {
		model = state.Catalog.Models[0] // the base model comes before its adapters
	}
	return &engine.SaltTrial{Client: w.replica.Client, APIKey: backend.APIKey, Kind: kind, Model: model, BlockTokens: state.Metrics.BlockTokens}
}

// mayBeProvider reports whether a backend must be spared the gateway's own requests. A provider can
// run the same engines, and would bill for them. It gives itself away by publishing no metrics.
func mayBeProvider(backend *config.Backend, state *dispatch.EngineState) bool {
	return engine.MayBill(backend, state.Catalog) && !state.Scraped
}
