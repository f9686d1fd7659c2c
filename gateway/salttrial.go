package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
)

const (
	// A trial that leaves a route untried is repeated after a pause that doubles.
	shortestTrialPause = 5 * time.Second
	longestTrialPause  = 10 * time.Minute
	// firstTrialWait is how long a new replica is held back for its first metrics and
	// its trial. Requests that come sooner get a marker, and so miss a warm cache.
	firstTrialWait = 4 * time.Second
)

// isolatedModels returns, for each replica that has one, a model whose teams are
// to be kept apart, by the name to send if the replica lists none.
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

// startSaltTrials keeps a replica's trials up to date in the background, and gives the first some time.
func (g *Gateway) startSaltTrials(ctx context.Context, r *replica) {
	settled := make(chan struct{}, 1)
	g.background(ctx, "salt trials", func(ctx context.Context) { g.trySalts(ctx, r, func() { nudge(settled) }) })
	sleep(ctx, firstTrialWait, settled)
}

// trySalts finds out what each run of a replica's engine does with cache_salt,
// until ctx ends. It is woken after each reading of the metrics.
func (g *Gateway) trySalts(ctx context.Context, r *replica, settled func()) {
	var (
		triedRun  uint64
		pause     time.Duration
		notBefore time.Time
	)
	for ; ; settled() {
		select {
		case <-ctx.Done():
			return
		case <-r.trySoon:
		}
		trial, run := g.dispatcher.saltTrial(r)
		if run != triedRun {
			triedRun, pause, notBefore = run, 0, time.Time{}
		}
		if trial == nil || time.Now().Before(notBefore) {
			continue
		}
		g.dispatcher.triedSalts(r, run, trial.Run(ctx))
		pause = min(max(2*pause, shortestTrialPause), longestTrialPause)
		notBefore = time.Now().Add(pause)
	}
}

// saltTrial returns the trial that a replica needs now, or nil, and the run of its engine.
func (d *dispatcher) saltTrial(r *replica) (trial *engine.SaltTrial, run uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	backend, isolated, found := r.settings.Load(), r.isolated.Load(), r.saltings()
	kind := engine.KindOf(backend.Engine, r.catalog)
	// A provider can run the same engines. It keeps its metrics to itself.
	mayBill := engine.MayBill(backend, r.catalog) && !r.scraped
	if isolated == nil || !kind.KnowsSalt() || mayBill || !r.load.Up() || !slices.Contains(found[:], engine.SaltUntried) {
		return nil, r.run
	}
	model := engine.Model{ID: *isolated}
	if len(r.catalog.Models) > 0 {
		model = r.catalog.Models[0] // the base model comes before its adapters
	}
	return &engine.SaltTrial{Client: r.client, APIKey: backend.APIKey, Kind: kind, Model: model, BlockTokens: r.metrics.BlockTokens}, r.run
}

// triedSalts takes in a trial's findings, unless the engine has restarted since it began.
func (d *dispatcher) triedSalts(r *replica, run uint64, found engine.Saltings) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, salting := range found {
		if run == r.run && salting != engine.SaltUntried {
			r.routes[i].salting.Store(uint32(salting))
		}
	}
}
