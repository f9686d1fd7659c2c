package overload

import (
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

// played is what came of a run, for each of its plan's streams.
type played []seen

// seen is what one stream's client saw. A request that was given up has no outcome.
type seen struct {
	stream
	outcomes []result.Outcome
}

func (p played) fellBehind() bool {
	var all []result.Outcome
	for _, s := range p {
		all = append(all, s.outcomes...)
	}
	return result.Summarize("", all, terms).FellBehind
}

func (s seen) summary() result.Summary {
	own := terms
	own.SLO = s.class.slo
	return result.Summarize(s.team, s.outcomes, own)
}

// count returns how many of the requests that were due in a span are as described.
func (s seen) count(due span, is func(*result.Outcome) bool) (n float64) {
	for i := range s.outcomes {
		if o := &s.outcomes[i]; due.has(o.Sent-o.Lag) && is(o) {
			n++
		}
	}
	return n
}

func (s seen) planned(due span) float64 { return float64(len(due.of(s.workload))) }

// share is of the planned requests, so those that were given up count against it.
func (s seen) share(due span, is func(*result.Outcome) bool) float64 {
	return s.count(due, is) / s.planned(due)
}

func (s seen) inSLO() float64 { return s.share(always, s.class.slo.Met) }

// rate returns the answers that ended in a span, for each of its seconds.
func (s seen) rate(ended span) float64 {
	return s.count(always, func(o *result.Outcome) bool { return answered(o) && ended.has(o.Sent+o.Total) }) / ended.seconds()
}

// service returns uncached input and twice the output, over the answers that began in a span.
func (s seen) service(began span) (tokens float64) {
	for i := range s.outcomes {
		if o := &s.outcomes[i]; answered(o) && began.has(o.Sent+o.TTFT) {
			tokens += float64(o.PromptTokens - o.CachedTokens + 2*o.OutputTokens)
		}
	}
	return tokens
}

// refusalTime returns a percentile of the milliseconds that refusals took, or NaN if there was none.
func (s seen) refusalTime(percent int) float64 {
	var times []float64
	for _, o := range s.outcomes {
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

func answered(o *result.Outcome) bool    { return o.End == result.Answered }
func failed(o *result.Outcome) bool      { return o.End == result.Failed }
func refused(o *result.Outcome) bool     { return o.End == result.Refused }
func downshifted(o *result.Outcome) bool { return o.Model == smallModel }
