package overload

import (
	"context"
	"slices"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/virtual"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	// searchRequests is enough for a queue that grows only slowly to show.
	searchRequests = 3000
	// searchBlock runs faster than the engines' own block, and caches as much of the usual system prompt.
	searchBlock = 128
)

// capacityFinder measures capacity for one shape of request, in virtual time. Its seed is
// fixed, so that runs with other seeds are judged alike.
type capacityFinder struct {
	plan    workload.Workload // at one request a second
	traffic *virtual.Traffic
}

func newCapacityFinder(ctx context.Context, shape workload.Uniform) (f capacityFinder, err error) {
	shape.PerSecond, shape.Requests = 1, searchRequests
	f.plan = shape.Workload(0)
	f.traffic, err = virtual.Prepare(ctx, f.plan, 0, searchBlock)
	return f, err
}

// capacity returns the most answers in SLO that the engines give in a second, at
// any steady rate of requests sent to them in turn.
func (f capacityFinder) capacity(ctx context.Context, v variant, slo result.SLO) (best float64, err error) {
	const highest, lowest, coarse, fine = 128, 0.5, 1.25, 1.025
	// The search comes down from overload, where runs are short, to a rate that is nearly all served.
	rate := float64(highest)
	for ; best < 0.9*rate && rate > lowest; rate /= coarse {
		if best, err = f.goodput(ctx, v, slo, rate/coarse); err != nil {
			return 0, err
		}
	}
	for good := best; good > 0.9*best; best = max(best, good) {
		rate *= fine
		if good, err = f.goodput(ctx, v, slo, rate); err != nil {
			return 0, err
		}
	}
	return best, nil
}

// goodput leaves out the first third of the run, in which the engines fill, and
// the last tenth, whose answers have no prompts coming after them.
func (f capacityFinder) goodput(ctx context.Context, v variant, slo result.SLO, rate float64) (float64, error) {
	setup := virtual.Setup{Speeds: slices.Repeat([]float64{v.speed}, replicas), Sequences: v.sequences, Rate: rate, Unstreamed: v.unstreamed}
	run, err := f.traffic.Run(ctx, setup, virtual.RoundRobin)
	plan := f.plan.Faster(rate)
	steady := span{plan[len(plan)/3].Start, plan[len(plan)*9/10].Start}
	return streamResult{observations: run.Observations}.count(steady, slo.Met) / steady.seconds(), err
}
