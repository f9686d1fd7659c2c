package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

const (
	// assumedCacheTokens stands for the capacity of an engine that does not give its own.
	assumedCacheTokens = 1_000_000
	scrapeGap          = 200 * time.Millisecond
	// An engine that publishes no metrics is asked again only now and then.
	scrapeAgain = 30 * time.Second

	asleepProblem = "it is asleep, and gets no requests until it is woken"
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
			asked := time.Now()
			reading, cancel := context.WithTimeout(ctx, lookTimeout)
			metrics, err := kind.Metrics(reading, r.client, r.settings.Load().APIKey, last)
			cancel()
			if errors.Is(err, engine.ErrNoMetrics) {
				rest = scrapeAgain
				g.dispatcher.hasNoMetrics(r)
			}
			if err == nil && g.dispatcher.scraped(r, metrics, asked) {
				g.log.Warn("backend has restarted", "backend", r.name())
			}
			if metrics.Asleep && !last.Asleep {
				g.log.Warn("backend is down", "backend", r.name(), "problem", asleepProblem)
			}
		}
		nudge(r.trySoon)
		// Admission asks for readings as often as it lacks one.
		least := min(rest, cmp.Or(kind.ScrapeGap, scrapeGap))
		if !isUp {
			least = 0
		}
		if !sleep(ctx, least, nil) || !sleep(ctx, rest-least, r.scrapeSoon) {
			return
		}
	}
}

// sleep waits for a time or until it is woken, and reports false if ctx ends first.
func sleep(ctx context.Context, length time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-wake:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

func (d *dispatcher) scrapeTarget(r *replica) (kind *engine.Kind, last engine.Metrics, isUp bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return engine.KindOf(r.settings.Load().Engine, r.catalog), r.metrics, r.load.Up() || r.metrics.Asleep
}

// hasNoMetrics lets a replica back in that can no longer say whether it is asleep.
func (d *dispatcher) hasNoMetrics(r *replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r.metrics.Asleep = false
}

// scraped takes in a replica's metrics.
func (d *dispatcher) scraped(r *replica, metrics engine.Metrics, asked time.Time) (restarted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if restarted = metrics.RestartedSince(r.metrics); restarted {
		r.forgetLocked()
		r.load.Restarted()
		r.askForLook() // it may have come back with other models
	}
	wasAsleep := r.metrics.Asleep
	metrics.KVTokens = cmp.Or(metrics.KVTokens, r.metrics.KVTokens)
	r.metrics, r.scraped, r.scrapedAt = metrics, true, asked
	r.sizeIndexLocked()
	r.gate.Correct(time.Now(), policy.Reading{
		At: asked, Running: metrics.Running, Waiting: metrics.Waiting, Slots: metrics.Slots, KVTokens: metrics.KVTokens, KVUsage: metrics.KVUsage,
	})
	switch {
	case metrics.Asleep && !wasAsleep:
		r.load.Probed(router.ProbeDead)
		r.index.Clear() // it gives up its cache
		d.changedLocked(r, time.Now())
	case wasAsleep && !metrics.Asleep:
		r.askForLook()
	}
	return restarted
}

// forgetLocked drops all that was known of an engine that has gone.
func (r *replica) forgetLocked() {
	r.index.Clear()
	r.gate.Forget()
	r.forgetAbilitiesLocked()
	r.metrics, r.scraped = engine.Metrics{}, false
}

func (r *replica) sizeIndexLocked() {
	tokens := cmp.Or(r.settings.Load().KVTokens, r.metrics.KVTokens, assumedCacheTokens)
	if r.metrics.CachingOff {
		tokens = 0
	}
	r.index.Resize(tokens)
	longest := 0
	for _, model := range r.catalog.Models {
		longest = max(longest, cmp.Or(model.ContextLen, tokens))
	}
	r.index.SetContext(cmp.Or(longest, tokens))
}
