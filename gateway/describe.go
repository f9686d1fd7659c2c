package gateway

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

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
	d, p := &g.dispatcher, m.pool
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	signals := p.signalsLocked(now)
	automatic, since := p.ladder.Level()
	described := status.Model{
		Name: m.Name, Aliases: append([]string{}, m.Aliases...), DegradeTo: append([]string{}, m.DegradeTo...),
		Level: string(automatic), AutomaticLevel: string(automatic), Mode: string(policy.Auto), Orders: d.switchboard.Orders(m.Name, now),
		Queued: signals.Queued, Classes: p.describeClassesLocked(now), Backends: []status.Backend{},
		Scaling: status.Scaling{
			QueueAgeMS: signals.QueueAgeMS, PendingTokens: signals.PendingTokens, Replicas: signals.Replicas,
			Load: math.Round(100*p.scaler.Load(now)) / 100, DesiredReplicas: max(p.scaler.Desired(), 1),
		},
	}
	if p.scaler.Desired() == 0 {
		described.Scaling.DesiredReplicas = max(signals.Replicas, 1)
	}
	switch order := d.switchboard.InForce(policy.Scope{Model: m.Name}, now).Level; order {
	case policy.Auto:
	case policy.Off:
		described.Mode, described.Level = string(order), string(order)
	default:
		described.Mode, described.Level = "forced", string(order)
	}
	described.Explanation = append(d.explainLocked(m, &described, since), g.quality.explain(m)...)
	for _, member := range p.members {
		backend := member.describeLocked(m, now)
		backend.Drain = d.drains.inForce(member.Name)
		described.Backends = append(described.Backends, backend)
	}
	return described
}

func (p *pool) describeClassesLocked(now time.Time) []status.Class {
	classes := []status.Class{}
	for _, of := range p.demands {
		if !of.Active(now) && of.queued+of.InFlight == 0 {
			continue
		}
		class := status.Class{Name: of.class.Name, InFlight: of.InFlight, Queued: of.queued, Shedding: of.Shedding(now)}
		for waiters := range p.queue.Flows() {
			if head := waiters[0]; head.demand == of {
				class.QueueAgeMS = max(class.QueueAgeMS, millis(now.Sub(head.place.Arrival)))
				if class.WaitsFor == "" {
					class.WaitsFor = string(head.held)
				}
			}
		}
		classes = append(classes, class)
	}
	return classes
}

// explainLocked says in words what is being done to a model's traffic, and why.
func (d *dispatcher) explainLocked(m *model, s *status.Model, since time.Time) []string {
	smaller := strings.Join(m.DegradeTo, ", then ")
	var lines []string
	for _, order := range s.Orders {
		effect := map[policy.Level]string{
			policy.Auto:      "the gateway decides",
			policy.Off:       "requests only queue or are refused",
			policy.Delay:     "background classes are held back",
			policy.Trim:      "eligible requests are trimmed",
			policy.Downshift: "eligible requests go to " + smaller,
			policy.Shed:      "all but the highest class is refused",
		}[order.Level]
		if order.Level == policy.Shed && order.Class != "" {
			effect = "its requests are refused"
		} else if order.Level == policy.Downshift && smaller == "" || order.Level == policy.Trim && m.Trim == nil {
			effect = "the configuration no longer allows for that, so it does nothing"
		}
		end, why := describeEnd(order), order.By
		if end == "" {
			end = " until it is changed"
		}
		if order.Reason != "" {
			why += ": " + order.Reason
		}
		lines = append(lines, fmt.Sprintf("%s is set to %s: %s%s (%s).", order.Subject(), order.Level, effect, end, why))
	}

	effect := map[policy.Level]string{
		policy.Delay:     "background classes get only spare capacity",
		policy.Trim:      "eligible requests are trimmed",
		policy.Downshift: "requests that would be late go to " + smaller,
		policy.Shed:      "requests that would be late are refused, and so is background work while they are",
	}[policy.Level(s.AutomaticLevel)]
	switch {
	case s.Scaling.Replicas == 0:
		lines = append(lines, "It has no usable replica.")
	case s.Mode == string(policy.Off):
	case effect != "":
		lines = append(lines, fmt.Sprintf("It has been at %s by itself since %s, because %s: %s.", s.AutomaticLevel, since.UTC().Format(time.RFC3339), m.pool.levelReason, effect))
	case len(lines) > 0:
	case !d.holdsBack:
		lines = append(lines, "Nothing is held back, since the configuration has no classes, teams, degrade_to or max_concurrency.")
	default:
		lines = append(lines, "Nothing is degraded.")
	}
	for _, class := range s.Classes {
		if class.Queued > 0 {
			age := time.Duration(class.QueueAgeMS * float64(time.Millisecond)).Round(100 * time.Millisecond)
			lines = append(lines, fmt.Sprintf("The class %s has %d waiting, the oldest for %v%s.", class.Name, class.Queued, age, strings.Replace(shortOf(policy.Reason(class.WaitsFor)), " was ", " is ", 1)))
		}
	}
	return lines
}

func (m *member) describeLocked(of *model, now time.Time) status.Backend {
	r := m.replica
	described := status.Backend{
		Name: m.Name, URL: m.URL.String(), Engine: m.kind.Name, Model: m.model.ID,
		Healthy: r.load.Up(), Breaker: r.load.Breaker(), InFlight: r.load.InFlight(), MaxConcurrency: m.MaxConcurrency,
		PendingTokens: r.load.Pending(now), ReportsCache: m.reportsCache(wire.Chat) || m.reportsCache(wire.Completions), Problems: []string{},
	}
	described.IndexedTokens, described.KVTokens = r.index.Size()
	described.Classes, described.Seats = m.Classes, r.gate.Seats()
	described.ContextLength = m.contextLocked()
	if e := r.metrics; r.scraped {
		described.Metrics = &status.EngineMetrics{Running: e.Running, Waiting: e.Waiting, KVTokens: e.KVTokens, KVUsage: e.KVUsage, HitRate: e.HitRate}
	}
	if r.metrics.Asleep {
		described.Problems = append(described.Problems, asleepProblem)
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
	if r.load.Hung() {
		described.Problems = append(described.Problems, "it generates nothing for new requests while other replicas do, so it is out until it answers again; it has hung, or long answers fill it")
	}
	var sharing string
	described.Isolation, sharing = m.describeIsolation(of)
	for _, problem := range []string{m.namingProblemLocked(), sharing, m.reportingProblem()} {
		if problem != "" {
			described.Problems = append(described.Problems, problem)
		}
	}
	return described
}

// describeIsolation says how each route keeps the model's teams apart, and what they still share.
func (m *member) describeIsolation(of *model) (routes map[string]string, problem string) {
	if of.IsolateCache == config.Shared {
		return nil, ""
	}
	found, marks := m.replica.saltings(), of.Standardize.Mode != config.StandardizeOff
	routes = map[string]string{}
	for i, api := range engine.Routes {
		if found[i] != engine.RouteUnserved {
			routes[api.Path] = string(found[i].Separation(api, marks))
		}
	}
	return routes, m.kind.SharingProblem(found, marks)
}
