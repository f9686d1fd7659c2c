package virtual

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// Experiment is one workload, under several seeds, on one pool.
type Experiment struct {
	Traffic []*Traffic
	Setup   Setup
	Terms   result.Terms
}

// Prepare works out the traffic of each seed, for engines with so many tokens in a block.
func (e *Experiment) Prepare(ctx context.Context, generate func(seed uint64) workload.Workload, seeds []uint64, blockSize int) error {
	e.Traffic = make([]*Traffic, len(seeds))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, seed := range seeds {
		group.Go(func() (err error) {
			e.Traffic[i], err = Prepare(ctx, generate(seed), seed, blockSize)
			return err
		})
	}
	return group.Wait()
}

// Compare runs every baseline and then Sluice's rule.
func (e *Experiment) Compare(ctx context.Context) (*Report, error) {
	rows, err := e.measure(ctx, append(slices.Clone(baselines), ownRule)...)
	if err != nil {
		return nil, err
	}
	return newReport(*e, rows), nil
}

// measure runs each rule on each seed's traffic, on all cores.
func (e *Experiment) measure(ctx context.Context, rules ...Rule) ([]ruleRow, error) {
	runs := make([][]Run, len(rules))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, rule := range rules {
		runs[i] = make([]Run, len(e.Traffic))
		for j, traffic := range e.Traffic {
			group.Go(func() (err error) {
				runs[i][j], err = traffic.Run(ctx, e.Setup, rule)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	rows := make([]ruleRow, len(rules))
	for i, rule := range rules {
		rows[i] = newRow(rule.Name, runs[i], e.Terms)
	}
	return rows, nil
}

// FindRate sets the rate, to within 1.5%, to the highest at which some baseline
// keeps the given share of requests in SLO. Sluice's rule has no part in it.
func (e *Experiment) FindRate(ctx context.Context, share float64) error {
	const precision, reach = 1.015, 1024
	rules, start := slices.Clone(baselines), e.Setup.Rate
	slices.Reverse(rules) // the likeliest first
	good, bad := 0.0, math.Inf(1)
	for bad > good*precision {
		switch kept, err := e.anyKeeps(ctx, rules, share); {
		case err != nil:
			return err
		case kept:
			good = e.Setup.Rate
		default:
			bad = e.Setup.Rate
		}
		switch {
		case good >= start*reach:
			return errors.New("a baseline keeps that share in SLO at any rate: use more rows, or fewer replicas")
		case bad <= start/reach:
			return errors.New("no baseline keeps that share in SLO at any rate: loosen the SLO, or use faster replicas")
		case good == 0:
			e.Setup.Rate /= 2
		case math.IsInf(bad, 1):
			e.Setup.Rate *= 2
		default:
			e.Setup.Rate = threeDigits(math.Sqrt(good * bad))
		}
	}
	e.Setup.Rate = good
	return nil
}

// anyKeeps reports whether some rule keeps the share in SLO. It moves that rule
// to the front, to be tried first next time.
func (e *Experiment) anyKeeps(ctx context.Context, rules []Rule, share float64) (bool, error) {
	for i, rule := range rules {
		rows, err := e.measure(ctx, rule)
		if err != nil {
			return false, err
		}
		if rows[0].InSLO >= share {
			rules[0], rules[i] = rules[i], rules[0]
			return true, nil
		}
	}
	return false, nil
}

// threeDigits rounds a rate to one that can be typed again.
func threeDigits(rate float64) float64 {
	scale := math.Pow(10, 2-math.Floor(math.Log10(rate)))
	return math.Round(rate*scale) / scale
}
