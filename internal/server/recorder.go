package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/webhook"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// mostUnlogged is how many entries can wait for a log that has stalled. The ledger has the rest all the same.
	mostUnlogged = 1024
	// webhookWait is how long webhooks get to take the last entries.
	webhookWait = 3 * time.Second
)

// recorder takes each audit entry to the ledger, the webhooks and the log, and waits for none of them.
type recorder struct {
	store    *ledger.Store
	webhooks *webhook.Notifier
	log      *slog.Logger

	// Only a gateway that shares a store uses these.
	arbiter   *arbiter
	gateway   func() string
	unclaimed chan audit.Entry
	settle    context.CancelFunc
	settled   chan struct{}

	unlogged       chan audit.Entry
	closing, ended chan struct{}
}

func newRecorder(store *ledger.Store, redis *redislink.Link, gateway func() string, log *slog.Logger) *recorder {
	r := &recorder{
		store: store, webhooks: webhook.New(log), log: log,
		arbiter: newArbiter(store, redis), gateway: gateway, unclaimed: make(chan audit.Entry, mostUnlogged), settled: make(chan struct{}),
		unlogged: make(chan audit.Entry, mostUnlogged), closing: make(chan struct{}), ended: make(chan struct{}),
	}
	var claiming context.Context
	claiming, r.settle = context.WithCancel(context.Background())
	go r.claimEntries(claiming)
	go r.logEntries()
	return r
}

func (r *recorder) record(entry audit.Entry) {
	entry = entry.Stamped(time.Now())
	if r.arbiter != nil {
		entry.Gateway = r.gateway()
	}
	if !r.isCommon(entry) {
		r.keep(entry)
	}
	if r.arbiter != nil && (entry.Once != "" || isOwnLevel(entry)) {
		select {
		case r.unclaimed <- entry:
			return
		default: // the stores are too slow to ask
		}
	}
	r.tell(entry)
}

// isCommon reports whether another gateway may put the same entry into the same ledger.
func (r *recorder) isCommon(entry audit.Entry) bool { return entry.Once != "" && r.store.Shared() }

// tell is for the one gateway that speaks for all.
func (r *recorder) tell(entry audit.Entry) {
	if r.isCommon(entry) {
		r.keep(entry)
	}
	r.webhooks.Notify(entry)
}

func (r *recorder) claimEntries(ctx context.Context) {
	defer close(r.settled)
	claim := func(ctx context.Context, entry audit.Entry) {
		wins := true // after a panic, an entry that is told twice is better than one that is lost
		_ = supervise.Try(r.log, "audit claims", func() { wins = r.arbiter.wins(ctx, entry) })
		if wins {
			_ = supervise.Try(r.log, "audit claims", func() { r.tell(entry) })
		}
	}
	for ctx.Err() == nil {
		select {
		case entry := <-r.unclaimed:
			claim(context.WithoutCancel(ctx), entry)
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimWait)
	defer cancel()
	for len(r.unclaimed) > 0 {
		claim(last, <-r.unclaimed)
	}
}

// settleClaims decides the entries that wait, and must precede the closing of the stores.
func (r *recorder) settleClaims() {
	r.settle()
	<-r.settled
}

func (r *recorder) keep(entry audit.Entry) {
	r.store.Audit(entry)
	select {
	case r.unlogged <- entry:
	default:
	}
}

func (r *recorder) logEntries() {
	defer close(r.ended)
	for {
		select {
		case entry := <-r.unlogged:
			r.logEntry(entry)
		case <-r.closing:
			for len(r.unlogged) > 0 {
				r.logEntry(<-r.unlogged)
			}
			return
		}
	}
}

func (r *recorder) logEntry(e audit.Entry) {
	level := slog.LevelInfo
	if e.Kind == audit.Level || e.Kind == audit.Budget || e.Kind == audit.Burn {
		level = slog.LevelWarn
	}
	var attrs []slog.Attr
	for _, attr := range []slog.Attr{
		slog.String("audit", string(e.Kind)), slog.String("by", e.By), slog.String("reason", e.Reason),
		slog.String("model", e.Model), slog.String("team", e.Team), slog.String("class", e.Class), slog.String("id", e.ID),
	} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	_ = supervise.Try(r.log, "audit log", func() { r.log.LogAttrs(context.Background(), level, e.Text, attrs...) })
}

// close flushes the webhooks and the log. It must precede the closing of the stores.
func (r *recorder) close() {
	r.settleClaims()
	close(r.closing)
	ctx, cancel := context.WithTimeout(context.Background(), webhookWait)
	defer cancel()
	r.webhooks.Close(ctx)
	r.leaveUnsent()
	<-r.ended
}
