// Package auditor delivers a gateway's audit entries to the ledger, the webhooks
// and the log.
//
// Recording never blocks, so it is safe under any lock. When several gateways
// notice the same event, the first to claim it in a shared store announces it.
// If no store answers, an event may be announced twice, but is never left out.
package auditor

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/webhook"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// queueLength is how many entries can wait for a stalled log, or for a claim. The ledger gets the others all the same.
	queueLength = 1024
	// webhookWait is how long webhooks get to take the last entries.
	webhookWait = 3 * time.Second

	editsCheckEvery = time.Second
	editsWait       = time.Second
)

// unsentEvents holds what the webhooks had not taken at the last stop. It is in the data
// directory, because the ledger may be out of reach for the same reason as the webhooks.
var unsentEvents = datadir.StateFile[[]webhook.Unsent]{Name: "webhooks.pending"}

// Recorder takes each audit entry to the ledger, the webhooks and the log, and waits for none of them.
type Recorder struct {
	Webhooks *webhook.Notifier

	clock clock.Clock
	store *ledger.Store
	log   *slog.Logger

	arbiter     *arbiter // nil for a gateway that shares no store
	gatewayName func() string

	unclaimed, unlogged *queue
}

// Start returns a Recorder, which must be closed. Redis may be nil.
func Start(c clock.Clock, store *ledger.Store, redis *redislink.Link, gatewayName func() string, log *slog.Logger) *Recorder {
	r := &Recorder{Webhooks: webhook.New(c, log), clock: c, store: store, log: log, arbiter: newArbiter(store, redis), gatewayName: gatewayName}
	r.unclaimed = startQueue(r.announceIfFirst)
	r.unlogged = startQueue(r.logEntry)
	return r
}

// Configure sets the webhooks that entries are sent to.
func (r *Recorder) Configure(cfg *config.Config) { r.Webhooks.Configure(cfg.Name, cfg.Webhooks) }

// ResumeWebhooks queues the events that the last run could not send. It follows the first Configure.
func (r *Recorder) ResumeWebhooks() {
	unsent, _, err := unsentEvents.Load(r.store.Dir())
	if unsent != nil {
		r.Webhooks.Resume(*unsent)
		err = unsentEvents.Remove(r.store.Dir())
	}
	if err != nil {
		r.log.Warn("can't take up the webhooks' waiting events", "error", err)
	}
}

// Record is an [audit.Recorder].
func (r *Recorder) Record(entry audit.Entry) {
	entry = entry.Stamped(r.clock.Now())
	if r.arbiter != nil {
		entry.Gateway = r.gatewayName()
	}
	if !r.mayBeDuplicate(entry) {
		r.keep(entry)
	}
	needsClaim := r.arbiter != nil && (entry.Once != "" || isOwnLevel(entry))
	// A full queue means that the stores are too slow to ask.
	if !needsClaim || !r.unclaimed.offer(entry) {
		r.announce(entry)
	}
}

// mayBeDuplicate reports whether another gateway may put the same entry into the
// same ledger. Only the gateway that announces such an entry stores it.
func (r *Recorder) mayBeDuplicate(entry audit.Entry) bool {
	return entry.Once != "" && r.store.Shared()
}

func (r *Recorder) keep(entry audit.Entry) {
	r.store.Audit(entry)
	r.unlogged.offer(entry)
}

func (r *Recorder) announce(entry audit.Entry) {
	if r.mayBeDuplicate(entry) {
		r.keep(entry)
	}
	r.Webhooks.Notify(entry)
}

func (r *Recorder) announceIfFirst(ctx context.Context, entry audit.Entry) {
	wins := true // after a panic, it is better to announce an entry twice than to lose it
	_ = supervise.Try(r.log, "audit claims", func() { wins = r.arbiter.wins(ctx, entry) })
	if wins {
		_ = supervise.Try(r.log, "audit claims", func() { r.announce(entry) })
	}
}

func (r *Recorder) logEntry(ctx context.Context, e audit.Entry) {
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
	_ = supervise.Try(r.log, "audit log", func() { r.log.LogAttrs(ctx, level, e.Text, attrs...) })
}

// AnnounceEdits passes imports and restatements on to the log and the webhooks,
// whichever process made them. It returns after ctx has ended.
func (r *Recorder) AnnounceEdits(ctx context.Context) {
	for running := true; running; {
		running = clock.Sleep(ctx, editsCheckEvery)
		// Stopping must neither lose the entries being taken, nor leave the last edit for the next start.
		taking, cancel := context.WithTimeout(context.WithoutCancel(ctx), editsWait)
		entries, err := r.store.TakeEditorsEntries(taking)
		cancel()
		if err != nil {
			r.log.Debug("imports and restatements will be announced later", "error", err)
		}
		for _, entry := range entries {
			r.Webhooks.Notify(entry)
			r.logEntry(ctx, entry)
		}
	}
}

// Close flushes the webhooks and the log. The stores must still be open.
func (r *Recorder) Close() {
	r.unclaimed.stop()
	<-r.unclaimed.done
	r.unlogged.stop()

	ctx, cancel := context.WithTimeout(context.Background(), webhookWait)
	defer cancel()
	r.Webhooks.Close(ctx)
	if unsent := r.Webhooks.Unsent(); len(unsent) > 0 {
		if err := unsentEvents.Save(r.store.Dir(), unsent); err != nil {
			r.log.Error("the webhooks' waiting events are lost; sluice audit has them", "error", err)
		}
	}
	<-r.unlogged.done
}

// queue hands entries to a function, in order, on a goroutine of its own.
type queue struct {
	entries chan audit.Entry
	stop    context.CancelFunc
	done    chan struct{} // closed once the entries that were waiting at stop have been handled
}

func startQueue(handle func(context.Context, audit.Entry)) *queue {
	running, stop := context.WithCancel(context.Background())
	q := &queue{entries: make(chan audit.Entry, queueLength), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for running.Err() == nil {
			select {
			case entry := <-q.entries:
				handle(context.Background(), entry)
			case <-running.Done():
			}
		}
		// The rest share one deadline, so that slow stores can't hold up a stop.
		last, cancel := context.WithTimeout(context.Background(), claimWait)
		defer cancel()
		for len(q.entries) > 0 {
			handle(last, <-q.entries)
		}
	}()
	return q
}

// offer adds an entry, and reports false if the queue is full.
func (q *queue) offer(entry audit.Entry) bool {
	select {
	case q.entries <- entry:
		return true
	default:
		return false
	}
}
