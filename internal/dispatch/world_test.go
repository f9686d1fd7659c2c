package dispatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	backend "github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/router"
)

// world is real dispatchers in front of simulated engines, with no sockets, so
// that it can run on the fake clock of a synctest bubble.
//
// A test that plays traffic in one is not parallel. It never waits, so it would
// starve the tests that have real deadlines.
type world struct {
	t        *testing.T
	config   *config.Config
	gateways []*gateway
	engines  map[string]*engine.Engine // by the backend's name
	start    time.Time
	life     context.Context
	stop     context.CancelFunc
	// direct sends requests to the engines in turn, past the dispatcher.
	direct bool

	running sync.WaitGroup
	upkeep  sync.WaitGroup
	mu      sync.Mutex
	serial  int
	calls   []*call
	levels  []audit.Entry
}

// gateway is one of a world's gateways.
type gateway struct {
	*Dispatcher
	topology *Topology
	changed  signal // raised when it has something to tell its peers
}

// newGateway returns a gateway whose replicas are all up.
func newGateway(t testing.TB, cfg *config.Config, o Options) *gateway {
	if o.Clock == nil {
		o.Clock = clock.System
	}
	o.Log = slog.New(failOnError{slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: slog.LevelError}), t})
	g := &gateway{Dispatcher: New(o)}
	g.topology = g.Configure(cfg)
	for _, r := range g.topology.Replicas {
		r.ReportHealth(Health{Result: router.ProbeAlive})
	}
	return g
}

// failOnError fails a test when an error is logged, as a recovered panic is.
type failOnError struct {
	slog.Handler
	t testing.TB
}

func (h failOnError) Handle(_ context.Context, r slog.Record) error {
	r.Attrs(func(a slog.Attr) bool {
		h.t.Errorf("%s: %v", r.Message, a)
		return true
	})
	return nil
}

// request returns a streamed request for the model "big", which arrives now.
func (g *gateway) request(class string, prompt ...cache.Block) *Request {
	m := g.topology.Models["big"]
	return &Request{
		Class: g.topology.Config.Classes[class], Weight: 1, Arrival: g.clock.Now(),
		Asked: m, Form: Form{Model: m}, Streamed: true, Prompt: &cache.Fingerprint{Blocks: prompt},
	}
}

func parse(t testing.TB, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(yaml), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// newWorld gives each backend of the configuration an engine like that of its model, and has one gateway.
func newWorld(t *testing.T, yaml string, engines map[string]engine.Config) *world {
	cfg := parse(t, yaml)
	w := &world{t: t, config: cfg, engines: map[string]*engine.Engine{}, start: time.Now()}
	w.life, w.stop = context.WithCancel(t.Context())
	for _, m := range cfg.Models {
		for _, b := range m.Backends {
			w.engines[b.Name] = engine.New(engines[m.Name])
		}
	}
	w.addGateway(nil)
	return w
}

// addGateway adds a gateway, which has peers if changed is not nil.
func (w *world) addGateway(changed signal) {
	o := Options{Audit: func(entry audit.Entry) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.levels = append(w.levels, entry)
	}}
	if changed != nil {
		o.WakePeers = changed.raise
	}
	g := newGateway(w.t, w.config, o)
	g.changed = changed
	for _, r := range g.topology.Replicas {
		w.upkeep.Go(func() { w.scrape(r) })
	}
	w.upkeep.Go(func() {
		for w.sleep(UpkeepEvery, nil) {
			g.Upkeep()
		}
	})
	w.gateways = append(w.gateways, g)
}

// spreadOver has so many new gateways take requests at random. Unless the lag is 0, they send each other updates that late.
func (w *world) spreadOver(gateways int, lag time.Duration) {
	w.gateways = nil
	for range gateways {
		if lag == 0 {
			w.addGateway(nil)
		} else {
			w.addGateway(make(signal, 1))
		}
	}
	for i, g := range w.gateways {
		if g.changed != nil {
			w.upkeep.Go(func() { w.sendUpdates(g, peers.ID(fmt.Sprint(i)), lag) })
		}
	}
}

func (w *world) sendUpdates(from *gateway, id peers.ID, lag time.Duration) {
	for inStep := false; !inStep || w.sleep(200*time.Millisecond, from.changed); inStep = true {
		update := from.Peers().Tell(!inStep)
		time.Sleep(lag)
		for _, other := range w.gateways {
			if other != from {
				other.Peers().Hear(id, &update, inStep)
			}
		}
	}
}

// scrape reports an engine's load as often as the monitor would.
func (w *world) scrape(r *Replica) {
	const every, gap = 2 * time.Second, 200 * time.Millisecond
	<-r.MetricsWanted() // as it came up; an idle engine has nothing to report
	for w.sleep(gap, nil) && w.sleep(every-gap, r.MetricsWanted()) {
		stats := w.engines[r.Name()].Stats()
		r.ReportMetrics(backend.Metrics{Running: stats.Running, Waiting: stats.Waiting}, time.Now())
	}
}

// sleep waits for a time or a signal, and reports whether the world goes on.
func (w *world) sleep(length time.Duration, wake <-chan struct{}) bool {
	select {
	case <-w.life.Done():
	case <-wake:
	case <-time.After(length):
	}
	return w.life.Err() == nil
}

// finish waits for all calls, and checks that nothing is left held.
func (w *world) finish() {
	w.running.Wait()
	time.Sleep(time.Second) // for the last updates
	w.stop()
	w.upkeep.Wait()
	for _, e := range w.engines {
		e.Close()
	}
	for _, g := range w.gateways {
		g.checkIdle(w.t)
	}
}

