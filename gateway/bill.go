package gateway

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// countTokens takes the engine's counts, and estimates only what it left out.
func (x *exchange) countTokens() {
	r, reply, estimator := &x.record, &x.reply, &x.model.pool.estimator
	usage := reply.Usage()
	r.Tokens = meter.Tokens{
		Prompt: usage.Prompt.N, Cached: usage.Cached.N, CacheWrite: usage.CacheWrite, CacheWrite1h: usage.CacheWrite1h,
		Output: usage.Output.N, Reasoning: usage.Reasoning, LongestPass: usage.LongestPass,
		AudioInput: usage.AudioInput, CachedAudio: usage.CachedAudio, AudioOutput: usage.AudioOutput,
	}
	r.ServiceTier = usage.ServiceTier
	r.UsageSource = meter.Reported
	if !usage.Prompt.Known {
		r.Tokens.Prompt, r.UsageSource = int64(x.fingerprint.Tokens()), meter.Estimated
	} else if x.prompt.whole {
		estimator.LearnPrompt(x.prompt.bytes, usage.Prompt.N)
	}
	switch {
	case usage.Output.Known && reply.Accounted():
		estimator.LearnOutput(reply.OutputBytes, reply.TokenEvents, usage.Output.N)
		estimator.LearnPace(usage.Output.N, time.Since(x.served.taken))
	case r.Result == meter.Cancelled && !r.Stream && x.api.Generates:
		r.UsageSource, r.Tokens.Output = meter.Estimated, min(estimator.UnseenOutput(time.Since(x.served.taken)), cmp.Or(x.prompt.maxTokens, math.MaxInt64))
	default:
		// A running total, if there is one, may be from long before the stream broke.
		r.UsageSource = meter.Estimated
		if r.Tokens.Output < int64(reply.TokenEvents) || !usage.Output.Known {
			r.Tokens.Output = estimator.Output(reply.OutputBytes, reply.TokenEvents)
		}
	}
	x.countCached(usage)
	r.Tokens = r.Tokens.Clamped()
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
	case r.UsageSource == meter.Estimated && (on.reportsCache(x.api) || r.Result != meter.Answered):
		r.CacheSource = meter.Estimated
		r.Tokens.Cached = int64(float64(r.Tokens.Prompt) * float64(on.cached) / float64(max(x.fingerprint.Tokens(), 1)))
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
