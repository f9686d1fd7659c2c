package prompt

import (
	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
)

// Summary is what routing, billing and diagnosis need to know of a prompt. It
// does not point into the body, and so outlives the Request.
type Summary struct {
	usage.Prompt
	Fingerprint cache.Fingerprint

	// Observed is set once the prompt can be diagnosed.
	Observed    bool
	observation diagnose.Observation
}

// Reset empties the Summary, and keeps its memory for the next request.
func (s *Summary) Reset() {
	s.Fingerprint.Blocks = s.Fingerprint.Blocks[:0]
	*s = Summary{Fingerprint: s.Fingerprint}
}

func (s *Summary) describe(r *wire.Request, scope cache.Scope, tokensPerByte float64) {
	s.Fingerprint.Take(r, scope, cache.TokenRates{PerByte: tokensPerByte, PerMedia: meter.TokensPerMedia})
	if !r.Dialect.Metered {
		s.Fingerprint.Blocks = s.Fingerprint.Blocks[:0] // counting tokens computes and caches none
	}
	stored := s.StoredContext // the caller sets this one
	s.Prompt = usage.PromptOf(r)
	s.StoredContext = stored
}
