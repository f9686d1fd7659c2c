package gateway

import (
	"crypto/tls"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/policy"
)

// snapshot is one configuration, made ready for requests. It never changes.
type snapshot struct {
	*config.Config
	loaded    time.Time
	directory *policy.Directory
	models    map[string]*model // by name and by alias
	accounts  quota.Accounts
	tls       *tls.Config // nil for plain HTTP
}

// model joins a model's configuration to its live pool.
type model struct {
	*config.Model
	pool       *pool
	quotedName jsonscan.Value
	degradeTo  []*model
}

// Configure puts a configuration into force, once it has had a first look at
// any new backends. Open requests finish under the one that they began with.
func (g *Gateway) Configure(cfg *config.Config) {
	g.configuring.Lock()
	defer g.configuring.Unlock()

	next, pools := newSnapshot(cfg, g.pools)
	// A ledger that does not answer is waited for only once.
	var recalling sync.WaitGroup
	recalling.Go(func() { g.recallOtherModels(pools) })
	replicas := g.startReplicas(cfg, (*replica).reconfigure)
	recalling.Wait()
	next.accounts = g.quotas.Configure(cfg)
	g.install(next, pools, replicas)
}

// Rediscover is Configure for a configuration that differs only in which
// replicas have been discovered. It leaves accounts and the other replicas alone.
func (g *Gateway) Rediscover(cfg *config.Config) {
	g.configuring.Lock()
	defer g.configuring.Unlock()

	replicas := g.startReplicas(cfg, func(*replica, *config.Backend) {})
	fresh, pools := newSnapshot(cfg, g.pools)
	next := *g.snapshot.Load()
	next.Config, next.models = cfg, fresh.models
	g.install(&next, pools, replicas)
}

func (g *Gateway) install(next *snapshot, pools map[string]*pool, replicas map[config.URL]*replica) {
	g.dispatcher.configure(next.Config, pools, replicas)
	g.snapshot.Store(next)

	for _, r := range replicas {
		g.shelveOtherModels(r)
	}
	for url, r := range g.replicas {
		if replicas[url] == nil {
			r.stop()
		}
	}
	g.replicas, g.pools = replicas, pools
}

// newSnapshot returns a snapshot and its pools, which are the running ones where it keeps their models.
func newSnapshot(cfg *config.Config, running map[string]*pool) (*snapshot, map[string]*pool) {
	next := &snapshot{Config: cfg, loaded: time.Now(), directory: policy.NewDirectory(cfg), models: map[string]*model{}}
	if cfg.TLS != nil {
		next.tls = &tls.Config{Certificates: []tls.Certificate{*cfg.TLS}, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
	}
	pools := map[string]*pool{}
	for _, m := range cfg.Models {
		p := running[m.Name]
		if p == nil {
			p = newPool(m.Name)
		}
		pools[m.Name] = p
		served := &model{Model: m, pool: p, quotedName: jsonscan.Quote(m.Name)}
		for _, name := range append([]string{m.Name}, m.Aliases...) {
			next.models[name] = served
		}
	}
	for _, m := range cfg.Models {
		served := next.models[m.Name]
		for _, name := range m.DegradeTo {
			served.degradeTo = append(served.degradeTo, next.models[name])
		}
	}
	return next, pools
}

// startReplicas returns the replicas of a configuration: the running ones that
// it keeps, each given to keep, and new ones that have had their first health check.
func (g *Gateway) startReplicas(cfg *config.Config, keep func(*replica, *config.Backend)) map[config.URL]*replica {
	replicas := map[config.URL]*replica{}
	reporting, isolated := sync.OnceValue(g.storedReporting), isolatedModels(cfg)
	var looks sync.WaitGroup
	for _, m := range cfg.Models {
		for _, backend := range m.Backends {
			if replicas[backend.URL] != nil {
				continue
			}
			r := g.replicas[backend.URL]
			if r != nil {
				r.isolated.Store(isolated[backend.URL])
				keep(r, backend)
			} else {
				r = newReplica(backend, g.replicasMade, g.log)
				g.replicasMade++
				r.isolated.Store(isolated[backend.URL])
				r.recall(reporting()[backend.Name])
				looks.Go(func() { g.startHealthChecks(r) })
			}
			replicas[backend.URL] = r
		}
	}
	looks.Wait()
	return replicas
}
