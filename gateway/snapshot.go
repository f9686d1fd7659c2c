package gateway

import (
	"crypto/tls"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/policy"
)

// snapshot is one configuration, made ready for requests. It never changes.
type snapshot struct {
	*config.Config
	loaded    time.Time
	directory *policy.Directory
	models    map[string]*dispatch.Model // by name and by alias
	accounts  quota.Accounts
	tls       *tls.Config // nil for plain HTTP
}

// Configure puts a configuration into force, once it has checked the health of
// any new backends. Open requests finish under the one that they began with.
func (g *Gateway) Configure(cfg *config.Config) {
	g.configuring.Lock()
	defer g.configuring.Unlock()

	next := &snapshot{loaded: time.Now(), directory: policy.NewDirectory(cfg)}
	if cfg.TLS != nil {
		next.tls = &tls.Config{Certificates: []tls.Certificate{*cfg.TLS}, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
	}
	topology := g.dispatcher.Prepare(cfg, dispatch.Reloaded)
	g.monitor.Prepare(topology)
	next.accounts = g.quotas.Configure(cfg)
	g.install(next, topology)
}

// Rediscover is Configure for a configuration that differs only in which
// replicas have been discovered. It leaves accounts and the other replicas alone.
func (g *Gateway) Rediscover(cfg *config.Config) {
	g.configuring.Lock()
	defer g.configuring.Unlock()

	topology := g.dispatcher.Prepare(cfg, dispatch.Rediscovered)
	g.monitor.Prepare(topology)
	next := *g.snapshot.Load()
	g.install(&next, topology)
}

func (g *Gateway) install(next *snapshot, topology *dispatch.Topology) {
	next.Config, next.models = topology.Config, topology.Models
	g.dispatcher.Install(topology)
	g.snapshot.Store(next)
	g.monitor.Installed(topology)
}
