package gateway

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// refusalLife is how long a refusal of priority holds on an engine whose restart can go unseen.
const refusalLife = 30 * time.Second

// abilities is what has been found out about an engine since it last started.
// Another version or other flags can change any of it, so a restart forgets it all.
type abilities struct {
	refusedPriority atomic.Pointer[time.Time] // when it last did, or nil
	routes          [len(engine.Routes)]routeAbilities
}

// routeAbilities is what an engine does on one route. Each has code of its own in an engine.
type routeAbilities struct {
	salting     atomic.Uint32
	reportsHits atomic.Bool // it has reported a cache hit, so its silence means a miss
	hidesHits   atomic.Bool // it has been silent about a prompt that should have hit
}

func (a *abilities) on(api *wire.API) *routeAbilities { return &a.routes[engine.RouteOf(api)] }

func (a *abilities) salting(api *wire.API) engine.Salting {
	return engine.Salting(a.on(api).salting.Load())
}

func (a *abilities) saltings() (found engine.Saltings) {
	for i, api := range engine.Routes {
		found[i] = a.salting(api)
	}
	return found
}

// forgetAbilitiesLocked is for an engine that has restarted, or may have.
func (r *replica) forgetAbilitiesLocked() {
	r.run++
	r.refusedAbove = 0
	r.refusedPriority.Store(nil)
	for i := range r.routes {
		route := &r.routes[i]
		route.salting.Store(uint32(engine.SaltUntried))
		route.reportsHits.Store(false)
		route.hidesHits.Store(false)
	}
}

func (a *abilities) refusesPriority() bool { return a.refusedPriority.Load() != nil }

// expireRefusalLocked has priority tried again on an engine that does not say when
// it started. If it still refuses the field, the request goes again without.
func (r *replica) expireRefusalLocked(now time.Time) {
	if at := r.refusedPriority.Load(); at != nil && r.metrics.Started == 0 && now.Sub(*at) >= refusalLife {
		r.refusedPriority.CompareAndSwap(at, nil)
	}
}

// reportsCache reports whether a missing count of cached tokens means none.
func (m *member) reportsCache(api *wire.API) bool {
	return m.ReportsCache || m.replica.on(api).reportsHits.Load()
}

// noteHit notes that a replica has reported a cache hit.
func (g *Gateway) noteHit(r *replica, api *wire.API) {
	if known := &r.on(api).reportsHits; !known.Load() {
		known.Store(true)
		g.shelveReporting(r)
	}
}

// noteSilence notes that a replica has said nothing of a prompt that should have hit.
func (g *Gateway) noteSilence(m *member, api *wire.API) {
	if !m.replica.on(api).hidesHits.Swap(true) {
		g.log.Warn("backend does not report cached tokens, so its prompts are billed as misses",
			"backend", m.Name, "route", api.Path, "remedy", m.kind.CacheHint)
	}
}

// reportingProblem names the routes on which the member hides its cache hits, or returns "".
func (m *member) reportingProblem() string {
	var silent []string
	for _, api := range engine.Routes {
		if m.replica.on(api).hidesHits.Load() && !m.reportsCache(api) {
			silent = append(silent, api.Path)
		}
	}
	if silent == nil {
		return ""
	}
	return "it reports no cached tokens on " + strings.Join(silent, ", ") + ", so those prompts are billed as misses; " + m.kind.CacheHint
}

// shelveReporting stores on which routes a replica reports hits, if that has
// changed, so that the gateway's own restart does not lose it.
func (g *Gateway) shelveReporting(r *replica) {
	g.dispatcher.mu.Lock()
	defer g.dispatcher.mu.Unlock()
	now := ledger.CacheReporting{EngineStarted: r.metrics.Started}
	for _, api := range engine.Routes {
		if r.on(api).reportsHits.Load() {
			now.Routes = append(now.Routes, api.Path)
		}
	}
	switch same := slices.Equal(now.Routes, r.shelved.Routes); {
	case now.Routes == nil && !same:
		ledger.CacheReporters.Delete(g.store, r.name())
	case now.Routes != nil && (!same || now.EngineStarted != r.shelved.EngineStarted):
		ledger.CacheReporters.Put(g.store, r.name(), now)
	}
	r.shelved = now
}

// recall gives a new replica what was stored of it. Its first metrics show whether that still holds.
func (r *replica) recall(stored ledger.CacheReporting) {
	r.shelved, r.metrics.Started = stored, stored.EngineStarted
	for _, api := range engine.Routes {
		r.on(api).reportsHits.Store(slices.Contains(stored.Routes, api.Path))
	}
}

// storedReporting returns what is stored of each backend. Without an answer, each is known again at its next hit.
func (g *Gateway) storedReporting() map[string]ledger.CacheReporting {
	ctx, cancel := context.WithTimeout(g.life, ledgerWait)
	defer cancel()
	stored, err := ledger.CacheReporters.All(ctx, g.store.Reader())
	if err != nil {
		g.log.Warn("can't read which backends report cache hits", "error", err)
	}
	return stored
}
