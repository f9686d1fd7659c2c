// Package webhook sends entries of the audit log to the URLs in the configuration.
//
// Each webhook has a bounded queue and one goroutine, so it gets its events in
// order, and one that is down delays neither a request nor another webhook.
// The queues are in memory, and a stop hands them on to the next start.
// A URL is a secret, and no log line or error has any part of one.
package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// Notifier sends entries to webhooks. It is safe for concurrent use.
type Notifier struct {
	gateway string
	clock   clock.Clock
	client  *http.Client
	log     *slog.Logger

	lifetime context.Context
	cancel   context.CancelFunc
	closing  chan struct{}
	senders  sync.WaitGroup

	mu    sync.Mutex
	hooks []*hook
}

// New returns a Notifier with no webhooks yet. Close must be called on it.
func New(clock clock.Clock, log *slog.Logger) *Notifier {
	n := &Notifier{clock: clock, log: log, closing: make(chan struct{})}
	n.lifetime, n.cancel = context.WithCancel(context.Background())
	n.client = &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(),
		Timeout:   attemptTimeout,
		// A redirect would turn the POST into a GET, and give the URL away in Referer.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return n
}

// Configure sets the gateway's name and the webhooks. One whose URL stays keeps
// its queue and its counts. It must not be called after Close.
func (n *Notifier) Configure(gateway string, webhooks []config.Webhook) {
	n.mu.Lock()
	defer n.mu.Unlock()
	removed := n.hooks
	n.gateway, n.hooks = gateway, nil
	for _, w := range webhooks {
		var h *hook
		if i := slices.IndexFunc(removed, func(old *hook) bool { return old.url == w.URL }); i >= 0 {
			h = removed[i]
			removed = slices.Delete(removed, i, i+1)
		} else {
			h = n.start(w.URL)
		}
		h.configure(w)
		n.hooks = append(n.hooks, h)
	}
	for _, h := range removed {
		h.stop()
	}
}

func (n *Notifier) start(url string) *hook {
	ctx, stop := context.WithCancel(n.lifetime)
	h := &hook{url: url, clock: n.clock, client: n.client, log: n.log, stop: stop, closing: n.closing, added: make(chan struct{}, 1)}
	n.senders.Go(func() { supervise.Run(ctx, n.log, "webhook", func() { h.run(ctx) }) })
	return h
}

// Notify queues an entry for the webhooks that take its kind. It does not block.
func (n *Notifier) Notify(entry audit.Entry) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, h := range n.hooks {
		h.enqueue(event{gateway: n.gateway, entry: entry, queued: n.clock.Now()})
	}
}

// Health describes each webhook, in the configuration's order.
func (n *Notifier) Health() []Health {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := []Health{}
	for _, h := range n.hooks {
		all = append(all, h.describe())
	}
	return all
}

// Close sends what is queued, until a webhook fails or ctx ends, and logs what is left.
func (n *Notifier) Close(ctx context.Context) {
	close(n.closing)
	defer context.AfterFunc(ctx, n.cancel)()
	n.senders.Wait()
	n.cancel()
	n.client.CloseIdleConnections()
}
