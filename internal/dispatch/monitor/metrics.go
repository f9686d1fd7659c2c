package monitor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/dispatch"
)

const (
	// scrapeGap is the least time between two readings. Admission asks for one whenever it lacks proof of a free slot.
	scrapeGap = 200 * time.Millisecond
	// noMetricsRest is how long an engine that publishes no metrics is left alone.
	noMetricsRest = 30 * time.Second
)

// scrapeMetrics reads the engine's metrics until ctx ends. They only correct what the
// gateway counts for itself, so a failure stops nothing.
func (w *watcher) scrapeMetrics(ctx context.Context) {
	wanted := w.replica.MetricsWanted()
	for ctx.Err() == nil {
		select {
		case <-wanted: // the reading that follows is the one that was wanted
		default:
		}
		state := w.replica.Engine()
		kind := engine.KindOf(w.replica.Settings().Engine, state.Catalog)
		rest, gap := cmp.Or(kind.ScrapeEvery, CheckEvery), time.Duration(0)
		if state.Up || state.Metrics.Asleep {
			if !kind.Hosted && errors.Is(w.scrape(ctx, kind, state.Metrics), engine.ErrNoMetrics) {
				rest = noMetricsRest
				w.replica.ReportNoMetrics()
			}
			gap = min(rest, cmp.Or(kind.ScrapeGap, scrapeGap))
		}
		notify(w.scraped)
		notify(w.templatesDue)
		clock.Sleep(ctx, gap)
		await(ctx, wanted, rest-gap)
	}
}

// scrape makes one reading, and reports it.
func (w *watcher) scrape(ctx context.Context, kind *engine.Kind, last engine.Metrics) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	backend, asked := w.replica.Settings(), w.clock.Now()
	metrics, err := kind.Metrics(ctx, w.replica.Client, backend.APIKey, last)
	if err == nil && w.replica.ReportMetrics(metrics, asked) {
		w.log.Warn("backend has restarted", "backend", backend.Name)
	}
	if metrics.Asleep && !last.Asleep {
		w.log.Warn("backend is down", "backend", backend.Name, "problem", dispatch.AsleepProblem)
	}
	return err
}
