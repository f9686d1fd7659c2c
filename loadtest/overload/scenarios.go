package overload

import (
	"context"
	"math"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// Loads, as shares of capacity.
const calmLoad, floodLoad, surgeLoad = 0.4, 2, 3

func (s setting) plan(streams ...stream) *plan {
	return &plan{variant: s.variant, capacity: s.capacity, streams: streams, replicas: replicas}
}

func planFlood(_ context.Context, s setting) (*plan, error) {
	length := s.at(50)
	p := s.plan(
		stream{team: "chat", class: interactive, workload: arrivals(usual, s.seed(1), period{length, calmLoad * s.capacity})},
		stream{team: "jobs", class: batch, workload: arrivals(usual, s.seed(2), period{length, floodLoad * s.capacity})},
	)
	p.end = length + interactive.grace(usual)
	full := span{s.at(10), length} // nothing ends while the engines fill
	p.judge = func(run runResult) []reading {
		chat, jobs := run[0], run[1]
		return []reading{
			percent("interactive in SLO", chat.inSLO()).atLeast(0.99),
			percent("batch's share of the capacity left", jobs.rate(full)/(s.capacity-chat.planned(full)/full.seconds())).atLeast(0.8),
		}
	}
	return p, nil
}

func (s setting) surge(seconds int) (*plan, span) {
	during, length := span{s.at(10), s.at(25)}, s.at(seconds)
	calm := calmLoad * s.capacity
	p := s.plan(stream{
		team: "chat", class: interactive,
		workload: arrivals(usual, s.seed(1), period{during.from, calm}, period{during.to, surgeLoad * s.capacity}, period{length, calm}),
	})
	p.end = length + interactive.grace(usual)
	return p, during
}

func planSurge(_ context.Context, s setting) (*plan, error) {
	p, during := s.surge(62)
	p.small = true
	p.judge = func(run runResult) []reading {
		chat := run[0]
		necessary := chat.planned(during) - s.capacity*during.seconds()
		return []reading{
			percent("in SLO", chat.inSLO()).atLeast(0.97),
			// Those after the surge count too, though none of them is necessary.
			ratio("downshifted, over the necessary", chat.count(always, downshifted)/necessary).atMost(1.2),
			number("downshifted from 30 s after", chat.count(span{during.to + s.at(30), always.to}, downshifted)).atMost(0),
		}
	}
	return p, nil
}

func planShed(_ context.Context, s setting) (*plan, error) {
	p, during := s.surge(30)
	p.judge = func(run runResult) []reading {
		chat := run[0]
		return []reading{
			percent("answers in SLO, of capacity", chat.count(during, interactive.slo.Met)/during.seconds()/s.capacity).atLeast(0.85),
			milliseconds("time to refusal, p50", chat.refusalTime(50)),
			milliseconds("time to refusal, p95", chat.refusalTime(95)).atMost(1000 * interactive.slo.TTFT.Seconds()),
		}
	}
	return p, nil
}

// planFairness puts all three teams in one class, so that only the fair queue protects the light one.
func planFairness(ctx context.Context, s setting) (*plan, error) {
	const shortWeight, longWeight, lightLoad = 2, 1, 0.1
	length, p := s.at(40), s.plan()
	for i, team := range []struct {
		name           string
		weight, prompt int
		load           float64 // of the capacity for its own shape
	}{{"short", shortWeight, 500, 1}, {"long", longWeight, 5000, 1}, {"light", 1, 1500, lightLoad}} {
		shape := workload.Uniform{QuestionTokens: team.prompt, OutputTokens: usual.OutputTokens}
		finder, err := newCapacityFinder(ctx, shape)
		if err != nil {
			return nil, err
		}
		capacity, err := finder.capacity(ctx, s.variant, standard.slo)
		if err != nil {
			return nil, err
		}
		p.streams = append(p.streams, stream{team.name, team.weight, standard, arrivals(shape, s.seed(uint64(i)), period{length, team.load * capacity})})
	}
	p.capacity, p.end = 0, length+standard.grace(usual)
	backlogged := span{s.at(10), length}
	p.judge = func(run runResult) []reading {
		shares := run[0].service(backlogged) / run[1].service(backlogged)
		return []reading{
			ratio("service of short over long (weights 2:1)", shares),
			percent("its distance from the weights", math.Abs(shares*longWeight/shortWeight-1)).atMost(0.1),
			percent("light team in SLO", run[2].inSLO()).atLeast(0.99),
		}
	}
	return p, nil
}
