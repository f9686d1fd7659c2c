package profile

import (
	"math"
	"time"
)

var tensorRT = Profile{
	Name:          "trtllm",
	OwnedBy:       []string{"tensorrt_llm"},
	CacheHint:     "upgrade TensorRT-LLM to a version that reports prompt_tokens_details",
	HealthPath:    "/health",
	Strict:        true,
	RunningUsage:  true,
	OneTokenLimit: true,
	MayHonourSalt: true,
	Priority:      &Priority{Value: tensorRTPriority},
	Scraping: Scraping{
		MetricsPath:     "/prometheus/metrics",
		StepRecordsPath: "/metrics", // behind Triton, this page is in Prometheus's format
		ScrapeEvery:     2 * time.Second,
		Prefixes:        []string{"trtllm_"},
		Series: map[Figure][]Series{
			Running:      {{Name: "num_requests_running"}},
			Waiting:      {{Name: "num_requests_waiting"}},
			KVUsage:      {{Name: "kv_cache_utilization"}},
			KVBlocks:     {{Name: "kv_cache_max_blocks"}},
			BlockTokens:  {{Name: "kv_cache_tokens_per_block"}},
			HitRate:      {{Name: "kv_cache_hit_rate"}},
			PromptTokens: {{Name: "prompt_tokens_total"}},
		},
	},
}

// tensorRTPriority maps any rank into the range from 0 to 1, in which 0.5 is the usual priority.
func tensorRTPriority(above int) float64 {
	const halfway = 50 // this rank is halfway from the usual priority to the highest
	return math.Round(5000+5000*float64(above)/(math.Abs(float64(above))+halfway)) / 10000
}
