package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/policy/admit"
	"github.com/sluice-gateway/sluice/router"
)

// This file is how the Dispatcher learns about replicas from whatever talks to them.

// AsleepProblem describes a replica whose engine has been put to sleep.
const AsleepProblem = "it is asleep, and gets no requests until it is woken"

// Health is the result of one health check.
type Health struct {
	Result  router.Probe
	Problem string
	Catalog *engine.Catalog // nil unless the check listed the models
}

// ReportHealth takes in a health check, and says whether the replica was up before it and is now.
func (r *Replica) ReportHealth(h Health) (wasUp, isUp bool) {
	d := r.dispatcher
	now := d.lock()
	defer d.unlock()
	wasUp = r.load.Up()
	switch {
	case h.Result == router.ProbeDead:
		r.load.Probed(h.Result)
		r.forgetEngine()
	case r.metrics.Asleep: // it passes its health checks, but stays out until its metrics say that it is awake
	default:
		r.load.Probed(h.Result)
		if wasUp && !r.load.Up() {
			r.forgetAbilities() // it may come back as something else
		}
	}
	if !wasUp && r.load.Up() {
		r.metricsWanted.raise()
	}
	if h.Catalog != nil || h.Result != router.ProbeAlive {
		r.problem = h.Problem
	}
	if h.Catalog != nil && !h.Catalog.Equal(r.catalog) {
		r.setCatalog(*h.Catalog, now)
	}
	if r.metrics.Started == 0 { // the engine does not say when it started, so a restart can go unseen
		r.expirePriorityRefusal(now)
	}
	d.scheduler.replicaChanged(r, now)
	return wasUp, r.load.Up()
}

// setCatalog takes in a list of models that has changed.
func (r *Replica) setCatalog(catalog engine.Catalog, now time.Time) {
	if catalog.Replaces(r.catalog) {
		r.forgetEngine()
		r.metricsWanted.raise()
	}
	r.catalog = catalog
	for _, p := range r.pools {
		p.resolveNames()
		r.dispatcher.scheduler.dismissStranded(p, now)
	}
}

// ReportMetrics takes in the engine's metrics, which were asked for at some time by the
// Dispatcher's clock. It reports whether they show that the engine has restarted.
func (r *Replica) ReportMetrics(m engine.Metrics, asked time.Time) (restarted bool) {
	d := r.dispatcher
	now := d.lock()
	defer d.unlock()
	restarted = m.RestartedSince(r.metrics)
	if restarted {
		r.forgetEngine()
		r.load.Restarted()
		r.AskForHealthCheck() // it may have come back with other models
	}
	wasAsleep := r.metrics.Asleep
	m.KVTokens = cmp.Or(m.KVTokens, r.metrics.KVTokens)
	r.metrics, r.scraped, r.scrapedAt = m, true, asked
	r.sizeIndex()
	r.gate.Correct(now, admit.Reading{At: asked, Running: m.Running, Waiting: m.Waiting, Slots: m.Slots, KVTokens: m.KVTokens, KVUsage: m.KVUsage})
	switch {
	case m.Asleep && !wasAsleep:
		r.load.Probed(router.ProbeDead)
		r.index.Clear() // an engine gives up its cache when it sleeps
		d.scheduler.replicaChanged(r, now)
	case wasAsleep && !m.Asleep:
		r.AskForHealthCheck()
	}
	return restarted
}

// ReportNoMetrics says that the engine publishes none. It can no longer say that it
// has woken, so it is no longer taken to be asleep.
func (r *Replica) ReportNoMetrics() {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	r.metrics.Asleep = false
}

// EngineState is what is known of a replica's engine at one moment.
type EngineState struct {
	Up      bool
	Catalog engine.Catalog
	Metrics engine.Metrics
	Scraped bool // the metrics have been read since the engine started
	// Generation changes whenever the engine has restarted, or may have.
	Generation uint64
	Saltings   engine.Saltings
	// HitRoutes are the paths on which the engine is known to report cache hits.
	HitRoutes []string
}

