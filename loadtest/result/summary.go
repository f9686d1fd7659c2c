package result

import (
	"slices"
	"time"
)

// The generator fell behind if it sent more than lateShare of the requests
// later than lateAfter.
const (
	lateAfter = 50 * time.Millisecond
	lateShare = 0.01
)

// Summary sums up observations. What could not be measured is nil.
type Summary struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	Answered int    `json:"answered"`
	Refused  int    `json:"refused"`
	Failed   int    `json:"failed"`
	Degraded int    `json:"degraded"`

	// InSLO is a share of all requests, so refusals and failures count against it.
	InSLO float64 `json:"in_slo"`
	// HitRate is cached tokens over prompt tokens.
	HitRate       *float64     `json:"hit_rate"`
	TTFT          *Percentiles `json:"ttft_ms"`
	TBT           *Percentiles `json:"tbt_ms"`
	CostPerAnswer *float64     `json:"cost_per_answer_usd"`

	Models   map[string]int `json:"models,omitempty"`   // answers by model
	Problems map[string]int `json:"problems,omitempty"` // refusals and failures by cause

	Late       int     `json:"sent_late"`
	MaxLag     float64 `json:"max_lag_ms"`
	FellBehind bool    `json:"generator_fell_behind"`
}

// Percentiles are by nearest rank, in milliseconds.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}

// Summarize sums up any observations: those of a run, of a part of one, or of several.
func Summarize(name string, observations []Observation, terms Terms) Summary {
	s := Summary{Name: name, Requests: len(observations), Models: map[string]int{}, Problems: map[string]int{}}
	var answers answerTotals
	met := 0
	for i := range observations {
		o := &observations[i]
		s.count(o)
		if o.End == Answered {
			answers.add(o, terms.price(o.Model))
		}
		if terms.SLO.Met(o) {
			met++
		}
	}
	s.InSLO = float64(met) / float64(max(1, s.Requests))
	s.FellBehind = float64(s.Late) > lateShare*float64(s.Requests)
	s.TTFT, s.TBT = percentiles(answers.ttft), percentiles(answers.tbt)
	if answers.cacheReported && answers.prompt > 0 {
		s.HitRate = new(float64(answers.cached) / float64(answers.prompt))
	}
	if answers.cost > 0 {
		s.CostPerAnswer = new(answers.cost / float64(s.Answered))
	}
	return s
}

// HitRateOver returns the hit rate as a share of another, or nil if that can't be said.
func (s *Summary) HitRateOver(other Summary) *float64 {
	if s.HitRate == nil || other.HitRate == nil || *other.HitRate == 0 {
		return nil
	}
	return new(*s.HitRate / *other.HitRate)
}

func (s *Summary) count(o *Observation) {
	switch o.End {
	case Answered:
		s.Answered++
	case Refused:
		s.Refused++
	case Failed:
		s.Failed++
	}
	if o.End != Answered {
		s.Problems[o.Problem]++
	} else if o.Model != "" {
		s.Models[o.Model]++
	}
	if o.Degraded != "" {
		s.Degraded++
	}
	if o.Lag > lateAfter {
		s.Late++
	}
	s.MaxLag = max(s.MaxLag, milliseconds(o.Lag))
}

type answerTotals struct {
	prompt, cached int
	cacheReported  bool // set by any one answer, since some engines leave out a count of 0
	cost           float64
	ttft, tbt      []time.Duration
}

func (t *answerTotals) add(o *Observation, price Price) {
	t.prompt += o.PromptTokens
	t.cached += o.CachedTokens
	t.cacheReported = t.cacheReported || o.CacheReported
	t.cost += price.of(o)
	if o.Streamed {
		t.ttft = append(t.ttft, o.TTFT)
	}
	if tbt, ok := o.TBT(); ok {
		t.tbt = append(t.tbt, tbt)
	}
}

func percentiles(times []time.Duration) *Percentiles {
	if len(times) == 0 {
		return nil
	}
	slices.Sort(times)
	at := func(percent int) float64 { return milliseconds(times[(len(times)*percent+99)/100-1]) }
	return &Percentiles{at(50), at(95), at(99)}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
