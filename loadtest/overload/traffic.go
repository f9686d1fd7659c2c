package overload

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

// variant is a change to the engines or the clients, which the gateway is not told of.
type variant struct {
	name       string
	speed      float64
	unstreamed float64
	hideCached bool
	sequences  int
}

var variants = []variant{
	{name: "default", speed: 1},
	{name: "slow", speed: 1.0 / 3},
	{name: "fast", speed: 3},
	{name: "unstreamed", speed: 1, unstreamed: 0.5},
	{name: "no-cached-tokens", speed: 1, hideCached: true},
	{name: "few-sequences", speed: 1, sequences: 16},
}

func (v variant) engine(model string, faster float64) engine.Config {
	return engine.Config{Model: model, Speed: v.speed * faster, HideCachedTokens: v.hideCached, MaxSequences: v.sequences}
}

// class is one of the gateway's built-in classes, as its documentation gives it.
type class struct {
	name string
	slo  result.SLO // batch has none
}

var (
	interactive = class{"interactive", result.SLO{TTFT: time.Second, TBT: 100 * time.Millisecond}}
	standard    = class{"standard", result.SLO{TTFT: 5 * time.Second, TBT: 200 * time.Millisecond}}
	batch       = class{name: "batch"}
)

// usual is the shape of most requests. The system prompt gives the cache something to report.
var usual = workload.Uniform{SystemTokens: 256, QuestionTokens: 1500, OutputTokens: 100}

// period is a time of steady traffic, which begins where the one before it ends.
type period struct {
	until     time.Duration
	perSecond float64
}

// arrivals returns requests of a shape that come at random, at each period's rate.
func arrivals(shape workload.Uniform, seed uint64, periods ...period) workload.Workload {
	var expected float64
	var from time.Duration
	for _, p := range periods {
		expected, from = expected+p.perSecond*(p.until-from).Seconds(), p.until
	}
	shape.PerSecond, shape.Requests = 1, 2*int(expected)+20
	w := slices.DeleteFunc(shape.Workload(seed), func(c workload.Conversation) bool { return c.Start.Seconds() >= expected })
	return w.Retimed(func(start time.Duration) time.Duration {
		left, from := start.Seconds(), time.Duration(0)
		for _, p := range periods {
			inPeriod := p.perSecond * (p.until - from).Seconds()
			if left < inPeriod {
				return from + time.Duration(left/p.perSecond*float64(time.Second))
			}
			left, from = left-inPeriod, p.until
		}
		return from
	})
}

// seed returns a seed for each stream of a run, so that they share no text.
func (s setting) seed(stream uint64) uint64 { return s.Seed<<8 | stream }

// span is a part of a run.
type span struct{ from, to time.Duration }

var always = span{0, 1 << 62}

func (s span) has(at time.Duration) bool { return at >= s.from && at < s.to }
func (s span) seconds() float64          { return (s.to - s.from).Seconds() }

func (s span) of(w workload.Workload) workload.Workload {
	return slices.DeleteFunc(slices.Clone(w), func(c workload.Conversation) bool { return !s.has(c.Start) })
}
