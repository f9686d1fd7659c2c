package overload

import (
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// runResult is what came of a run, for each of its plan's streams.
type runResult []streamResult

// streamResult is what one stream's client saw. A request that was given up has no observation.
type streamResult struct {
	stream
	observations []result.Observation
}

func (p runResult) fellBehind() bool {
	var all []result.Observation
	for _, s := range p {
		all = append(all, s.observations...)
	}
	return result.Summarize("", all, terms).FellBehind
}

func (s streamResult) summary() result.Summary {
	own := terms
	own.SLO = s.class.slo
	return result.Summarize(s.team, s.observations, own)
}

// count returns how many of the requests that were due in a span are as described.
func (s streamResult) count(due span, is func(*result.Observation) bool) (n float64) {
	for i := range s.observations {
		if o := &s.observations[i]; due.has(o.Sent-o.Lag) && is(o) {
			n++
		}
	}
	return n
}

func (s streamResult) planned(due span) float64 { return float64(len(due.of(s.workload))) }

// share divides by the planned requests, so those that were given up count against it.
func (s streamResult) share(due span, is func(*result.Observation) bool) float64 {
	return s.count(due, is) / s.planned(due)
}

func (s streamResult) inSLO() float64 { return s.share(always, s.class.slo.Met) }

// rate returns the answers that ended in a span, for each of its seconds.
func (s streamResult) rate(ended span) float64 {
	return s.count(always, func(o *result.Observation) bool { return answered(o) && ended.has(o.Sent+o.Total) }) / ended.seconds()
}

// service returns uncached input and twice the output, over the answers that began in a span.
func (s streamResult) service(began span) (tokens float64) {
	for i := range s.observations {
		if o := &s.observations[i]; answered(o) && began.has(o.Sent+o.TTFT) {
			tokens += float64(o.PromptTokens - o.CachedTokens + 2*o.OutputTokens)
		}
	}
	return tokens
}

// refusalTime returns a percentile of the milliseconds that refusals took, or NaN if there was none.
func (s streamResult) refusalTime(percent int) float64 {
	var times []float64
	for _, o := range s.observations {
		if o.End == result.Refused {
			times = append(times, 1000*o.Total.Seconds())
		}
	}
	if len(times) == 0 {
		return math.NaN()
	}
	slices.Sort(times)
	return times[(len(times)*percent+99)/100-1]
}

func answered(o *result.Observation) bool    { return o.End == result.Answered }
func failed(o *result.Observation) bool      { return o.End == result.Failed }
func refused(o *result.Observation) bool     { return o.End == result.Refused }
func downshifted(o *result.Observation) bool { return o.Model == smallModel }
