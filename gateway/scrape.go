package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/engine"
)

const (
	// assumedCacheTokens stands for the capacity of an engine that does not give its own.
	assumedCacheTokens = 1_000_000
	// An engine that publishes no metrics is asked again only now and then.
	scrapeAgain = 30 * time.Second
)

// scrape reads a replica's metrics until ctx ends. They only correct what the
// gateway counts for itself, so a failure stops nothing.
func (g *Gateway) scrape(ctx context.Context, r *replica) {
	for {
		select {
		case <-r.scrapeSoon: // this reading answers it
		default:
		}
		kind, last, isUp := g.dispatcher.scrapeTarget(r)
		rest := cmp.Or(kind.ScrapeEvery, lookEvery)
		if isUp && !kind.Hosted {
			reading, cancel := context.WithTimeout(ctx, lookTimeout)
			metrics, err := kind.Metrics(reading, r.client, r.settings.Load().APIKey, last)
			cancel()
			if errors.Is(err, engine.ErrNoMetrics) {
				rest = scrapeAgain
			}
			if err == nil && g.dispatcher.scraped(r, metrics) {
				g.log.Warn("backend has restarted", "backend", r.name())
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-r.scrapeSoon:
		case <-time.After(rest):
		}
	}
}

func (d *dispatcher) scrapeTarget(r *replica) (kind *engine.Kind, last engine.Metrics, isUp bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return engine.KindOf(r.settings.Load().Engine, r.catalog), r.metrics, r.load.Up()
}

// scraped takes in a replica's metrics.
func (d *dispatcher) scraped(r *replica, metrics engine.Metrics) (restarted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if restarted = metrics.RestartedSince(r.metrics); restarted {
		r.forgetLocked()
		r.load.Restarted()
		r.askForLook() // it may have come back with other models
	}
	metrics.KVTokens = cmp.Or(metrics.KVTokens, r.metrics.KVTokens)
	r.metrics, r.scraped = metrics, true
	r.sizeIndexLocked()
	return restarted
}

// forgetLocked drops all that was known of an engine that has gone.
func (r *replica) forgetLocked() {
	r.index.Clear()
	r.metrics, r.scraped, r.refusedAbove = engine.Metrics{}, false, 0
}

func (r *replica) sizeIndexLocked() {
	tokens := cmp.Or(r.settings.Load().KVTokens, r.metrics.KVTokens, assumedCacheTokens)
	if r.metrics.CachingOff {
		tokens = 0
	}
	r.index.Resize(tokens)
}
