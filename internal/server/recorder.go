package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-gateway/sluice/internal/audit"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/webhook"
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

	unlogged       chan audit.Entry
	closing, ended chan struct{}
}

func newRecorder(store *ledger.Store, log *slog.Logger) *recorder {
	r := &recorder{
		store: store, webhooks: webhook.New(log), log: log,
		unlogged: make(chan audit.Entry, mostUnlogged), closing: make(chan struct{}), ended: make(chan struct{}),
	}
	go r.logEntries()
	return r
}

func (r *recorder) record(entry audit.Entry) {
	entry = entry.Stamped(time.Now())
	r.store.Audit(entry)
	r.webhooks.Notify(entry)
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
	r.log.LogAttrs(context.Background(), level, e.Text, attrs...)
}

// close flushes the webhooks and the log. The store flushes itself.
func (r *recorder) close() {
	close(r.closing)
	ctx, cancel := context.WithTimeout(context.Background(), webhookWait)
	defer cancel()
	r.webhooks.Close(ctx)
	<-r.ended
}
