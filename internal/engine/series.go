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

// selector picks the series of a name, less its engine's prefix, that have a label with a value.
type selector struct{ name, labelValue string }

// The names of each figure. An engine that has several has the newest first.
var (
	running      = []selector{{name: "num_requests_running"}, {name: "num_running_reqs"}, {name: "requests_processing"}, {"request_metrics", "scheduled"}}
	waiting      = []selector{{name: "num_requests_waiting"}, {name: "num_queue_reqs"}, {name: "requests_deferred"}, {"request_metrics", "waiting"}}
	kvUsage      = []selector{{name: "kv_cache_usage_perc"}, {name: "gpu_cache_usage_perc"}, {name: "kv_cache_utilization"}, {name: "token_usage"}, {name: "kv_cache_usage_ratio"}, {"kv_cache_block_metrics", "fraction"}}
	cacheHits    = []selector{{name: "prefix_cache_hits_total"}, {name: "gpu_prefix_cache_hits_total"}}
	cacheQueries = []selector{{name: "prefix_cache_queries_total"}, {name: "gpu_prefix_cache_queries_total"}}
	hitRate      = []selector{{name: "kv_cache_hit_rate"}, {name: "cache_hit_rate"}, {name: "gpu_prefix_cache_hit_rate"}}
	cacheConfig  = []selector{{name: "cache_config_info"}}
	kvTokens     = []selector{{name: "max_total_num_tokens"}}
	usedTokens   = []selector{{name: "num_used_tokens"}}
	kvBlocks     = []selector{{name: "kv_cache_max_blocks"}, {"kv_cache_block_metrics", "max"}}
	blockTokens  = []selector{{name: "kv_cache_tokens_per_block"}, {"kv_cache_block_metrics", "tokens_per"}}
	promptTokens = []selector{{name: "prompt_tokens_total"}}
	startTime    = []selector{{name: "process_start_time_seconds"}}

	selectors = slices.Concat(running, waiting, kvUsage, cacheHits, cacheQueries, hitRate, cacheConfig,
		kvTokens, usedTokens, kvBlocks, blockTokens, promptTokens, startTime)
	prefixes = []string{"vllm:", "vllm_", "sglang:", "sglang_", "trtllm_", "nv_trt_llm_", "llamacpp:", "llamacpp_"}
)

// series is the samples of a page that some selector wants, by name.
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
		if !slices.ContainsFunc(selectors, func(sel selector) bool { return sel.name == name }) {
			continue
		}
		families, err := parser.TextToMetricFamilies(strings.NewReader(string(bytes.TrimSpace(line)) + "\n"))
		for _, family := range families {
			if err == nil && !math.IsNaN(valueOf(family.Metric[0])) && !math.IsInf(valueOf(family.Metric[0]), 0) {
				s[name] = append(s[name], family.Metric...)
			}
		}
	}
	return s
}

func valueOf(sample *dto.Metric) float64 { return sample.GetUntyped().GetValue() }

// find returns the samples of the first selector that has any.
func (s series) find(selectors []selector) []*dto.Metric {
	for _, sel := range selectors {
		samples := slices.DeleteFunc(slices.Clone(s[sel.name]), func(sample *dto.Metric) bool {
			return sel.labelValue != "" && !slices.ContainsFunc(sample.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == sel.labelValue })
		})
		if len(samples) > 0 {
			return samples
		}
	}
	return nil
}

// sum adds over an engine's data-parallel ranks.
func (s series) sum(selectors []selector) (total float64) {
	for _, sample := range s.find(selectors) {
		total += valueOf(sample)
	}
	return total
}

func (s series) mean(selectors []selector) float64 {
	return s.sum(selectors) / float64(max(len(s.find(selectors)), 1))
}
