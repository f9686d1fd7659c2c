package gateway

import (
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// countTokens takes the engine's counts, and estimates only what it left out.
func (x *exchange) countTokens() {
	r, usage := &x.record, x.reply.Usage()
	t := &r.Tokens
	*t = meter.Tokens{
		Prompt: usage.Prompt.N, Cached: usage.Cached.N, CacheWrite: usage.CacheWrite, CacheWrite1h: usage.CacheWrite1h,
		Output: usage.Output.N, Reasoning: usage.Reasoning, LongestPass: usage.LongestPass,
		AudioInput: usage.AudioInput, CachedAudio: usage.CachedAudio, AudioOutput: usage.AudioOutput,
	}
	r.UsageSource, r.ServiceTier = meter.Reported, x.servedTier(&usage)
	if !usage.Prompt.Known {
		r.UsageSource, t.Prompt = meter.Estimated, x.estimatePrompt()
	}
	if x.api.Generates && (!usage.Output.Known || !x.reply.Accounted()) {
		r.UsageSource = meter.Estimated
		x.estimateOutput(t)
	}
	if usage.UncountedOutput > 0 {
		r.UsageSource = meter.Estimated
		x.addUncountedChoices(t, usage.UncountedOutput)
	}
	if r.UsageSource == meter.Estimated {
		x.fitContext(t, !usage.Prompt.Known)
	}
	x.countCached(usage)
	if !usage.Prompt.Known {
		x.estimateWrites(t)
	}
	*t = t.Clamped()
	if r.UsageSource == meter.Reported {
		x.learnUsage()
	}
	x.rememberContext()
}

func (x *exchange) countCached(usage wire.Usage) {
	r, on := &x.record, &x.served
	switch {
	case usage.Cached.Known:
		r.CacheSource = meter.Reported
		if usage.Cached.N > 0 {
			x.g.noteHit(on.replica, x.api)
		}
	case r.UsageSource == meter.Reported && (on.reportsCache(x.api) || !x.api.Generates):
		r.CacheSource = meter.Reported // older engines leave the count out when it is zero
	case r.UsageSource == meter.Estimated && (on.reportsCache(x.api) || r.Result != meter.Answered && x.estimator().CacheKnown()):
		r.CacheSource, r.Tokens.Cached = meter.Estimated, x.estimator().Hits(x.expectedHits(r.Tokens.Prompt))
	case r.Result != meter.Answered:
		r.CacheSource = meter.Unknown // a finished call would be billed as a miss too
	default:
		r.CacheSource = meter.Unknown
		// Only a prompt that should have hit shows that the engine keeps quiet.
		const telling = 256
		if on.cached >= telling {
			x.g.noteSilence(on.member, x.api)
		}
	}
}

// charge prices the record's tokens at the model that served them.
func (x *exchange) charge() {
	r, m := &x.record, x.model
	if m == nil {
		m = x.asked
	}
	switch {
	case m == nil:
		r.Cost = meter.Some(meter.Cost{}) // no model, and so no backend
	case m.Price == nil:
	case m == x.asked:
		r.Charge(m.Price, nil)
	default:
		r.Charge(m.Price, x.asked.Price)
	}
}
