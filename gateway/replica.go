package gateway

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// replica is the live state of one address, which several pools may share.
type replica struct {
	number     uint // in the order of their making
	client     *upstream.Client
	settings   atomic.Pointer[config.Backend]
	lookSoon   chan struct{} // asks for a health check ahead of time
	scrapeSoon chan struct{} // and for its metrics
	trySoon    chan struct{} // and for a trial of cache_salt, if it needs one
	stop       func()        // ends them all

	// isolated names a model of its whose teams are to be kept apart, or is nil.
	isolated atomic.Pointer[string]
	abilities

	// The dispatcher's lock guards the rest.
	load        *router.Replica
	gate        policy.Gate
	watch       watch
	reservation reservation
	index       *cache.Index
	pools       []*pool
	catalog     engine.Catalog
	problem     string // what its last health check found
	metrics     engine.Metrics
	scraped     bool
	// scrapedAt is when those metrics were asked for.
	scrapedAt time.Time
	// refusedAbove is the context length that it has stated in refusing a prompt, or 0.
	refusedAbove int
	// run counts the times that its abilities have been forgotten.
	run     uint64
	shelved ledger.CacheReporting
}

func newReplica(backend *config.Backend, number uint, log *slog.Logger) *replica {
	r := &replica{
		number:     number,
		client:     upstream.NewClient(backend.URL, backend.RootCAs),
		lookSoon:   make(chan struct{}, 1),
		scrapeSoon: make(chan struct{}, 1),
		trySoon:    make(chan struct{}, 1),
		index:      cache.NewIndex(assumedCacheTokens),
	}
	r.settings.Store(backend)
	r.load = router.NewReplica(backend.URL.String(), func(state string) {
		// The dispatcher's lock is held, and a log can block.
		go log.Warn("breaker changed state", "backend", r.name(), "state", state)
	})
	return r
}

func (r *replica) name() string { return r.settings.Load().Name }

func (r *replica) reconfigure(backend *config.Backend) {
	old := r.settings.Swap(backend)
	if !old.RootCAs.Equal(backend.RootCAs) {
		r.client.Trust(backend.RootCAs)
	}
	r.askForLook()
	nudge(r.scrapeSoon)
}

func (r *replica) askForLook() { nudge(r.lookSoon) }

func nudge(soon chan<- struct{}) {
	select {
	case soon <- struct{}{}:
	default:
	}
}

// member is a replica as one pool uses it. It never changes: when the
// configuration or the backend's list of models does, the pool gets a new one.
type member struct {
	*config.Backend
	pool        *pool
	replica     *replica
	kind        *engine.Kind
	model       engine.Model // as the backend names it
	quotedModel jsonscan.Value
	unlisted    bool
	lacksModel  bool   // another model might answer in its place, so it gets no requests
	alsoServes  string // another model that the same stand-in answers for
	provider    bool
}

// newMember needs the dispatcher's lock. The pool's nameMembersLocked completes it.
func newMember(p *pool, r *replica, backend *config.Backend) *member {
	return &member{Backend: backend, pool: p, replica: r, kind: engine.KindOf(backend.Engine, r.catalog), provider: engine.IsProvider(backend, r.catalog)}
}

// isProvider reports whether the member is somebody else's service.
func (m *member) isProvider() bool { return m.provider }

func (m *member) serves(class string) bool { return !m.lacksModel && m.Serves(class) }

// contextLocked returns the most tokens that the member takes, or 0 if that is not known.
func (m *member) contextLocked() int { return cmp.Or(m.model.ContextLen, m.replica.refusedAbove) }

// cacheGrainLocked returns the unit of the replica's cache and the least that it
// caches, in tokens. Each is 0 if there is nothing unusual to say.
func (m *member) cacheGrainLocked() (block, shortest int) {
	if m.isProvider() {
		return 128, 1024
	}
	return m.replica.metrics.BlockTokens, 0
}
