package ledger

import (
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// bucketWidth is the time that one row of sums covers. Every time zone in use
// is a whole number of these from UTC, so its hours and days are whole buckets.
const bucketWidth = int64(15 * time.Minute)

func bucketStart(t int64) int64 {
	return t - (t%bucketWidth+bucketWidth)%bucketWidth
}

// Dimension is a field of the record that sums can be grouped by.
type Dimension int

// The dimensions.
const (
	Org Dimension = iota
	Product
	Team
	Key
	Model
	Backend
	Class
	Endpoint
	dimensionCount
)

var dimensionNames = Labels{
	Org: "org", Product: "product", Team: "team", Key: "key",
	Model: "model", Backend: "backend", Class: "class", Endpoint: "endpoint",
}

// String returns the name of the record's field, which is also its column's.
func (d Dimension) String() string { return dimensionNames[d] }

// Dimensions returns all of them.
func Dimensions() []Dimension {
	all := make([]Dimension, dimensionCount)
	for i := range all {
		all[i] = Dimension(i)
	}
	return all
}

// Labels holds a value for each [Dimension].
type Labels [dimensionCount]string

func labelsOf(r *meter.Record) Labels {
	return Labels{
		Org: r.Org, Product: r.Product, Team: r.Team, Key: r.Key,
		Model: r.Model, Backend: r.Backend, Class: r.Class, Endpoint: r.Endpoint,
	}
}

// Sums are numerators and denominators over some records. Ratios are taken
// last, by whoever shows them.
type Sums struct {
	Requests          int64
	Answers           int64
	Unpriced          int64 // requests whose cost is not known
	PromptTokens      int64
	KnownPromptTokens int64 // of requests whose cache use is known
	CachedTokens      int64
	OutputTokens      int64
	Cost              meter.USD
	Saved             meter.USD
}

// sumColumns is in the order of the fields of Sums.
const sumColumns = `requests, answers, unpriced_requests, prompt_tokens, known_prompt_tokens, cached_tokens, output_tokens, cost, saved`

func sumsOf(r *meter.Record) Sums {
	tokens := r.Tokens.Clamped()
	s := Sums{Requests: 1, PromptTokens: tokens.Prompt, OutputTokens: tokens.Output}
	if r.Result == meter.Answered {
		s.Answers = 1
	}
	if r.CacheSource == meter.Reported || r.CacheSource == meter.Estimated {
		s.KnownPromptTokens, s.CachedTokens = tokens.Prompt, tokens.Cached
	}
	if r.Cost.Known {
		s.Cost, s.Saved = r.Cost.Value.Total(), r.Cost.Value.Saved
	} else {
		s.Unpriced = 1
	}
	return s
}

// Add adds other to s.
func (s *Sums) Add(other Sums) {
	s.Requests += other.Requests
	s.Answers += other.Answers
	s.Unpriced += other.Unpriced
	s.PromptTokens += other.PromptTokens
	s.KnownPromptTokens += other.KnownPromptTokens
	s.CachedTokens += other.CachedTokens
	s.OutputTokens += other.OutputTokens
	s.Cost += other.Cost
	s.Saved += other.Saved
}
