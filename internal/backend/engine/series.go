package engine

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/backend/profile"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// The most that a sample of each unit can truly be.
const (
	mostRatio    = 1
	mostRequests = 1_000_000
	mostTokens   = math.MaxInt32
	mostSeconds  = 1e10 // the year 2286
	mostCounted  = 1 << 53
)

// most returns the largest value of a figure that is believed.
func most(f profile.Figure) float64 {
	switch f {
	case profile.KVUsage, profile.HitRate, profile.Awake, profile.Offloaded, profile.Discarded:
		return mostRatio
	case profile.Running, profile.Waiting, profile.BlockTokens:
		return mostRequests
	case profile.KVTokens, profile.UsedTokens, profile.KVBlocks:
		return mostTokens
	case profile.StartTime:
		return mostSeconds
	}
	return mostCounted
}

const startTimeSeries = "process_start_time_seconds"

// vocabulary is the series of every kind together. A page is read with all of
// them, because one server may publish another's metrics, as Triton does vLLM's.
type vocabulary struct {
	prefixes []string
	figures  map[profile.Figure][]profile.Series
	names    map[string]bool
}

var known = func() vocabulary {
	v := vocabulary{
		figures: map[profile.Figure][]profile.Series{profile.StartTime: {{Name: startTimeSeries}}},
		names:   map[string]bool{startTimeSeries: true},
	}
	for _, p := range profile.All {
		v.prefixes = append(v.prefixes, p.Prefixes...)
		for figure, all := range p.Series {
			v.figures[figure] = append(v.figures[figure], all...)
			for _, one := range all {
				v.names[one.Name] = true
			}
		}
	}
	return v
}()

// series holds the samples of a page that have a known name, by that name.
type series map[string][]*dto.Metric

// readSeries parses line by line, so that one bad line costs only itself, and
// the histograms that are most of a page cost nothing.
func readSeries(page []byte) series {
	s, parser := series{}, expfmt.NewTextParser(model.LegacyValidation)
	for line := range bytes.Lines(page) {
		name := string(line[:max(bytes.IndexAny(line, "{ "), 0)])
		for _, prefix := range known.prefixes {
			name = strings.TrimPrefix(name, prefix)
		}
		if !known.names[name] {
			continue
		}
		families, err := parser.TextToMetricFamilies(strings.NewReader(string(bytes.TrimSpace(line)) + "\n"))
		if err != nil {
			continue
		}
		for _, family := range families {
			s[name] = append(s[name], family.Metric...)
		}
	}
	return s
}

func valueOf(sample *dto.Metric) float64 { return sample.GetUntyped().GetValue() }

// label returns the value of a sample's label, and whether it has the label.
func label(sample *dto.Metric, name string) (value string, has bool) {
	for _, l := range sample.GetLabel() {
		if l.GetName() == name {
			return l.GetValue(), true
		}
	}
	return "", false
}

// plausible reports whether an engine's number lies from 0 to most, which NaN does not.
func plausible(n, most float64) bool { return n >= 0 && n <= most }

// find returns the plausible samples of the figure's first name that has any.
func (s series) find(f profile.Figure) []*dto.Metric {
	for _, sel := range known.figures[f] {
		samples := slices.DeleteFunc(slices.Clone(s[sel.Name]), func(sample *dto.Metric) bool {
			return !plausible(valueOf(sample), most(f)) ||
				sel.LabelValue != "" && !slices.ContainsFunc(sample.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == sel.LabelValue })
		})
		if len(samples) > 0 {
			return withoutRepeats(samples)
		}
	}
	return nil
}

// withoutRepeats keeps one sample for each data-parallel rank. SGLang can give
// the same figure again for each GPU of a rank.
func withoutRepeats(samples []*dto.Metric) []*dto.Metric {
	seen := map[string]bool{}
	return slices.DeleteFunc(samples, func(sample *dto.Metric) bool {
		if _, sharded := label(sample, "tp_rank"); !sharded {
			return false
		}
		var rank strings.Builder
		for _, l := range sample.GetLabel() {
			if name := l.GetName(); name != "tp_rank" && name != "pp_rank" && name != "moe_ep_rank" {
				rank.WriteString(name + "=" + l.GetValue() + ",")
			}
		}
		repeats := seen[rank.String()]
		seen[rank.String()] = true
		return repeats
	})
}

// damaged reports whether a figure of one name has a sample that is not plausible.
func (s series) damaged(f profile.Figure) bool {
	return slices.ContainsFunc(s[known.figures[f][0].Name], func(sample *dto.Metric) bool { return !plausible(valueOf(sample), most(f)) })
}

func total(samples []*dto.Metric) (sum float64) {
	for _, sample := range samples {
		sum += valueOf(sample)
	}
	return sum
}

// sum adds over an engine's data-parallel ranks.
func (s series) sum(f profile.Figure) float64 { return total(s.find(f)) }

func (s series) mean(f profile.Figure) float64 {
	samples := s.find(f)
	return total(samples) / float64(max(len(samples), 1))
}

// requests is sum for a count of requests. With priorities, SGLang gives the
// whole under an empty priority, and then each priority's part of it.
func (s series) requests(f profile.Figure) int {
	samples := s.find(f)
	isPart := func(sample *dto.Metric) bool {
		priority, _ := label(sample, "priority")
		return priority != ""
	}
	if whole := slices.DeleteFunc(slices.Clone(samples), isPart); len(whole) > 0 {
		samples = whole
	}
	return count(total(samples))
}
