package usage

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// estimateOutput fills in the output of a reply that ended without its count.
func (c *Call) estimateOutput(t *meter.Tokens) {
	reply, estimator := c.Reply, c.Estimator
	// Some engines send a running total, but the last one may be from long before the stream broke.
	runningTotal := t.Output
	switch {
	case !c.Streamed && !c.Answered && !c.Backend.Stalled:
		// The engine was at work on an answer of which nothing could be seen, so it is billed by time.
		t.Output = c.tokensInTime(c.decodingTime()) * c.Prompt.Choices
	case reply.TokenEvents > 1 && runningTotal >= int64(reply.TokenEvents):
		// The running total has kept up with the stream.
	case !c.Streamed:
		t.Output = estimator.Output(reply.OutputBytes, 0) + estimator.HiddenReasoning(c.silence(), false)
	default:
		t.Reasoning = estimator.HiddenReasoning(c.silence(), reply.OutputBytes > 0)
		t.Output = max(estimator.Output(reply.OutputBytes, reply.TokenEvents), c.CutAt) + t.Reasoning
	}
	t.Output = max(c.Prompt.limitOutput(t.Output), runningTotal, int64(reply.TokenEvents))
	estimator.SplitOutput(t)
}

// addUncountedChoices completes usage that covers only the first choice of the first prompt.
func (c *Call) addUncountedChoices(t *meter.Tokens, output int64) {
	t.Output = max(t.Output, c.Prompt.limitOutput(t.Output+output))
	if c.Prompt.Texts > 1 {
		t.Prompt = max(t.Prompt, c.Prompt.Estimate(c.Estimator))
	}
}

// tokensInTime returns how many tokens one answer gains in the given time, at the pace of the team's own answers.
func (c *Call) tokensInTime(took time.Duration) int64 {
	if tokens := c.Estimator.Pace.Tokens(took); tokens.Known {
		return tokens.Value
	}
	const usualStep = 20 * time.Millisecond
	return int64(took / usualStep)
}

// decodingTime returns the time that the replica had for the answer.
func (c *Call) decodingTime() time.Duration { return c.lessPrefill(c.Took) }

// silence returns the time that the replica spent on the answer before any of it was seen.
func (c *Call) silence() time.Duration { return c.lessPrefill(cmp.Or(c.FirstToken, c.Took)) }

// lessPrefill takes the prefill out of a time. The prefill is only a forecast, so at most half is taken.
func (c *Call) lessPrefill(took time.Duration) time.Duration {
	return took - min(c.Backend.ExpectedPrefill, took/2)
}

// fitContext cuts estimated counts down to what the model can hold.
func (c *Call) fitContext(t *meter.Tokens, promptIsEstimated bool) {
	p, seen := c.Prompt, int64(c.Reply.TokenEvents)
	context := int64(c.Backend.ContextLength)
	if context == 0 {
		if c.Answered || seen > 0 {
			return // the engine took the prompt, however long it is
		}
		context = LongestUsualContext
	}
	if promptIsEstimated {
		t.Prompt = min(t.Prompt, p.Texts*max(context-seen/p.Choices, 1))
	}
	if !c.Answered {
		t.Output = max(min(t.Output, p.Choices*(context-t.Prompt/p.Texts)), seen)
	}
}

// expectedHits returns how many of a prompt's tokens its replica should have held.
func (c *Call) expectedHits(prompt int64) int64 {
	stored := min(c.Prompt.StoredContext, prompt)
	return stored + int64(float64(prompt-stored)*float64(c.Backend.ExpectedCached)/float64(max(c.Backend.ExpectedTokens, 1)))
}

// estimateCacheWrites fills in the cache writes and the audio of a prompt whose hits are already set.
func (c *Call) estimateCacheWrites(t *meter.Tokens) {
	c.Estimator.SplitPrompt(t, c.Prompt.Media > 0)
	if c.CacheMarks == nil {
		return
	}
	// Anthropic writes what the request marks, which is a better guide than the team's other requests.
	const shortestCached = 1024
	missesUpTo := func(share float64) int64 {
		if tokens := int64(share * float64(t.Prompt)); tokens >= shortestCached {
			return max(tokens-t.Cached, 0)
		}
		return 0
	}
	t.CacheWrite, t.CacheWrite1h = missesUpTo(c.CacheMarks.Marked), missesUpTo(c.CacheMarks.ForAnHour)
}
