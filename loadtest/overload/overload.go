// Package overload measures who stays in SLO when demand passes capacity: through
// the real program with no tuning, and beside that with the same traffic sent
// straight to the same simulated engines. docs/benchmarks.md has the method.
package overload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// attempts is how often a run is made while its generator falls behind. The last is reported, and marked.
const attempts = 2

// Options describe the benchmark.
type Options struct {
	Sluice              string   // the program
	Scenarios, Variants []string // none is all
	// Trace is the traffic of the scenario mixed, which is left out without one.
	Trace    *workload.Trace
	Seed     uint64
	Gateways int // how many gateways share the requests at random; 0 is one
	Parallel int // how many runs are made at once
	Log      *slog.Logger

	// second is the length of a second in the scenarios' timetables, which tests shorten.
	second time.Duration
}

// scenario is one kind of overload.
type scenario struct {
	name string
	// varied says that it runs in every variant, and not only the default.
	varied bool
	plan   func(context.Context, setting) (*plan, error)
}

var scenarios = []scenario{
	{"surge", true, planSurge},
	{"flood", true, planFlood},
	{"shed", true, planShed},
	{"fairness", false, planFairness},
	{"mixed", false, planMixed},
}

// setting is what a scenario is planned for.
type setting struct {
	Options
	variant
	capacity float64 // answers a second, of the usual shape
}

// at returns a time in a scenario's timetable.
func (s setting) at(seconds int) time.Duration {
	return time.Duration(seconds) * cmp.Or(s.second, time.Second)
}

func chosen(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

func (o Options) runs(s scenario, v variant) bool {
	return chosen(o.Scenarios, s.name) && chosen(o.Variants, v.name) &&
		(s.varied || v == variants[0]) && (s.name != "mixed" || o.Trace != nil)
}

// Run measures each variant's capacity, and then plays the scenarios. Every run
// has new engines and a new gateway.
func Run(ctx context.Context, o Options) (*Report, error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	report, plans, err := o.prepare(ctx)
	if err != nil {
		return nil, err
	}
	results := make([][2]runResult, len(plans))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(o.Parallel, 1))
	// Runs start apart, so that their peaks do not come together.
	turns := time.NewTicker(time.Minute / time.Duration(max(o.Parallel, 1)))
	defer turns.Stop()
	for arm, direct := range []bool{false, true} {
		for i, p := range plans {
			if arm+i > 0 {
				select {
				case <-turns.C:
				case <-ctx.Done():
				}
			}
			group.Go(func() (err error) {
				results[i][arm], err = o.playOnTime(ctx, report.Rows[i], p, direct)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, p := range plans {
		report.Rows[i].fill(p, results[i][0], results[i][1])
	}
	return report, nil
}

// prepare does all the computing first, so that none of it disturbs a run.
func (o Options) prepare(ctx context.Context) (*Report, []*plan, error) {
	finder, err := newCapacityFinder(ctx, usual)
	if err != nil {
		return nil, nil, err
	}
	report, capacities := &Report{Simulated: true, Seed: o.Seed}, map[variant]float64{}
	var plans []*plan
	for _, s := range scenarios {
		for _, v := range variants {
			if !o.runs(s, v) {
				continue
			}
			if capacities[v] == 0 {
				if capacities[v], err = finder.capacity(ctx, v, interactive.slo); err != nil {
					return nil, nil, err
				}
			}
			p, err := s.plan(ctx, setting{o, v, capacities[v]})
			if err != nil {
				return nil, nil, err
			}
			p.gateways = o.Gateways
			plans, report.Rows = append(plans, p), append(report.Rows, scenarioRow{Scenario: s.name, Variant: v.name, Capacity: p.capacity})
		}
	}
	if len(plans) == 0 {
		return nil, nil, errors.New("nothing to run: fairness and mixed have only the variant default, and mixed needs a trace")
	}
	return report, plans, nil
}

func (o Options) playOnTime(ctx context.Context, row scenarioRow, p *plan, direct bool) (run runResult, err error) {
	name := strings.Join([]string{row.Scenario, row.Variant, armName(direct)}, ", ")
	for range attempts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		o.Log.Info("running", "run", name)
		if run, err = p.play(ctx, o.Sluice, direct); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if !run.fellBehind() {
			break
		}
		o.Log.Warn("the generator fell behind", "run", name)
	}
	return run, nil
}

func armName(direct bool) string {
	if direct {
		return "direct"
	}
	return "sluice"
}
