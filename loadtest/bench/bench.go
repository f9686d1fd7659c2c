// Package bench measures what Sluice costs as a proxy, beside nginx.
//
// Each scenario has two sides: nginx and Sluice, or Sluice with a little and a lot
// of something. The backends answer at once. Times drift by tens of percent
// between runs, so the sides take turns on the same core, and only their ratio
// within one run means anything. It runs only on Linux.
package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Options says what to measure.
type Options struct {
	// Nginx and Sluice are the names or paths of the programs. One may be empty,
	// which leaves it out and gives no ratio.
	Nginx, Sluice string
	// Scenarios chooses scenarios by name. Empty means all.
	Scenarios []string
	// Rounds is how often each proxy is measured in each scenario.
	Rounds int
	// Duration is the length of a round.
	Duration time.Duration
	// Replicas is how many backends there are, where the scenario does not say. 0 is four.
	Replicas int
	// Redis and Ledger are the URLs of stores for Sluice to use, if it is to use any.
	Redis, Ledger string
	// Profile names a file for a CPU profile of Sluice. It is taken in extra
	// rounds, which are not counted, and needs a single scenario.
	Profile string
	// Log receives progress. Nil discards it.
	Log *slog.Logger
}

// Validate reports what is wrong with the options, if anything.
func (o Options) Validate() error {
	for _, name := range o.Scenarios {
		if !slices.Contains(scenarioNames(), name) {
			return fmt.Errorf("unknown scenario %q: use one of %s", name, strings.Join(scenarioNames(), ", "))
		}
	}
	switch {
	case o.Nginx == "" && o.Sluice == "":
		return errors.New("there is no proxy to measure")
	case o.Rounds < 1 || o.Duration <= 0 || o.Replicas < 0:
		return errors.New("rounds, duration and replicas must be positive")
	case o.Profile != "" && (o.Sluice == "" || len(o.Scenarios) != 1):
		return errors.New("a profile needs Sluice and exactly one scenario")
	default:
		return nil
	}
}

// Run starts the backends and the proxies, measures, and stops them all. Any
// wrong reply or missing cost record fails the run. While it lasts, the calling
// process is confined to one core.
func Run(ctx context.Context, o Options) (Report, error) {
	if err := o.Validate(); err != nil {
		return Report{}, err
	}
	if err := o.findPrograms(); err != nil {
		return Report{}, err
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	proxyCore, unpin, err := pinLoad(o.Log)
	if err != nil {
		return Report{}, err
	}
	defer unpin()

	var report Report
	for _, s := range scenarios {
		if len(o.Scenarios) > 0 && !slices.Contains(o.Scenarios, s.name) || s.growth() && o.Sluice == "" {
			continue
		}
		figures, err := run{o, s, proxyCore}.compare(ctx)
		if err != nil {
			return Report{}, fmt.Errorf("scenario %s: %w", s.name, err)
		}
		report.rows = append(report.rows, newRow(s, figures[0], figures[1]))
	}
	return report, nil
}

// run measures one scenario.
type run struct {
	Options
	scenario

	core int
}

// compare returns each side's figure in each round. A side whose program is left out has none.
func (r run) compare(ctx context.Context) (figures [2][]float64, err error) {
	var rigs [2]*rig
	defer func() { rigs[0].stop(); rigs[1].stop() }()
	order := slices.DeleteFunc([]int{0, 1}, func(i int) bool { return r.program(r.sides[i]) == "" })
	for round := range r.Rounds {
		for _, i := range order {
			if rigs[i] == nil || r.gauge.needsFreshProxy {
				rigs[i].stop()
				if rigs[i], err = r.startRig(ctx, r.sides[i]); err != nil {
					return figures, err
				}
			}
			figure, err := r.gauge.measure(rigs[i], ctx)
			if err != nil {
				return figures, rigs[i].proxy.Explain(err)
			}
			r.Log.Info("measured", "scenario", r.name, "proxy", rigs[i].proxy.name, "round", round+1, r.gauge.unit, fmt.Sprintf("%.1f", figure))
			figures[i] = append(figures[i], figure)
		}
		slices.Reverse(order) // so that a steady drift favours neither
	}
	if r.Profile != "" {
		err = r.profile(ctx, rigs[1])
	}
	return figures, err
}

func (r run) program(s side) string {
	if s.nginx {
		return r.Nginx
	}
	return r.Sluice
}

// profile keeps Sluice under load for as long as it takes to profile it.
func (r run) profile(ctx context.Context, on *rig) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	saved := make(chan error, 1)
	go func() { saved <- on.proxy.admin.saveProfile(ctx, r.Profile, time.Duration(r.Rounds)*r.Duration) }()
	r.Log.Info("profiling", "scenario", r.name, "file", r.Profile)
	for {
		if _, err := on.load.send(ctx, on.proxy.address); err != nil {
			return on.proxy.Explain(err)
		}
		select {
		case err := <-saved:
			return err
		default:
		}
	}
}
