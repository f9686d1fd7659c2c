package profile

import "time"

var llamaCPP = Profile{
	Name:              "llamacpp",
	OwnedBy:           []string{"llamacpp"},
	CacheHint:         "upgrade llama.cpp to a version that reports timings.cache_n",
	HealthPath:        "/health",
	ClosesAfterStream: true,
	ServesAnyName:     true,
	// A server with several models must not load one for the sake of a probe.
	Renderers: []Renderer{{Path: "/apply-template?autoload=false"}},
	Scraping: Scraping{
		MetricsPath:    "/metrics",
		PropertiesPath: "/props",
		// llama.cpp keeps an abandoned request running while its metrics are read several times a second.
		ScrapeEvery: 5 * time.Second,
		ScrapeGap:   3 * time.Second,
		CountsSteps: true,
		Prefixes:    []string{"llamacpp:", "llamacpp_"},
		Series: map[Figure][]Series{
			Running:      {{Name: "requests_processing"}},
			Waiting:      {{Name: "requests_deferred"}},
			KVUsage:      {{Name: "kv_cache_usage_ratio"}},
			PromptTokens: {{Name: "prompt_tokens_total"}},
			Progress:     {{Name: "n_decode_total"}},
		},
	},
}
