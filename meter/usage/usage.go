// Package usage decides how many tokens a call is billed for.
//
// The engine's own counts are always taken when it gives them. Only what it left
// out is estimated, from the bytes and events that were seen, from the time that
// passed, and from the same team's finished calls. The record says which it was.
package usage

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// Call is what was seen of a call that an engine worked on.
type Call struct {
	Prompt    *Prompt
	Reply     *wire.Reply
	Estimator *meter.Estimator // of the call's team and model
	Backend   Backend

	Generates bool // it asks for text, and not for embeddings or ranks
	Streamed  bool
	Answered  bool

	// Took is the time from dispatch to the end of the reply, or to when the call was cut short.
	Took time.Duration
	// FirstToken is the time from dispatch to a stream's first token, or 0 if none came.
	FirstToken time.Duration
	// CutAt is the output that a stream had made when its team's limits ended it, or 0.
	CutAt int64
	// CacheMarks is how much of the prompt the request asked a provider to cache. It is nil if the backend takes no marks.
	CacheMarks *wire.CacheMarks
}

// Backend is what is known of the replica that a call went to.
type Backend struct {
	Hosted bool
	// ReportsCache is set if the replica has been seen to report cached tokens.
	ReportsCache bool
	// Stalled is set if the replica's metrics show that it generated nothing during the call.
	Stalled bool
	// ContextLength is the most tokens that the model takes, or 0 if that is not known.
	ContextLength int

	// The router's forecast at dispatch: the prompt's tokens, how many the replica held, and the time to prefill the rest.
	ExpectedTokens, ExpectedCached int
	ExpectedPrefill                time.Duration
}

// IsComplete reports whether a reply has all of its counts. If it has, Count needs
// none of the Call's CutAt and CacheMarks, nor its Backend's Stalled and ContextLength.
func IsComplete(reply *wire.Reply, generates bool) bool {
	reported := reply.Usage()
	return reported.Prompt.Known && reported.UncountedOutput == 0 && (!generates || reported.Output.Known && reply.Accounted())
}

// Count fills in the record's tokens, their sources and the service tier. A call
// whose usage was reported in full also teaches the estimator.
func (c *Call) Count(r *meter.Record) {
	reported := c.Reply.Usage()
	t := &r.Tokens
	*t = meter.Tokens{
		Prompt: reported.Prompt.N, Cached: reported.Cached.N, CacheWrite: reported.CacheWrite, CacheWrite1h: reported.CacheWrite1h,
		Output: reported.Output.N, Reasoning: reported.Reasoning, LongestPass: reported.LongestPass,
		AudioInput: reported.AudioInput, CachedAudio: reported.CachedAudio, AudioOutput: reported.AudioOutput,
	}
	r.UsageSource, r.ServiceTier = meter.Reported, c.serviceTier(&reported)
	if !reported.Prompt.Known {
		r.UsageSource, t.Prompt = meter.Estimated, c.Prompt.Estimate(c.Estimator)
	}
	if c.Generates && (!reported.Output.Known || !c.Reply.Accounted()) {
		r.UsageSource = meter.Estimated
		c.estimateOutput(t)
	}
	if reported.UncountedOutput > 0 {
		r.UsageSource = meter.Estimated
		c.addUncountedChoices(t, reported.UncountedOutput)
	}
	if r.UsageSource == meter.Estimated {
		c.fitContext(t, !reported.Prompt.Known)
	}
	c.countCached(r, reported.Cached.Known)
	if !reported.Prompt.Known {
		c.estimateCacheWrites(t)
	}
	*t = t.Clamped()
	if r.UsageSource == meter.Reported {
		c.teachEstimator(r)
	}
}

// serviceTier returns the tier to bill. A reply that was cut short may not have named it yet.
func (c *Call) serviceTier(reported *wire.Usage) string {
	if reported.TierKnown || c.Answered || !c.Backend.Hosted {
		return reported.ServiceTier
	}
	return c.Estimator.ServiceTier(c.Prompt.SentTier)
}

func (c *Call) countCached(r *meter.Record, reported bool) {
	switch {
	case reported:
		r.CacheSource = meter.Reported
	case r.UsageSource == meter.Reported && (c.Backend.ReportsCache || !c.Generates):
		r.CacheSource = meter.Reported // older engines leave the count out when it is zero
	case r.UsageSource == meter.Estimated && (c.Backend.ReportsCache || !c.Answered && c.Estimator.CacheKnown()):
		r.CacheSource, r.Tokens.Cached = meter.Estimated, c.Estimator.Hits(c.expectedHits(r.Tokens.Prompt))
	default:
		r.CacheSource = meter.Unknown // and so the whole prompt is billed as a miss
	}
}

func (c *Call) teachEstimator(r *meter.Record) {
	p := c.Prompt
	if p.AllText && p.tokenIDs == 0 && r.Tokens.LongestPass == 0 {
		c.Estimator.LearnPrompt(p.Bytes+p.extraBytes, r.Tokens.Prompt)
	}
	if !c.Generates {
		return
	}
	c.Estimator.Learn(&meter.Finished{
		Tokens: r.Tokens, CacheKnown: r.CacheSource != meter.Unknown, ExpectedCached: c.expectedHits(r.Tokens.Prompt), HasMedia: p.Media > 0,
		OutputBytes: c.Reply.OutputBytes, TokenEvents: c.Reply.TokenEvents, Silence: c.silence(),
		AskedTier: p.SentTier, ServedTier: r.ServiceTier,
	})
	c.Estimator.Pace.Learn(r.Tokens.Output/p.Choices, c.decodingTime())
}
