package ledger

import (
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// bucketWidth is the time that one row of sums covers. Every time zone in use
// is a whole number of these from UTC, so its hours and days are whole buckets.
const bucketWidth = int64(15 * time.Minute)

func bucketStart(t int64) int64 { return floorTo(t, bucketWidth) }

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
	Template
	Holdout
	Cause
	Line
	dimensionCount
)

var dimensionNames = Labels{
	Org: "org", Product: "product", Team: "team", Key: "key", Model: "model", Backend: "backend", Class: "class",
	Endpoint: "endpoint", Template: "template", Holdout: "holdout", Cause: "cause", Line: "line",
}

// String returns the name of the dimension's column.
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
		Org: r.Org, Product: r.Product, Team: r.Team, Key: r.Key, Model: r.Model, Backend: r.Backend, Class: r.Class,
		Endpoint: r.Endpoint, Template: r.Template, Holdout: strconv.FormatBool(r.Holdout), Cause: r.MissCause, Line: r.MissLine,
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
	LostTokens        int64
	OutputTokens      int64
	Cost              meter.USD
	Saved             meter.USD
	Lost              meter.USD
	FirstTokens       int64 // requests that have a TTFT
	TTFTMicros        int64
}

// sumColumns names the fields of Sums, in the order of their method fields.
var sumColumns = [...]string{
	"requests", "answers", "unpriced_requests", "prompt_tokens", "known_prompt_tokens", "cached_tokens", "lost_tokens",
	"output_tokens", "cost", "saved", "lost", "first_tokens", "ttft_micros",
}

func (s *Sums) fields() [len(sumColumns)]*int64 {
	return [...]*int64{
		&s.Requests, &s.Answers, &s.Unpriced, &s.PromptTokens, &s.KnownPromptTokens, &s.CachedTokens, &s.LostTokens,
		&s.OutputTokens, (*int64)(&s.Cost), (*int64)(&s.Saved), (*int64)(&s.Lost), &s.FirstTokens, &s.TTFTMicros,
	}
}

// eachSumColumn joins what a format makes of each column, whose name stands for every @ in it.
func eachSumColumn(format string) string {
	var parts []string
	for _, name := range sumColumns {
		parts = append(parts, strings.ReplaceAll(format, "@", name))
	}
	return strings.Join(parts, ", ")
}

func sumsOf(r *meter.Record) Sums {
	tokens := r.Tokens.Clamped()
	s := Sums{Requests: 1, PromptTokens: tokens.Prompt, OutputTokens: tokens.Output, LostTokens: r.LostTokens}
	if r.Result == meter.Answered {
		s.Answers = 1
	}
	if r.CacheSource == meter.Reported || r.CacheSource == meter.Estimated {
		s.KnownPromptTokens, s.CachedTokens = tokens.Prompt, tokens.Cached
	}
	if r.Cost.Known {
		s.Cost, s.Saved, s.Lost = r.Cost.Value.Total(), r.Cost.Value.Saved, r.Cost.Value.Lost
	} else {
		s.Unpriced = 1
	}
	if r.TTFT.Known {
		s.FirstTokens, s.TTFTMicros = 1, r.TTFT.Value.Microseconds()
	}
	return s
}

// Add adds other to s.
func (s *Sums) Add(other Sums) {
	others := other.fields()
	for i, field := range s.fields() {
		*field += *others[i]
	}
}