// checkIdle checks that no request is left queued or in flight.
func (g *gateway) checkIdle(t *testing.T) {
	t.Helper()
	for _, m := range g.topology.Models {
		described := g.Describe(m)
		for _, b := range described.Backends {
			if b.InFlight != 0 || described.Queued != 0 || g.scheduler.waiting != 0 {
				t.Errorf("%d in flight and %d waiting at the end", b.InFlight, described.Queued)
			}
		}
	}
}

// flow is a stream of requests that arrive at random, whatever becomes of them.
type flow struct {
	team, class    string
	rate           func(at time.Duration) float64 // a second
	prompt, output int                            // mean tokens
	unstreamed     float64                        // the share
}

func steady(rate float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return rate }
}

// call is one request and its fate.
type call struct {
	*flow
	at             time.Duration
	prompt, output int
	streamed       bool
	gateway        *gateway

	model       string // that answered, or "" if it was refused
	first, last time.Duration
	inSLO       bool
}

// play sends a flow's requests for so long, in the background.
func (w *world) play(f flow, length time.Duration, seed uint64) {
	random := rand.New(rand.NewPCG(seed, uint64(len(f.class))))
	balancer := rand.New(rand.NewPCG(seed, 0))
	about := func(mean int) int { return max(int(float64(mean)*(0.5+random.Float64())), 2) }
	w.running.Go(func() {
		const slice = 10 * time.Millisecond
		due := random.ExpFloat64()
		for at := time.Duration(0); at < length; at = time.Since(w.start) {
			for due -= f.rate(at) * slice.Seconds(); due <= 0; due += random.ExpFloat64() {
				c := &call{flow: &f, at: at, prompt: about(f.prompt), output: about(f.output), streamed: random.Float64() >= f.unstreamed}
				c.gateway = w.gateways[balancer.IntN(len(w.gateways))]
				w.running.Go(func() { w.send(c) })
			}
			time.Sleep(slice)
		}
	})
}

func (w *world) send(c *call) {
	w.mu.Lock()
	w.serial++
	serial := w.serial
	w.calls = append(w.calls, c)
	w.mu.Unlock()

	r := c.gateway.request(c.class, cache.Block{Hash: uint64(serial), Tokens: c.prompt})
	r.Team, r.Streamed, r.PromptBytes = c.team, c.streamed, 4*c.prompt
	for _, team := range w.config.Teams {
		if team.Name == c.team {
			r.Weight = team.Weight
		}
	}
	if r.Class.Degrade {
		r.Fallbacks = r.Asked.Smaller
	}
	if w.direct {
		endpoints := r.Asked.Endpoints()
		w.relay(c, serial, r.Arrival, endpoints[serial%len(endpoints)], func() {})
		return
	}
	a, err := c.gateway.Admit(w.t.Context(), r, nil)
	for errors.Is(err, ErrReconsider) {
		a, err = c.gateway.Admit(w.t.Context(), r, nil)
	}
	c.last = time.Since(r.Arrival)
	if err != nil {
		return
	}
	w.relay(c, serial, r.Arrival, a.Endpoint, func() {
		a.CountToken()
		if c.first == 0 {
			a.FirstToken()
		}
	})
	a.Release(Result{Answered: true, Uncached: c.prompt, Output: c.output})
}

func (w *world) relay(c *call, serial int, arrival time.Time, to *Endpoint, onToken func()) {
	body := fmt.Sprintf(`{"model":"sim","prompt":"%d%s","max_tokens":%d,"stream":%v}`, serial, strings.Repeat(" a", c.prompt), c.output, c.streamed)
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, "/v1/completions", strings.NewReader(body))
	w.engines[to.Name].ServeHTTP(tokenWriter(func() {
		if c.streamed {
			onToken()
			if c.first == 0 {
				c.first = time.Since(arrival)
			}
		}
	}), request)

	c.model, c.last = to.pool.name, time.Since(arrival)
	r := meter.Record{Result: meter.Answered, Stream: c.streamed, Total: c.last, Tokens: meter.Tokens{Output: int64(c.output)}}
	if c.streamed {
		r.TTFT, r.TBTMean = meter.Some(c.first), meter.Some((c.last-c.first)/time.Duration(c.output-1))
	}
	slo := w.config.Classes[c.class].SLO
	r.JudgeSLO(slo.TTFT, slo.TBT, slo.Total)
	c.inSLO = r.WithinSLO.Value
}

// tokenWriter is told of each token in a reply.
type tokenWriter func()

func (tokenWriter) Header() http.Header { return http.Header{} }
func (tokenWriter) WriteHeader(int)     {}
func (tokenWriter) Flush()              {}

func (onToken tokenWriter) Write(p []byte) (int, error) {
	for range bytes.Count(p, []byte(`"text"`)) {
		onToken()
	}
	return len(p), nil
}

// count returns how many calls are as described.
func (w *world) count(is func(*call) bool) (n float64) {
	for _, c := range w.calls {
		if is(c) {
			n++
		}
	}
	return n
}

// share returns the share of the calls of some kind that are as described.
func (w *world) share(of, is func(*call) bool) float64 {
	return w.count(func(c *call) bool { return of(c) && is(c) }) / math.Max(w.count(of), 1)
}

func inSLO(c *call) bool { return c.inSLO }
