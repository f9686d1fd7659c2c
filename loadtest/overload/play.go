package overload

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// plan is a scenario worked out for one variant.
type plan struct {
	variant  variant
	capacity float64 // the answers a second that the rates are shares of, or 0
	streams  []stream
	// end is when requests that are still open are given up, since a backlog can take minutes to clear.
	end time.Duration

	gateways int
	replicas int
	small    bool // a smaller model is available for downshifting
	// killAt is when a replica dies, and swapAt when the model is replaced. 0 is never.
	killAt, swapAt time.Duration

	judge func(runResult) []reading
}

// stream is one team's traffic.
type stream struct {
	team     string
	weight   int // 0 is the default
	class    class
	workload workload.Workload
}

// grace returns how long the longest answer of a shape can take within a class's objective.
func (c class) grace(shape workload.Uniform) time.Duration {
	return c.slo.TTFT + c.slo.TBT*time.Duration(shape.OutputTokens*3/2)
}

// play makes one run.
func (p *plan) play(ctx context.Context, program string, direct bool) (runResult, error) {
	servers := &deployment{plan: p}
	defer servers.close()
	if err := servers.start(ctx, program, direct); err != nil {
		return nil, err
	}
	var sources []replay.Source
	routes := servers.routes()
	for _, s := range p.streams {
		for _, r := range routes {
			sources = append(sources, replay.Source{Workload: r.of(s.workload), URLs: r.urls, AtRandom: !direct, Model: r.model, Key: keyOf(s.team), Unstreamed: p.variant.unstreamed})
		}
	}

	running, stop := context.WithTimeout(ctx, p.end)
	var disruptions sync.WaitGroup
	var disruptErr error
	disruptions.Go(func() { disruptErr = servers.disrupt(running) })
	observations, err := replay.Run(running, replay.Options{}, sources...)
	stop()
	disruptions.Wait()
	if errors.Is(err, context.DeadlineExceeded) {
		err = ctx.Err()
	}
	if err := errors.Join(err, disruptErr); err != nil {
		return nil, err
	}

	run := make(runResult, len(p.streams))
	for i, s := range p.streams {
		run[i].stream = s
		for _, part := range observations[i*len(routes):][:len(routes)] {
			run[i].observations = append(run[i].observations, part...)
		}
	}
	return run, nil
}
