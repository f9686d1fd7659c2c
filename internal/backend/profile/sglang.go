package profile

import "time"

// sglang has no HealthPath, because its /health runs a generation, which would wait behind real work.
var sglang = Profile{
	Name:          "sglang",
	OwnedBy:       []string{"sglang"},
	CacheHint:     "start SGLang with --enable-cache-report",
	MayHonourSalt: true,
	ListsAdapters: true,
	Priority:      &Priority{Value: func(above int) float64 { return float64(above) }, Required: true},
	Renderers:     []Renderer{{Path: "/v1/tokenize", DetokenizePath: "/v1/detokenize"}},
	Scraping: Scraping{
		MetricsPath: "/metrics",
		ScrapeEvery: 2 * time.Second,
		Prefixes:    []string{"sglang:", "sglang_"},
		Series: map[Figure][]Series{
			Running:      {{Name: "num_running_reqs"}},
			Waiting:      {{Name: "num_queue_reqs"}},
			KVUsage:      {{Name: "token_usage"}},
			KVTokens:     {{Name: "max_total_num_tokens"}},
			UsedTokens:   {{Name: "num_used_tokens"}},
			CacheConfig:  {{Name: "cache_config_info"}},
			HitRate:      {{Name: "cache_hit_rate"}},
			PromptTokens: {{Name: "prompt_tokens_total"}},
		},
	},
}