// Engine returns what is known of the replica's engine.
func (r *Replica) Engine() EngineState {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	s := EngineState{Up: r.load.Up(), Catalog: r.catalog, Metrics: r.metrics, Scraped: r.scraped, Generation: r.generation, Saltings: r.saltings()}
	for _, api := range engine.Routes {
		if r.on(api).reportsHits.Load() {
			s.HitRoutes = append(s.HitRoutes, api.Path)
		}
	}
	return s
}

// RestoreHitRoutes gives a new replica the HitRoutes that were stored for an engine
// with some start time. Its first metrics show whether that engine is still running.
func (r *Replica) RestoreHitRoutes(routes []string, engineStarted float64) {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	r.metrics.Started = engineStarted
	for _, api := range engine.Routes {
		r.on(api).reportsHits.Store(slices.Contains(routes, api.Path))
	}
}

// ReportSaltings takes in the findings of a trial of cache_salt, unless the engine's Generation has changed since it began.
func (r *Replica) ReportSaltings(found engine.Saltings, generation uint64) {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	for i, salting := range found {
		if generation == r.generation && salting != engine.SaltUntried {
			r.routes[i].salting.Store(uint32(salting))
		}
	}
}

// LacksAModel reports whether some model waits for the replica to load it.
func (r *Replica) LacksAModel() bool {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	return slices.ContainsFunc(r.endpoints(), func(e *Endpoint) bool { return e.lacksModel })
}

// OtherModels returns, for each model that the replica serves, the ids that engines
// have listed beside it. A replica that lists only one of those has lost an adapter.
func (r *Replica) OtherModels() map[string][]string {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	others := make(map[string][]string, len(r.pools))
	for _, p := range r.pools {
		others[p.name] = p.naming.others
	}
	return others
}

// RestoreOtherModels gives one of a Topology's AddedModels what was stored from OtherModels.
func (d *Dispatcher) RestoreOtherModels(m *Model, others []string) {
	d.mu.Lock()
	defer d.unlock()
	m.pool.naming.others = others
}

// SeemsDead reports whether the replica is down, or hung by its own counter. Without a
// counter, a stream that it is holding back may be all that keeps it from answering canaries.
func (r *Replica) SeemsDead() bool {
	r.dispatcher.mu.Lock()
	defer r.dispatcher.unlock()
	return !r.load.Up() || r.load.Hung() && r.watch.progress > 0
}

// TestsWanted receives when DueTests has a test to return.
func (d *Dispatcher) TestsWanted() <-chan struct{} { return d.watchdog.wanted }

// DueTests returns the tests of replicas that should begin now.
func (d *Dispatcher) DueTests() []*CanaryTest {
	now := d.lock()
	defer d.unlock()
	return d.watchdog.takeDue(d.fleet.replicas, now)
}

// Control returns canaries for another replica of the same model, to compare with one that
// stayed silent. It returns none if there is no such replica, or no need for a comparison.
func (t *CanaryTest) Control() []Canary {
	r := t.Replica
	now := r.dispatcher.lock()
	defer r.dispatcher.unlock()
	if r.load.Hung() || r.siblingAliveSince(t.began, now) {
		return nil
	}
	control := r.sibling(now, func(e *Endpoint) bool { return !e.Replica.load.Suspended && !e.provider })
	if control == nil {
		return nil
	}
	return control.Replica.canaries()
}

// ControlPassed says that the canaries which Control returned have passed.
func (t *CanaryTest) ControlPassed(control []Canary) {
	r := control[0].To.Replica
	now := r.dispatcher.lock()
	defer r.dispatcher.unlock()
	r.load.ShowedLife(now)
	r.load.Evidence.Failures = 0
}

// Judge acts on the result of the test's canaries, and reports whether the replica is newly found hung.
func (t *CanaryTest) Judge(result CanaryResult) (hung bool) {
	d := t.Replica.dispatcher
	now := d.lock()
	defer d.unlock()
	return t.judge(result, now)
}

// End ends the test, whether or not it was judged.
func (t *CanaryTest) End() {
	r := t.Replica
	now := r.dispatcher.lock()
	defer r.dispatcher.unlock()
	r.load.Suspended, r.watch.test, r.watch.restUntil = false, nil, now.Add(testRest)
	close(t.ended)
	r.noticeLife(now)
	r.dispatcher.scheduler.replicaChanged(r, now)
}
