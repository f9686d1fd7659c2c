package profile

import (
	"net/http"
	"time"
)

// triton is Triton Inference Server's OpenAI frontend, whichever engine is behind it.
var triton = Profile{
	Name:          "triton",
	OwnedBy:       []string{"Triton Inference Server"},
	CacheHint:     "serve the model with trtllm-serve or vLLM, as Triton reports no cached tokens",
	HealthPath:    "/health/ready",
	UnreadyStatus: http.StatusBadRequest,
	Strict:        true,
	ListsAdapters: true,
	Scraping: Scraping{
		MetricsPath: "/metrics",
		ScrapeEvery: 2 * time.Second,
		Prefixes:    []string{"nv_trt_llm_"},
		Series: map[Figure][]Series{
			Running:     {{Name: "request_metrics", LabelValue: "scheduled"}},
			Waiting:     {{Name: "request_metrics", LabelValue: "waiting"}},
			KVUsage:     {{Name: "kv_cache_block_metrics", LabelValue: "fraction"}},
			KVBlocks:    {{Name: "kv_cache_block_metrics", LabelValue: "max"}},
			BlockTokens: {{Name: "kv_cache_block_metrics", LabelValue: "tokens_per"}},
		},
	},
}
