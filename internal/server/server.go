// Package server runs a whole gateway: its ledger, its two ports and its
// reloads, from start to orderly stop.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/gateway"
	"github.com/sluice-gateway/sluice/internal/backend/discovery"
	"github.com/sluice-gateway/sluice/internal/backend/telemetry"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/observe"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/internal/process/version"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// flushWait is how long the ledger gets to take the last records. What it does
// not take stays in the journal.
const flushWait = 10 * time.Second

// Server is a running gateway.
type Server struct {
	// URL and AdminURL are where its ports are, as a client on this machine reaches them.
	URL, AdminURL string

	source  Source
	log     *slog.Logger
	level   slog.LevelVar
	panics  supervise.Tally
	started time.Time
	store   *ledger.Store
	redis   *redislink.Link // nil without one
	admin   *http.Server
	port    net.Listener

	recorder *recorder
	burns    *burnWatch
	observer *observe.Observer
	sampler  *telemetry.Sampler
	finder   discovery.Finder // guarded by reloading

	config  atomic.Pointer[config.Config]
	gateway atomic.Pointer[gateway.Gateway] // nil until the first look at the backends

	draining     atomic.Bool
	failed       chan error
	stopWatching context.CancelFunc
	watchers     sync.WaitGroup
	workers      sync.WaitGroup

	reloading   sync.Mutex
	reloadError atomic.Pointer[string]
}

// StartOnceWritten is [Start], but waits until ctx ends for a configuration that is still being written.
func StartOnceWritten(ctx context.Context, source Source, logTo io.Writer) (*Server, error) {
	s, err := Start(source, logTo)
	if errors.Is(err, errBeingWritten) {
		slog.New(newLogHandler(logTo, false, slog.LevelInfo)).Warn("waiting to start", "reason", err)
	}
	for errors.Is(err, errBeingWritten) && pause(ctx, pollEvery) {
		s, err = Start(source, logTo)
	}
	return s, err
}

// Start loads the configuration and opens both ports. It returns once the
// gateway is ready; Stop must then be called.
func Start(source Source, logTo io.Writer) (*Server, error) {
	cfg, err := source.Load()
	if err != nil {
		return nil, err
	}
	s := &Server{source: source, started: time.Now().UTC(), failed: make(chan error, 2)}
	s.log = slog.New(s.panics.Watch(newLogHandler(logTo, cfg.Log.JSON, &s.level)))
	s.adopt(cfg)
	if s.observer, err = observe.New(cfg.Name, s.log); err != nil {
		return nil, err
	}

	if s.port, err = listen(cfg.Listen, "--listen"); err != nil {
		return nil, err
	}
	adminPort, err := listen(cfg.Admin.Listen, "--admin-listen")
	if err == nil {
		if err = s.openStores(cfg); err != nil {
			adminPort.Close()
		}
	}
	if err != nil {
		s.port.Close()
		return nil, err
	}
	s.URL, s.AdminURL = localURL(s.port, cfg.TLS), localURL(adminPort, cfg.Admin.TLS)

	s.recorder = newRecorder(s.store, s.redis, func() string { return s.Config().Name }, s.log)
	s.burns = &burnWatch{store: s.store, config: s.Config, record: s.recorder.record, log: s.log}
	s.publish(cfg)
	s.recorder.resumeWebhooks()
	s.sampler = telemetry.Start(s.store.AddReplicaHours, gpu.NewClient(), s.log)
	s.observer.Start(s)

	// The admin port opens first, so that probes are answered while backends are slow to be.
	s.serveAdmin(adminPort, cfg)
	g := gateway.New(s.discover(cfg), s.store, s.redis, s.recorder.record, s.observer, s.log)
	s.sampler.Watch(g.Replicas())
	s.gateway.Store(g)
	s.serve("application", func() error { return g.Serve(s.port) })

	var watching context.Context
	watching, s.stopWatching = context.WithCancel(context.Background())
	s.watch(watching, "configuration watch", s.reloadOnChange)
	s.watch(watching, "DNS discovery", s.followDNS)
	s.watch(watching, "burn alerts", s.burns.run)
	s.watch(watching, "announcing edits", s.announceEdits)
	s.log.Info("ready", "listen", s.URL, "admin", s.AdminURL, "data_dir", cfg.DataDir, "models", len(cfg.Models), "version", version.String())
	return s, nil
}

func (s *Server) watch(ctx context.Context, task string, work func(context.Context)) {
	s.watchers.Go(func() { supervise.Run(ctx, s.log, task, func() { work(ctx) }) })
}

func newLogHandler(w io.Writer, asJSON bool, level slog.Leveler) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	if asJSON {
		return slog.NewJSONHandler(w, options)
	}
	return slog.NewTextHandler(w, options)
}

// Stop fails readiness, serves on for the lame duck's time, lets open requests finish,
// and then flushes their records. The end of ctx cuts the requests short, but not the flush.
func (s *Server) Stop(ctx context.Context) error {
	s.gateway.Load().Retire()
	s.draining.Store(true)
	if lameDuck := s.Config().Timeouts.LameDuck; lameDuck > 0 {
		s.log.Info("not ready, but still serving", "for", lameDuck)
		pause(ctx, lameDuck)
	}
	s.stopWatching()
	s.reloading.Lock()
	s.reloading.Unlock() //nolint:staticcheck // waits for a reload under way; later ones see the drain

	drain := s.Config().Timeouts.Drain
	s.log.Info("draining", "for_at_most", drain)
	ctx, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	if err := s.gateway.Load().Shutdown(ctx); err != nil {
		s.log.Warn("the drain did not finish", "error", err)
	}
	s.port.Close() // in case the gateway had not begun to serve it

	s.watchers.Wait()
	s.observer.Close()
	s.sampler.Close()
	err := s.admin.Close()
	s.recorder.close()
	flush, cancel := context.WithTimeout(context.Background(), flushWait)
	defer cancel()
	err = errors.Join(err, s.store.Close(flush))
	s.redis.Close()
	s.workers.Wait()
	s.log.Info("stopped")
	return err
}

// Config returns the configuration in force.
func (s *Server) Config() *config.Config { return s.config.Load() }

// Controls returns the application port's controls.
func (s *Server) Controls() (admin.Controls, error) {
	g := s.gateway.Load()
	if g == nil {
		return nil, wire.Errorf(http.StatusServiceUnavailable, "starting", "The gateway is still starting. Try again in a moment.")
	}
	return g, nil
}
