package overload

import (
	"context"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// planMixed deals a trace's busiest minute among the classes, at its recorded pace.
func planMixed(_ context.Context, s setting) (*plan, error) {
	w := busiest(s.Trace.Workload(s.Seed), s.at(60))
	p := s.plan(stream{team: "chat", class: interactive}, stream{team: "apps", class: standard}, stream{team: "jobs", class: batch})
	deal := [...]int{0, 1, 0, 2}
	for i, c := range w {
		to := &p.streams[deal[i%len(deal)]]
		to.workload = append(to.workload, c)
	}
	// These go by requests and not by the clock, so that neither falls in a lull.
	p.killAt, p.swapAt = w[len(w)/2].Start, max(w[len(w)*3/4].Start, 1)
	p.capacity, p.replicas, p.small, p.end = 0, replicas+1, true, s.at(60)+standard.grace(usual)
	p.judge = judgeMixed
	return p, nil
}

func judgeMixed(run runResult) (readings []reading) {
	var failures, refusals float64
	for _, s := range run {
		name, cost := s.class.name, math.NaN()
		if s.class == batch {
			readings = append(readings, percent(name+" answered", s.share(always, answered)))
		} else {
			readings = append(readings, percent(name+" in SLO", s.inSLO()), percent(name+" downshifted", s.share(always, downshifted)))
		}
		if known := s.summary().CostPerAnswer; known != nil {
			cost = *known
		}
		readings = append(readings, dollars(name+" cost per answer", cost))
		failures, refusals = failures+s.count(always, failed), refusals+s.count(always, refused)
	}
	return append(readings, number("failed", failures), number("refused", refusals))
}

// busiest returns the stretch of a workload that has most requests, moved to start at once.
func busiest(w workload.Workload, length time.Duration) workload.Workload {
	var best workload.Workload
	from := 0
	for to, c := range w {
		for c.Start-w[from].Start >= length {
			from++
		}
		if to+1-from > len(best) {
			best = w[from : to+1]
		}
	}
	return best.Retimed(func(start time.Duration) time.Duration { return start - best[0].Start })
}
