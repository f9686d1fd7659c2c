package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// world is real dispatchers in front of simulated engines, with no sockets, so
// that it can run on the fake clock of a synctest bubble.
//
// A test that plays traffic in one is not parallel. It never waits, so it would
// starve the tests that have real deadlines.
type world struct {
	t       *testing.T
	config  *config.Config
	fronts  []*front
	engines map[string]*engine.Engine // by the backend's name
	start   time.Time
	life    context.Context
	stop    context.CancelFunc
	// direct sends requests to the engines in turn, past the dispatcher.
	direct bool

	running sync.WaitGroup
	upkeep  sync.WaitGroup
	mu      sync.Mutex
	serial  int
	calls   []*call
	levels  []audit.Entry
}

// front is one of a world's gateways.
type front struct {
	dispatcher
	*snapshot
}

// newWorld gives each backend of the configuration an engine like that of its model, and has one gateway.
func newWorld(t *testing.T, yaml string, engines map[string]engine.Config) *world {
	cfg, err := config.Parse("world.yaml", []byte(yaml), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, config: cfg, engines: map[string]*engine.Engine{}, start: time.Now()}
	w.life, w.stop = context.WithCancel(t.Context())
	for _, m := range cfg.Models {
		for _, backend := range m.Backends {
			w.engines[backend.Name] = engine.New(engines[m.Name])
		}
	}
	w.addFront()
	return w
}

func (w *world) addFront() {
	f := new(front)
	f.supervise = func(_ string, work func()) { work() }
	f.audit = func(entry audit.Entry) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.levels = append(w.levels, entry)
	}
	replicas := map[config.URL]*replica{}
	for _, m := range w.config.Models {
		for _, backend := range m.Backends {
			r := newReplica(backend, uint(len(replicas)), slog.New(slog.DiscardHandler))
			r.load.Probed(router.ProbeAlive)
			replicas[backend.URL] = r
			w.upkeep.Go(func() { w.scrape(f, r) })
		}
	}
	var pools map[string]*pool
	f.snapshot, pools = newSnapshot(w.config, nil)
	f.configure(w.config, pools, replicas)
	w.upkeep.Go(func() {
		for sleep(w.life, upkeepEvery, nil) {
			f.upkeep(time.Now(), func(policy.Order) {})
		}
	})
	w.fronts = append(w.fronts, f)
}

// spreadOver has so many gateways take requests at random. Unless the lag is 0, they tell each other their news that late.
func (w *world) spreadOver(gateways int, lag time.Duration) {
	for len(w.fronts) < gateways {
		w.addFront()
	}
	if lag == 0 {
		return
	}
	for i, f := range w.fronts {
		soon := make(chan struct{}, 1)
		f.outbox = newOutbox(func() { nudge(soon) })
		w.upkeep.Go(func() {
			for inStep := false; !inStep || sleep(w.life, 200*time.Millisecond, soon); inStep = true {
				news := f.tell(!inStep)
				time.Sleep(lag)
				for _, other := range w.fronts {
					if other != f {
						other.hear(peers.ID(fmt.Sprint(i)), &news, inStep)
					}
				}
			}
		})
	}
}

func (w *world) scrape(f *front, r *replica) {
	for sleep(w.life, scrapeGap, nil) && sleep(w.life, 2*time.Second-scrapeGap, r.scrapeSoon) {
		stats := w.engines[r.name()].Stats()
		f.mu.Lock()
		r.gate.Correct(time.Now(), policy.Reading{At: time.Now(), Running: stats.Running, Waiting: stats.Waiting})
		f.mu.Unlock()
	}
}

// finish waits for all calls, and checks that nothing is left held.
func (w *world) finish() {
	w.running.Wait()
	time.Sleep(time.Second) // for the last news
	w.stop()
	w.upkeep.Wait()
	for _, e := range w.engines {
		e.Close()
	}
	for _, f := range w.fronts {
		f.mu.Lock()
		for _, r := range f.named {
			if r.load.InFlight() != 0 || f.waiting != 0 {
				w.t.Errorf("%d in flight and %d waiting at the end", r.load.InFlight(), f.waiting)
			}
		}
		f.mu.Unlock()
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
	front          *front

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
				c.front = w.fronts[balancer.IntN(len(w.fronts))]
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

	arrival, class, asked := time.Now(), w.config.Classes[c.class], c.front.models["big"]
	t := ticket{
		place: policy.Place{Class: c.class, Team: c.team, Priority: class.Priority, Weight: 1, Arrival: arrival},
		class: class, asked: asked, form: form{model: asked}, streamed: c.streamed, bytes: 4 * c.prompt,
		prompt: &cache.Fingerprint{Blocks: []cache.Block{{Hash: uint64(serial), Tokens: c.prompt}}},
	}
	for _, team := range w.config.Teams {
		if team.Name == c.team {
			t.place.Weight = team.Weight
		}
	}
	if class.Degrade {
		t.fallbacks = asked.degradeTo
	}
	if w.direct {
		w.relay(c, serial, arrival, asked.pool.members[serial%len(asked.pool.members)], func() {})
		return
	}
	s, err := c.front.admit(w.t.Context(), &t)
	for errors.Is(err, errReconsider) {
		s, err = c.front.admit(w.t.Context(), &t)
	}
	if c.last = time.Since(arrival); err != nil {
		return
	}
	w.relay(c, serial, arrival, s.member, func() {
		if s.pass.Tokens.Add(1) == 1 {
			c.front.firstToken(&s)
		}
	})
	c.front.release(&s, ending{answered: true, uncached: c.prompt, output: c.output})
}

func (w *world) relay(c *call, serial int, arrival time.Time, to *member, onToken func()) {
	body := fmt.Sprintf(`{"model":"sim","prompt":"%d%s","max_tokens":%d,"stream":%v}`, serial, strings.Repeat(" a", c.prompt), c.output, c.streamed)
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, "/v1/completions", strings.NewReader(body))
	w.engines[to.Name].ServeHTTP(tokenWriter(func() {
		if c.streamed {
			if onToken(); c.first == 0 {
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
