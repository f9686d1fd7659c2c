package engine

// usage is the token count of chat and completions.
type usage struct {
	PromptTokens     int           `json:"prompt_tokens"`
	TotalTokens      int           `json:"total_tokens"`
	CompletionTokens int           `json:"completion_tokens"`
	Details          *cachedTokens `json:"prompt_tokens_details"`
}

// chunkUsage is the same in a stream, where missing details are absent, not null.
type chunkUsage struct {
	PromptTokens     int           `json:"prompt_tokens"`
	TotalTokens      int           `json:"total_tokens"`
	CompletionTokens int           `json:"completion_tokens"`
	Details          *cachedTokens `json:"prompt_tokens_details,omitempty"`
}

type cachedTokens struct {
	CachedTokens int `json:"cached_tokens"`
}

// usageStyle decides where chat and completions show usage, and what it holds.
type usageStyle struct {
	final      bool // a stream ends with a chunk of usage
	continuous bool // every chunk has its choice's count so far
	hideCached bool
	// alwaysCached gives cached tokens in every usage, 0 included. Otherwise only
	// a final usage has them, and only after a hit.
	alwaysCached bool
}

func newUsageStyle(cfg Config, options *streamOptions) usageStyle {
	style := usageStyle{hideCached: cfg.HideCachedTokens, alwaysCached: cfg.TensorRT}
	if options != nil {
		style.final = valueOr(options.IncludeUsage, cfg.TensorRT)
		style.continuous = style.final && options.ContinuousUsage
	}
	return style
}

func (s usageStyle) of(t tokenCounts) usage {
	u := usage{PromptTokens: t.prompt, TotalTokens: t.prompt + t.output, CompletionTokens: t.output}
	if !s.hideCached && (t.cached > 0 || s.alwaysCached) {
		u.Details = &cachedTokens{t.cached}
	}
	return u
}

// running returns the usage for the chunk with a choice's n-th token, if any.
func (s usageStyle) running(c *choice, n int) *chunkUsage {
	if !s.continuous {
		return nil
	}
	t := c.counts(n)
	if !s.alwaysCached {
		t.cached = 0
	}
	return new(chunkUsage(s.of(t)))
}
