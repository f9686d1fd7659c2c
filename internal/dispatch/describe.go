package dispatch

import (
	"cmp"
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

func describeModel(m *Model, orders *policy.OrderSet, drains map[string]policy.Drain, now time.Time) status.Model {
	p := m.pool
	signals := p.signals(now)
	automatic, _ := p.ladder.Level()
	described := status.Model{
		Name: m.Name, Aliases: append([]string{}, m.Aliases...), DegradeTo: append([]string{}, m.DegradeTo...),
		Level: string(automatic), AutomaticLevel: string(automatic), Mode: string(policy.Auto), Orders: orders.Orders(m.Name, now),
		Queued: signals.Queued, Classes: p.describeClasses(now), Backends: []status.Backend{},
		Scaling: status.Scaling{
			QueueAgeMS: signals.QueueAgeMS, PendingTokens: signals.PendingTokens, Replicas: signals.Replicas,
			Load: math.Round(100*p.scaler.Load(now)) / 100, DesiredReplicas: cmp.Or(p.scaler.Desired(), signals.Replicas, 1),
		},
	}
	switch ordered := orders.InForce(policy.Scope{Model: m.Name}, now).Level; ordered {
	case policy.Auto:
	case policy.Off:
		described.Mode, described.Level = string(ordered), string(ordered)
	default:
		described.Mode, described.Level = "forced", string(ordered)
	}
	described.Layout = status.Layout(m.Layout())
	described.Explanation = explain(m, &described)
	for _, e := range p.endpoints {
		backend := e.describe(m, now)
		if drain := drains[e.Name]; drain.Drained {
			backend.Drain = &drain
		}
		described.Backends = append(described.Backends, backend)
	}
	return described
}

func (p *pool) describeClasses(now time.Time) []status.Class {
	classes := []status.Class{}
	for _, demand := range p.demands {
		if !demand.Active(now) && demand.Queued()+demand.InFlight == 0 {
			continue
		}
		class := status.Class{
			Name: demand.Class.Name, InFlight: demand.InFlight, Queued: demand.Queued(),
			Shedding: demand.Shedding(now), QueueAgeMS: millis(p.longestWait(demand, now)),
		}
		for waiters := range p.queue.Flows() {
			if head := waiters[0]; head.demand == demand {
				class.WaitsFor = cmp.Or(class.WaitsFor, string(head.shortOf))
			}
		}
		classes = append(classes, class)
	}
	return classes
}

// explain says in words what is being done to a model's traffic, and why.
func explain(m *Model, s *status.Model) (lines []string) {
	for _, order := range s.Orders {
		lines = append(lines, explainOrder(m, order))
	}
	level, since := m.pool.ladder.Level()
	effect := map[policy.Level]string{
		policy.Delay:     "background classes get only spare capacity",
		policy.Trim:      "eligible requests are trimmed",
		policy.Downshift: "requests that would be late go to " + strings.Join(m.DegradeTo, ", then "),
		policy.Shed:      "requests that would be late are refused, and so is background work while they are",
	}[level]
	switch {
	case s.Scaling.Replicas == 0:
		lines = append(lines, "It has no usable replica.")
	case s.Mode == string(policy.Off):
	case effect != "":
		lines = append(lines, fmt.Sprintf("It has been at %s by itself since %s, because %s: %s.", level, since.UTC().Format(time.RFC3339), m.pool.levelReason, effect))
	case len(lines) > 0:
	case !m.pool.gated:
		lines = append(lines, "Nothing is held back, since the configuration has no classes, teams, degrade_to or max_concurrency.")
	default:
		lines = append(lines, "Nothing is degraded.")
	}
	for _, class := range s.Classes {
		if class.Queued > 0 {
			lines = append(lines, explainQueue(class))
		}
	}
	return lines
}

func explainOrder(m *Model, order policy.Order) string {
	smaller := strings.Join(m.DegradeTo, ", then ")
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
	until, why := "it is changed", order.By
	if !order.Until.IsZero() {
		until = order.Until.Format(time.RFC3339)
	}
	if order.Reason != "" {
		why += ": " + order.Reason
	}
	return fmt.Sprintf("%s is set to %s: %s until %s (%s).", order.Subject(), order.Level, effect, until, why)
}

func explainQueue(class status.Class) string {
	age := time.Duration(class.QueueAgeMS * float64(time.Millisecond)).Round(100 * time.Millisecond)
	line := fmt.Sprintf("The class %s has %d waiting, the oldest for %v", class.Name, class.Queued, age)
	if class.WaitsFor != "" {
		line += "; the pool is short of " + class.WaitsFor
	}
	return line + "."
}

func (e *Endpoint) describe(m *Model, now time.Time) status.Backend {
	r := e.Replica
	described := status.Backend{
		Name: e.Name, URL: e.URL.String(), Engine: e.Kind.Name, Model: e.Served.ID, Classes: e.Classes, ContextLength: e.ContextLength(),
		Healthy: r.load.Up(), Breaker: r.load.Breaker(now), InFlight: r.load.InFlight(), MaxConcurrency: e.MaxConcurrency, Concurrency: r.gate.Slots(),
		PendingTokens: r.load.Pending(now), ReportsCache: e.ReportsCacheOn(wire.Chat) || e.ReportsCacheOn(wire.Completions), Problems: []string{},
	}
	described.ChatTemplate = e.describeTemplate()
	described.IndexedTokens, described.KVTokens = r.index.Size()
	if last := r.metrics; r.scraped {
		described.Metrics = &status.EngineMetrics{Running: last.Running, Waiting: last.Waiting, KVTokens: last.KVTokens, KVUsage: last.KVUsage, HitRate: last.HitRate}
	}
	if e.Engine == "" && r.catalog.Kind == nil {
		described.Engine = "unknown"
	}

	add := func(problem string) {
		if problem != "" {
			described.Problems = append(described.Problems, problem)
		}
	}
	if r.metrics.Asleep {
		add(AsleepProblem)
	}
	if r.metrics.CachingOff {
		add("its prefix caching is off; start it with --enable-prefix-caching")
	}
	add(r.problem)
	if r.load.Hung() {
		add("it generates nothing for new requests while other replicas do, so it is out until it answers again; it has hung, or long answers fill it")
	}
	add(e.namingProblem())
	isolation, sharing := e.describeIsolation(m)
	described.Isolation = isolation
	add(sharing)
	add(e.reportingProblem())
	return described
}

// describeIsolation says how each route keeps the model's teams apart, and what they still share.
func (e *Endpoint) describeIsolation(m *Model) (routes map[string]string, problem string) {
	if m.IsolateCache == config.Shared {
		return nil, ""
	}
	found, marks := e.Replica.saltings(), m.Standardize.Mode != config.StandardizeOff
	routes = map[string]string{}
	for i, api := range engine.Routes {
		if found[i] != engine.RouteUnserved {
			routes[api.Path] = string(found[i].Separation(api, marks))
		}
	}
	return routes, e.Kind.SharingProblem(found, marks)
}

// reportingProblem names the routes on which the engine hides its cache hits, or returns "".
func (e *Endpoint) reportingProblem() string {
	var silent []string
	for _, api := range engine.Routes {
		if e.Replica.on(api).hidesHits.Load() && !e.ReportsCacheOn(api) {
			silent = append(silent, api.Path)
		}
	}
	if silent == nil {
		return ""
	}
	return "it reports no cached tokens on " + strings.Join(silent, ", ") + ", so those prompts are billed as misses; " + e.Kind.CacheHint
}

// touchedBy counts the pool's recent and waiting requests that an order, now in force, acts on.
func (p *pool) touchedBy(order policy.Order, orders *policy.OrderSet, classes map[string]*config.Class, now time.Time) (touched status.Touched) {
	touches := func(kind trafficKind) bool {
		scope, class := policy.Scope{Model: p.name, Team: kind.team, Class: kind.class}, classes[kind.class]
		if class == nil || !order.Covers(scope) || orders.InForce(scope, now).Level != order.Level {
			return false
		}
		switch order.Level {
		case policy.Delay:
			return class.Background
		case policy.Trim:
			return kind.trimmable
		case policy.Downshift:
			return kind.movable
		}
		return true
	}
	var some, all float64
	for kind, requests := range p.traffic {
		n := requests.Sum(now, trafficMemory)
		all += n
		if touches(kind) {
			some += n
		}
	}
	touched.Requests, touched.Of = int(some+0.5), int(all+0.5)
	if touched.Of > 0 {
		touched.Share = new(float64(int(1000*some/all+0.5)) / 1000)
	}
	touched.Queued = len(p.waiters(func(r *Request) bool { return touches(p.kindOf(r)) }))
	return touched
}
