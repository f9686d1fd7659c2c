// Package slo is the arithmetic of objectives: which calls count against one,
// how fast its error budget burns, and when that is worth an alert. It keeps
// no clock and reads no store.
//
// The alert is the multi-window rule of the Site Reliability Workbook: a long
// window shows that much has been lost, and a short one that it still goes on.
package slo

import "github.com/sluice-gateway/sluice/meter"

// Objective is something that a share of a class's calls must meet.
type Objective string

// The objectives.
const (
	Latency      Objective = "latency"
	Availability Objective = "availability"
)

// Objectives lists them in the order that they are shown.
var Objectives = [...]Objective{Latency, Availability}

// Targets are the shares of a class's calls that must meet each objective. Zero means none.
type Targets struct {
	Latency      float64 `json:"latency"`
	Availability float64 `json:"availability"`

	// These two have no error budget, and raise no alert.
	Quality       float64   `json:"quality,omitempty"`             // the pass rate of reported outcomes
	CostPerAnswer meter.USD `json:"cost_per_answer_usd,omitempty"` // an upper limit
}

// DefaultTargets apply to a class that sets none.
var DefaultTargets = Targets{Latency: 0.99, Availability: 0.999}

// Of returns the target for one objective.
func (t Targets) Of(o Objective) float64 {
	if o == Latency {
		return t.Latency
	}
	return t.Availability
}

// Score is how some calls did against one objective.
type Score struct {
	Calls  int64 // the calls that the objective applies to
	Missed int64
}

// Burn returns the share missed as a multiple of the share that target allows.
// At 1 the error budget lasts exactly as long as the time that it is for.
func (s Score) Burn(target float64) meter.Opt[float64] {
	if s.Calls == 0 || target == 0 {
		return meter.Opt[float64]{}
	}
	return meter.Some(float64(s.Missed) / float64(s.Calls) / (1 - target))
}

// BurnsAbove reports whether the burn rate is known, and above a limit.
func (s Score) BurnsAbove(limit, target float64) bool {
	// 1 − target is inexact as a float. The slack keeps a rate exactly at the limit from counting as above it.
	const slack = 1e-9
	return s.Burn(target).Value > limit*(1+slack)
}

// Below reports whether the share that did not miss is known, and less than a target.
func (s Score) Below(target float64) bool {
	return s.Calls > 0 && float64(s.Calls-s.Missed)/float64(s.Calls) < target-1e-12
}

// Counts are sums over some calls.
type Counts struct {
	Requests     int64
	Answers      int64
	Degraded     int64 // of the answers
	Latency      Score
	Availability Score
}

// Count returns what one call adds to the sums.
func Count(r *meter.Record) Counts {
	c := Counts{Requests: 1}
	switch {
	case r.OverOwnLimit():
		return c
	case r.Result == meter.Answered:
		c.Answers, c.Availability.Calls = 1, 1
		if len(r.Degraded) > 0 {
			c.Degraded = 1
		}
	case r.Result == meter.Failed, r.Result == meter.Rejected:
		c.Availability = Score{Calls: 1, Missed: 1}
	}
	if r.WithinSLO.Known {
		c.Latency.Calls = 1
		if !r.WithinSLO.Value {
			c.Latency.Missed = 1
		}
	}
	return c
}

// Of returns the score for one objective.
func (c Counts) Of(o Objective) Score {
	if o == Latency {
		return c.Latency
	}
	return c.Availability
}

// Fields returns each sum, in the order that the ledger stores them.
func (c *Counts) Fields() [7]*int64 {
	return [...]*int64{
		&c.Requests, &c.Answers, &c.Degraded,
		&c.Latency.Calls, &c.Latency.Missed, &c.Availability.Calls, &c.Availability.Missed,
	}
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	others := other.Fields()
	for i, field := range c.Fields() {
		*field += *others[i]
	}
}

// Series is the calls of one team in one class, or with no team, of the whole class.
type Series struct{ Class, Team string }
