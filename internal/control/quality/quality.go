// Package quality stops a class from being downshifted to a smaller model whose
// answers fail the class's quality objective.
//
// It goes by the outcomes that applications have reported, which it reads from
// the ledger in the background. Requests only read its last verdicts, and those
// stay in force for as long as the ledger can't be read.
package quality

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	checkEvery = 5 * time.Second
	// window is how far back outcomes count, which gives them time to be reported.
	// It is also how long a model that gets no other traffic stays barred.
	window = 6 * time.Hour
	// fewestOutcomes keeps a few bad answers from barring a model.
	fewestOutcomes = 20
)

type modelInClass struct{ model, class string }

// verdicts has the reason, in words, why each barred model is barred for a class.
type verdicts map[modelInClass]string

// Guard knows which smaller models are below a class's quality objective. It is safe for concurrent use.
type Guard struct {
	Clock  clock.Clock
	Ledger *ledger.Reader
	Config func() *config.Config
	Audit  audit.Recorder
	Log    *slog.Logger

	barred atomic.Pointer[verdicts]
}

func (g *Guard) current() verdicts {
	if barred := g.barred.Load(); barred != nil {
		return *barred
	}
	return nil
}

// Bars reports whether a class must not be downshifted to a model.
func (g *Guard) Bars(model, class string) bool { return g.current()[modelInClass{model, class}] != "" }

// Explain says which of some models are barred, for which classes, and why.
func (g *Guard) Explain(models []string) (lines []string) {
	for barred, reason := range g.current() {
		if slices.Contains(models, barred.model) {
			lines = append(lines, fmt.Sprintf("The class %s is not downshifted to %s: %s.", barred.class, barred.model, reason))
		}
	}
	slices.Sort(lines)
	return lines
}

// Run keeps the verdicts up to date until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var failing bool
	for running := true; running; running = clock.Sleep(ctx, checkEvery) {
		barred, err := g.judge(ctx)
		if err == nil {
			g.enforce(barred)
		} else if !failing && ctx.Err() == nil {
			g.Log.Error("can't check the quality of smaller models, so the last verdicts stand", "error", err)
		}
		failing = err != nil
	}
}

func (g *Guard) judge(ctx context.Context) (verdicts, error) {
	targets := targetsIn(g.Config())
	if len(targets) == 0 {
		return nil, nil
	}
	// Starting at a whole hour lets the ledger answer from its hourly sums, without reading records.
	since := g.Clock.Now().Add(-window).Truncate(time.Hour)
	groups, err := g.Ledger.Groups(ctx, rollup.Grouping{By: []meter.Dimension{meter.DimModel, meter.DimClass}, From: since})
	barred := verdicts{}
	for _, group := range groups {
		of, score := modelInClass{group.Labels[meter.DimModel], group.Labels[meter.DimClass]}, group.Quality()
		if score.Calls >= fewestOutcomes && score.Below(targets[of]) {
			barred[of] = fmt.Sprintf("%d of its %d outcomes since %s passed, and the quality objective is %.6g%%",
				score.Calls-score.Missed, score.Calls, since.UTC().Format(time.RFC3339), 100*targets[of])
		}
	}
	return barred, err
}

// targetsIn returns the pass rate that each smaller model needs in each class that can be downshifted.
func targetsIn(cfg *config.Config) map[modelInClass]float64 {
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
	return targets
}

// enforce puts verdicts into force, and audits those that have changed.
func (g *Guard) enforce(barred verdicts) {
	before := g.current()
	g.barred.Store(&barred)
	record := func(of modelInClass, format, reason string) {
		g.Audit(audit.Entry{Kind: audit.Level, By: audit.Automatic, Model: of.model, Class: of.class, Text: fmt.Sprintf(format, of.class, of.model), Reason: reason})
	}
	for of, reason := range barred {
		if before[of] == "" {
			record(of, "The class %s is no longer downshifted to %s.", reason)
		}
	}
	for of := range before {
		if barred[of] == "" {
			record(of, "The class %s may be downshifted to %s again.", "its recent outcomes no longer fail a quality objective")
		}
	}
}
