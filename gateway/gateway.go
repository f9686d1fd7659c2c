// Package gateway is the application port. It owns a request from its first
// byte to its record, and is the only package that carries traffic to backends.
//
// One goroutine takes a request the whole way; exchange.serve reads as that
// path. Three things hold on every branch of it:
//
//   - Nothing but keep-alives reaches the client until a backend has given the first output of
//     an answer, so until then another replica can be tried unseen.
//   - The record is written before the client has the end of the answer.
//   - A client that leaves closes the connection to the backend, which is what
//     stops an engine's work.
//
// Configuration is an immutable snapshot, which a request keeps to its end.
// Health, load, queues and what the replicas have cached live outside it, in
// the dispatcher, and so outlast a reload.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/dispatch/monitor"
	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/observe"
	"github.com/sluice-gateway/sluice/internal/prompt"
	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/internal/quota/flood"
)

const (
	// headerLimit is also the read buffer of each open connection.
	headerLimit = 16 << 10
	// keepAlive is longer than load balancers keep idle connections, so that they close first.
	keepAlive = 11 * time.Minute
)

var errShutdown = errors.New("the gateway is shutting down")

// watchHangups is a variable so that tests can do without, as other systems must.
var watchHangups = inbound.NewHangupWatcher

// Gateway serves the application port.
type Gateway struct {
	clock    clock.Clock
	log      *slog.Logger
	store    *ledger.Store
	redis    *redislink.Link // nil without one
	desk     *newsdesk       // likewise
	audit    audit.Recorder
	observer *observe.Observer
	server   *fasthttp.Server
	snapshot atomic.Pointer[snapshot]

	dispatcher *dispatch.Dispatcher
	monitor    *monitor.Monitor
	prompts    *prompt.Service
	learner    *cache.Learner
	saltSecret atomic.Pointer[ledger.Secret]
	floods     *flood.Guard
	responses  *affinity.Responses
	seals      affinity.Seals
	bodies     bodymem.Pool
	quotas     *quota.Service
	keys       keyring
	factsCopy  factsCopy
	quality    qualityGuard
	hangups    *inbound.HangupWatcher // nil where the system has none

	retiring atomic.Bool

	// life ends when the requests that are still open must stop.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	configuring sync.Mutex
	// operating keeps operators' changes in order, so that the ledger sees them as they took effect.
	operating sync.Mutex
}

// New returns a Gateway that has checked the health of each of its backends.
// Redis may be nil. Shutdown must be called on it.
func New(cfg *config.Config, store *ledger.Store, redis *redislink.Link, record audit.Recorder, observer *observe.Observer, log *slog.Logger) *Gateway {
	g := &Gateway{clock: clock.System, log: log, audit: record, observer: observer, store: store, redis: redis, floods: flood.NewGuard(clock.System)}
	g.life, g.end = context.WithCancelCause(context.Background())
	g.hangups = watchHangups(g.supervise)
	g.prompts = prompt.NewService(func() []byte { return g.saltSecret.Load().Value })
	g.learner = g.prompts.Learner()
	g.responses = affinity.NewResponses(store.Reader(), redis != nil || store.Shared(), log)
	options := dispatch.Options{Clock: clock.System, Log: log, Audit: record}
	if redis != nil {
		g.desk = &newsdesk{g: g, bus: peers.New(redis, cfg.Name, log)}
		options.WakePeers = g.desk.bus.Soon
		g.responses.Announce, g.seals.Announce = g.desk.announceResponse, g.desk.announceSeal
	}
	g.dispatcher = dispatch.New(options)
	g.monitor = monitor.Start(g.life, monitor.Options{Dispatcher: g.dispatcher, Clock: clock.System, Store: store.KV(), Log: log})
	g.restore()
	g.server = &fasthttp.Server{
		Handler:      g.handle,
		ErrorHandler: g.refuseMalformed,
		Logger:       serverLog{log},
		// The handler reads the body, so that it can check the key first.
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		SecureErrorLogMessage:        true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		CloseOnShutdown:              true,
		ReadBufferSize:               headerLimit,
		ReadTimeout:                  cfg.Timeouts.Idle,
		IdleTimeout:                  keepAlive,
	}
	g.quotas = quota.New(quota.Options{Clock: clock.System, Ledger: store, Redis: redis, DataDir: cfg.DataDir, Audit: record, Log: log})
	g.Configure(cfg)
	if g.desk != nil {
		g.desk.bus.Start(g.desk)
	}
	g.background(g.life, "dispatcher upkeep", g.upkeep)
	g.background(g.life, "quality guard", g.guardQuality)
	return g
}

func (g *Gateway) upkeep(ctx context.Context) {
	for clock.Sleep(ctx, dispatch.UpkeepEvery) {
		g.expireOrders()
		g.dispatcher.Upkeep()
	}
}

// Serve answers the connections of a TCP listener until Shutdown.
func (g *Gateway) Serve(listener net.Listener) error {
	settings := func() inbound.Settings {
		cfg := g.snapshot.Load()
		return inbound.Settings{TLS: cfg.tls, WriteTimeout: cfg.Timeouts.Idle}
	}
	return g.server.Serve(inbound.NewListener(g.life, listener, settings, g.hangups, g.log))
}

// BodyBytes returns how much of limits.body_memory is in use.
func (g *Gateway) BodyBytes() int64 { return g.bodies.Used() }

// Quotas returns the teams' accounts.
func (g *Gateway) Quotas() *quota.Service { return g.quotas }

// Retire has each connection closed after its next reply, so that clients have moved on by Shutdown.
func (g *Gateway) Retire() { g.retiring.Store(true) }

// Shutdown stops taking requests and waits for the open ones. When ctx ends it
// cuts those that are left, each with an error and a record, and says so.
func (g *Gateway) Shutdown(ctx context.Context) error {
	g.dispatcher.RefuseDelayed()
	drainErr := g.server.ShutdownWithContext(ctx)
	g.end(errShutdown)
	if drainErr != nil {
		last, cancel := context.WithTimeout(context.Background(), usageWait+2*inbound.ShutdownGrace)
		defer cancel()
		for g.server.GetOpenConnectionsCount() > 0 && last.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		drainErr = fmt.Errorf("cut the requests that were still open: %w", drainErr)
	}
	g.workers.Wait()
	g.monitor.Wait()
	if g.desk != nil {
		g.desk.bus.Close()
	}
	g.quotas.Close()
	g.hangups.Close()
	return drainErr
}

// serverLog takes fasthttp's own messages, which are about single connections.
type serverLog struct{ log *slog.Logger }

// Printf cuts an error off where it starts to quote the request, which can hold
// a key. SecureErrorLogMessage leaves some such quotations in.
func (l serverLog) Printf(format string, args ...any) {
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			args[i], _, _ = strings.Cut(err.Error(), `"`)
		}
	}
	l.log.Debug("connection error", "detail", fmt.Sprintf(format, args...))
}
