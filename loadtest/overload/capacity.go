package overload

import (
	"context"
	"slices"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/virtual"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	// gaugeRequests is enough for a queue that grows only slowly to show.
	gaugeRequests = 3000
	// gaugeBlock runs faster than the engines' own block, and caches as much of the usual system prompt.
	gaugeBlock = 128
)

// gauge measures capacity for one shape of request, in virtual time. Its seed is
// fixed, so that runs with other seeds are judged alike.
type gauge struct {
	plan    workload.Workload // at one request a second
	traffic *virtual.Traffic
}

func newGauge(ctx context.Context, shape workload.Uniform) (g gauge, err error) {
	shape.PerSecond, shape.Requests = 1, gaugeRequests
	g.plan = shape.Workload(0)
	g.traffic, err = virtual.Prepare(ctx, g.plan, 0, gaugeBlock)
	return g, err
}

// capacity returns the most answers in SLO that the engines give in a second, at
// any steady rate of requests sent to them in turn.
func (g gauge) capacity(ctx context.Context, v variant, slo result.SLO) (best float64, err error) {
	const highest, lowest, coarse, fine = 128, 0.5, 1.25, 1.025
	// It comes down from overload, where runs are short, to a rate that is nearly all served.
	rate := float64(highest)
	for ; best < 0.9*rate && rate > lowest; rate /= coarse {
		if best, err = g.goodput(ctx, v, slo, rate/coarse); err != nil {
			return 0, err
		}
	}
	for good := best; good > 0.9*best; best = max(best, good) {
		rate *= fine
		if good, err = g.goodput(ctx, v, slo, rate); err != nil {
			return 0, err
		}
	}
	return best, nil
}

// goodput leaves out the first third of the run, in which the engines fill, and
// the last tenth, whose answers have no prompts coming after them.
func (g gauge) goodput(ctx context.Context, v variant, slo result.SLO, rate float64) (float64, error) {
	setup := virtual.Setup{Speeds: slices.Repeat([]float64{v.speed}, replicas), Sequences: v.sequences, Rate: rate, Unstreamed: v.unstreamed}
	run, err := g.traffic.Run(ctx, setup, virtual.RoundRobin)
	plan := g.plan.Faster(rate)
	steady := span{plan[len(plan)/3].Start, plan[len(plan)*9/10].Start}
	return seen{outcomes: run.Outcomes}.count(steady, slo.Met) / steady.seconds(), err
}
