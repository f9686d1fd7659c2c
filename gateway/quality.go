package gateway

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

const (
	qualityCheckEvery = 5 * time.Second
	// qualityWindow gives outcomes time to come. It is also how long a model that
	// gets no other traffic stays barred.
	qualityWindow = 6 * time.Hour
	// fewestOutcomes keeps a few bad answers from barring a model.
	fewestOutcomes = 20
)

type modelInClass struct{ model, class string }

// qualityGuard has the smaller models that are below a class's quality
// objective, each with the reason in words. Requests only read it.
type qualityGuard struct {
	failing atomic.Pointer[map[modelInClass]string]
}

func (q *qualityGuard) current() map[modelInClass]string {
	if failing := q.failing.Load(); failing != nil {
		return *failing
	}
	return nil
}

func (q *qualityGuard) bars(model, class string) bool {
	return q.current()[modelInClass{model, class}] != ""
}

// explain says which of a model's fallbacks are barred, and why.
func (q *qualityGuard) explain(m *dispatch.Model) (lines []string) {
	for barred, reason := range q.current() {
		if slices.Contains(m.DegradeTo, barred.model) {
			lines = append(lines, fmt.Sprintf("The class %s is not downshifted to %s: %s.", barred.class, barred.model, reason))
		}
	}
	slices.Sort(lines)
	return lines
}

func (g *Gateway) guardQuality(ctx context.Context) {
	tick := time.NewTicker(qualityCheckEvery)
	defer tick.Stop()
	for unreadable := false; ; {
		failing, err := g.failingQuality(ctx, time.Now())
		if err == nil {
			g.barModels(failing)
		} else if !unreadable && ctx.Err() == nil {
			g.log.Error("can't check the quality of smaller models, so the last verdicts stand", "error", err)
		}
		unreadable = err != nil
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (g *Gateway) failingQuality(ctx context.Context, now time.Time) (map[modelInClass]string, error) {
	cfg := g.snapshot.Load()
	targets := map[modelInClass]float64{}
	for _, m := range cfg.Models {
		for _, smaller := range m.DegradeTo {
			for _, class := range cfg.Classes {
				if class.SLO.Quality > 0 && class.Degrade {
					targets[modelInClass{smaller, class.Name}] = class.SLO.Quality
				}
			}
		}
	}
	if len(targets) == 0 {
		return nil, nil
	}
	// From a whole hour, the ledger reads sums and no record.
	since := now.Add(-qualityWindow).Truncate(time.Hour)
	groups, err := g.store.Reader().Groups(ctx, rollup.Grouping{By: []meter.Dimension{meter.DimModel, meter.DimClass}, From: since})
	failing := map[modelInClass]string{}
	for _, group := range groups {
		of, score := modelInClass{group.Labels[meter.DimModel], group.Labels[meter.DimClass]}, group.Quality()
		if score.Calls >= fewestOutcomes && score.Below(targets[of]) {
			failing[of] = describeQuality(score, targets[of], since)
		}
	}
	return failing, err
}

func describeQuality(score slo.Score, target float64, since time.Time) string {
	return fmt.Sprintf("%d of its %d outcomes since %s passed, and the quality objective is %.6g%%",
		score.Calls-score.Missed, score.Calls, since.UTC().Format(time.RFC3339), 100*target)
}

// barModels puts verdicts into force, and those that have changed on record.
func (g *Gateway) barModels(failing map[modelInClass]string) {
	before := g.quality.current()
	g.quality.failing.Store(&failing)
	record := func(of modelInClass, format, reason string) {
		g.audit(audit.Entry{Kind: audit.Level, By: audit.Automatic, Model: of.model, Class: of.class, Text: fmt.Sprintf(format, of.class, of.model), Reason: reason})
	}
	for of, reason := range failing {
		if before[of] == "" {
			record(of, "The class %s is no longer downshifted to %s.", reason)
		}
	}
	for of := range before {
		if failing[of] == "" {
			record(of, "The class %s may be downshifted to %s again.", "its recent outcomes no longer fail a quality objective")
		}
	}
}
