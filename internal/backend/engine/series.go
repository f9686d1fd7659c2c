package engine

import (
	"bytes"
	"math"
	"slices"
	"strings"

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

// figure is one thing that engines publish, under any of several names.
type figure struct {
	most  float64
	names []selector // an engine that has several has the newest first
}

// selector picks the series of a name, less its engine's prefix, that have a label with a value.
type selector struct{ name, labelValue string }

var (
	running      = figure{mostRequests, []selector{{name: "num_requests_running"}, {name: "num_running_reqs"}, {name: "requests_processing"}, {"request_metrics", "scheduled"}}}
	waiting      = figure{mostRequests, []selector{{name: "num_requests_waiting"}, {name: "num_queue_reqs"}, {name: "requests_deferred"}, {"request_metrics", "waiting"}}}
	kvUsage      = figure{mostRatio, []selector{{name: "kv_cache_usage_perc"}, {name: "gpu_cache_usage_perc"}, {name: "kv_cache_utilization"}, {name: "token_usage"}, {name: "kv_cache_usage_ratio"}, {"kv_cache_block_metrics", "fraction"}}}
	cacheHits    = figure{mostCounted, []selector{{name: "prefix_cache_hits_total"}, {name: "gpu_prefix_cache_hits_total"}}}
	cacheQueries = figure{mostCounted, []selector{{name: "prefix_cache_queries_total"}, {name: "gpu_prefix_cache_queries_total"}}}
	hitRate      = figure{mostRatio, []selector{{name: "kv_cache_hit_rate"}, {name: "cache_hit_rate"}, {name: "gpu_prefix_cache_hit_rate"}}}
	cacheConfig  = figure{mostCounted, []selector{{name: "cache_config_info"}}}
	kvTokens     = figure{mostTokens, []selector{{name: "max_total_num_tokens"}}}
	usedTokens   = figure{mostTokens, []selector{{name: "num_used_tokens"}}}
	kvBlocks     = figure{mostTokens, []selector{{name: "kv_cache_max_blocks"}, {"kv_cache_block_metrics", "max"}}}
	blockTokens  = figure{mostRequests, []selector{{name: "kv_cache_tokens_per_block"}, {"kv_cache_block_metrics", "tokens_per"}}}
	promptTokens = figure{mostCounted, []selector{{name: "prompt_tokens_total"}}}
	progress     = figure{mostCounted, []selector{{name: "generation_tokens_total"}, {name: "n_decode_total"}}}
	startTime    = figure{mostSeconds, []selector{{name: "process_start_time_seconds"}}}
	awake        = figure{mostRatio, []selector{{"engine_sleep_state", "awake"}}}
	offloaded    = figure{mostRatio, []selector{{"engine_sleep_state", "weights_offloaded"}}}
	discarded    = figure{mostRatio, []selector{{"engine_sleep_state", "discard_all"}}}

	figures = []figure{
		running, waiting, kvUsage, cacheHits, cacheQueries, hitRate, cacheConfig,
		kvTokens, usedTokens, kvBlocks, blockTokens, promptTokens, progress, startTime, awake, offloaded, discarded,
	}
	prefixes = []string{"vllm:", "vllm_", "sglang:", "sglang_", "trtllm_", "nv_trt_llm_", "llamacpp:", "llamacpp_"}
)

func (f figure) hasName(name string) bool {
	return slices.ContainsFunc(f.names, func(sel selector) bool { return sel.name == name })
}

// series is the samples of a page that some figure wants, by name.
type series map[string][]*dto.Metric

// readSeries parses line by line, so that one bad line costs only itself, and
// the histograms that are most of a page cost nothing.
func readSeries(page []byte) series {
	s, parser := series{}, expfmt.NewTextParser(model.LegacyValidation)
	for line := range bytes.Lines(page) {
		name := string(line[:max(bytes.IndexAny(line, "{ "), 0)])
		for _, prefix := range prefixes {
			name = strings.TrimPrefix(name, prefix)
		}
		if !slices.ContainsFunc(figures, func(f figure) bool { return f.hasName(name) }) {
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
func (s series) find(f figure) []*dto.Metric {
	for _, sel := range f.names {
		samples := slices.DeleteFunc(slices.Clone(s[sel.name]), func(sample *dto.Metric) bool {
			return !plausible(valueOf(sample), f.most) ||
				sel.labelValue != "" && !slices.ContainsFunc(sample.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == sel.labelValue })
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

// damaged reports whether a figure of one name has a sample that is passed over.
func (s series) damaged(f figure) bool {
	return slices.ContainsFunc(s[f.names[0].name], func(sample *dto.Metric) bool { return !plausible(valueOf(sample), f.most) })
}

func total(samples []*dto.Metric) (sum float64) {
	for _, sample := range samples {
		sum += valueOf(sample)
	}
	return sum
}

// sum adds over an engine's data-parallel ranks.
func (s series) sum(f figure) float64 { return total(s.find(f)) }

func (s series) mean(f figure) float64 {
	samples := s.find(f)
	return total(samples) / float64(max(len(samples), 1))
}

// requests is sum for a count of requests. With priorities, SGLang gives the
// whole under an empty priority, and then each priority's part of it.
func (s series) requests(f figure) int {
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
