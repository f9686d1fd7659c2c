// Package telemetry sums what each self-hosted replica does into the ledger's
// hours: how busy its GPUs were, or without a sample of them whether it had work.
//
// It runs beside the request path and only reads from it. Each second of a
// replica's time is counted once, under the settings that were then in force.
package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	tick       = time.Second
	storeEvery = 10 * time.Second
	// eagerFor is how long after a start or a reload everything is done at each
	// tick, since that is when somebody is looking for the result.
	eagerFor = time.Minute
)

// Sampler watches a gateway's replicas. It is safe for concurrent use.
type Sampler struct {
	clock  clock.Clock
	store  func([]fleetdata.ReplicaHour)
	client *http.Client
	log    *slog.Logger

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu                 sync.Mutex
	watches            []*watch
	exporters          map[string]*exporter // by address
	unstored           []fleetdata.ReplicaHour
	configured, stored time.Time
}

// Start returns a Sampler with no replicas, which must be closed. It reads
// exporters through client, and gives parts of hours to store, which must not block.
func Start(c clock.Clock, store func([]fleetdata.ReplicaHour), client *http.Client, log *slog.Logger) *Sampler {
	s := &Sampler{clock: c, store: store, client: client, log: log}
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(func() {
		supervise.Run(s.life, log, "replica hours", func() {
			// Ticks fall on whole seconds, so that an hour ends with a tick.
			for clock.Sleep(s.life, untilNextTick(c.Now())) {
				s.tick()
			}
		})
	})
	return s
}

func untilNextTick(now time.Time) time.Duration { return now.Truncate(tick).Add(tick).Sub(now) }

// Watch counts the time of the present replicas up to now, and replaces them with these.
func (s *Sampler) Watch(replicas []Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = s.clock.Now()
	s.watchLocked(replicas, false)
}

// Follow is like Watch, for when discovery has added or removed replicas and no
// setting has changed. Exporters that stay keep their schedule, however often it is called.
func (s *Sampler) Follow(replicas []Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchLocked(replicas, true)
}

func (s *Sampler) watchLocked(replicas []Replica, keepRunning bool) {
	now := s.clock.Now()
	s.sampleLocked(now)

	exporters := exportersOf(replicas, s.exporters)
	for address, running := range s.exporters {
		if next := exporters[address]; keepRunning && next != nil && next.interval == running.interval {
			exporters[address] = running
		} else {
			running.stop()
		}
	}
	for _, e := range exporters {
		if e.stop == nil {
			scraping, stop := context.WithCancel(s.life)
			e.stop = stop
			s.workers.Go(func() {
				supervise.Run(scraping, s.log, "GPU samples", func() { e.run(scraping, s.clock, s.client, s.log) })
			})
		}
	}

	before := map[string]*watch{}
	for _, w := range s.watches {
		before[w.Name] = w
	}
	s.exporters, s.watches = exporters, nil
	for _, r := range replicas {
		w := newWatch(r, exporters, now)
		if old := before[r.Name]; old != nil && keepRunning {
			w.found, w.recentWork, w.recentTime = old.found, old.recentWork, old.recentTime
			w.devices.inherit(old.devices)
		}
		s.watches = append(s.watches, w)
	}
}

// Close stores all the time up to now.
func (s *Sampler) Close() {
	s.end()
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.sampleLocked(now)
	s.storeLocked(now)
	s.watches = nil
}

// Describe fills in the telemetry of each backend that has any.
func (s *Sampler) Describe(models []status.Model) {
	s.mu.Lock()
	defer s.mu.Unlock()
	described := map[string]*status.Telemetry{}
	for _, w := range s.watches {
		described[w.Name] = w.describe(s.clock.Now())
	}
	for _, m := range models {
		for i, b := range m.Backends {
			m.Backends[i].Telemetry = described[b.Name]
		}
	}
}

func (s *Sampler) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.sampleLocked(now)
	if now.Sub(s.configured) < eagerFor || now.Sub(s.stored) >= storeEvery {
		s.storeLocked(now)
	}
}

func (s *Sampler) sampleLocked(now time.Time) {
	for _, w := range s.watches {
		s.unstored = append(s.unstored, w.advance(now)...)
	}
}

func (s *Sampler) storeLocked(now time.Time) {
	s.store(s.unstored)
	s.unstored, s.stored = nil, now
}
