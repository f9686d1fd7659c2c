package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Degrade puts an operator's order for a model into force, for the requests
// that are waiting too, and returns the model's new state.
func (g *Gateway) Degrade(name string, order policy.Order) (status.Model, error) {
	cfg := g.snapshot.Load()
	m := cfg.models[name]
	switch {
	case m == nil:
		var names []string
		for _, known := range cfg.Models {
			names = append(names, known.Name)
		}
		return status.Model{}, wire.Errorf(http.StatusNotFound, wire.CodeModelNotFound,
			"There is no model %.100q. The models are: %s.", name, strings.Join(names, ", ")).About("model")
	case order.Level == policy.Downshift && len(m.degradeTo) == 0:
		return status.Model{}, wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest,
			"The model %q has nothing to downshift to. Give it a degrade_to in the configuration.", m.Name)
	}
	g.switchboard.Set(m.Name, order)
	g.dispatcher.reconsider(m.pool)
	g.log.Warn("level set", "model", m.Name, "to", order.Level, "by", order.By, "reason", order.Reason)
	return g.describe(m), nil
}

// Models describes each model's pool, queue and level.
func (g *Gateway) Models() []status.Model {
	cfg := g.snapshot.Load()
	models := make([]status.Model, 0, len(cfg.Models))
	for _, m := range cfg.Models {
		models = append(models, g.describe(cfg.models[m.Name]))
	}
	return models
}

func (g *Gateway) describe(m *model) status.Model {
	now := time.Now()
	order := g.switchboard.InForce(m.Name, now)
	described := status.Model{
		Name: m.Name, Aliases: append([]string{}, m.Aliases...), DegradeTo: append([]string{}, m.DegradeTo...),
		Degradation: status.Degradation{Level: string(order.Level), Since: order.Since, Until: order.Until, By: order.By, Reason: order.Reason},
	}
	g.dispatcher.mu.Lock()
	defer g.dispatcher.mu.Unlock()
	described.Queued = m.pool.queue.Len()
	for _, member := range m.pool.members {
		described.Backends = append(described.Backends, member.describeLocked(m, now))
	}
	return described
}

func (m *member) describeLocked(of *model, now time.Time) status.Backend {
	r := m.replica
	described := status.Backend{
		Name: m.Name, URL: m.URL.String(), Engine: m.kind.Name, Model: m.model.ID,
		Healthy: r.load.Up(), Breaker: r.load.Breaker(), InFlight: r.load.InFlight(), MaxConcurrency: r.load.Limit,
		PendingTokens: r.load.Pending(now), ReportsCache: m.reportsCache(), Problems: []string{},
	}
	described.IndexedTokens, described.KVTokens = r.index.Size()
	described.ContextLength = m.contextLocked()
	if e := r.metrics; r.scraped {
		described.Metrics = &status.EngineMetrics{Running: e.Running, Waiting: e.Waiting, KVTokens: e.KVTokens, KVUsage: e.KVUsage, HitRate: e.HitRate}
	}
	if r.metrics.CachingOff {
		described.Problems = append(described.Problems, "its prefix caching is off; start it with --enable-prefix-caching")
	}
	if m.Engine == "" && r.catalog.Kind == nil {
		described.Engine = "unknown"
	}
	if r.problem != "" {
		described.Problems = append(described.Problems, r.problem)
	}
	if !m.listed {
		described.Problems = append(described.Problems, fmt.Sprintf("it does not list the model %q; set the backend's model", m.model.ID))
	}
	if problem := m.kind.IsolationProblem(of.IsolateCache); problem != "" && described.Engine != "unknown" {
		described.Problems = append(described.Problems, problem)
	}
	if r.hinted.Load() && !m.reportsCache() {
		described.Problems = append(described.Problems, "it reports no cached tokens, so its prompts are billed as misses; "+m.kind.CacheHint)
	}
	return described
}
