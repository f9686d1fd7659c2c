package meter

import (
	"math"
	"sync"
	"time"
)

// TokensPerMedia is the estimate for an image, sound or file, whose bytes say
// little about its tokens.
const TokensPerMedia = 800

// Estimator learns from one team's finished calls to one model how to estimate
// the usage that is not reported. The zero value is ready, and safe for
// concurrent use. No other team's calls go into it, so they can't change this team's bill.
type Estimator struct {
	// Pace is how fast the team's own answers grow.
	Pace Pace

	mu               sync.Mutex
	prompt           promptFit
	output, perEvent ratio
	// thinking is the hidden reasoning tokens for each microsecond before the first token.
	thinking ratio

	// Each of these is the share of one kind of token, among the tokens that could have been of that kind.
	hits, writes, longWrites ratio
	audioInput               ratio
	audioOutput, reasoning   ratio

	largestPicture float64 // in tokens; it fades with each later picture

	cacheKnown            bool
	askedTier, servedTier string
}

// fade is how much of its weight a sample keeps with each later one.
const fade = 0.98

// ratio is tokens over some measure of size, as two fading sums, so that large
// samples outweigh small ones.
type ratio struct{ tokens, size float64 }

func (r *ratio) add(tokens, size int64) {
	if tokens >= 0 && size > 0 {
		r.tokens, r.size = r.tokens*fade+float64(tokens), r.size*fade+float64(size)
	}
}

// near returns the ratio with a prior: usual counts as one more sample, of the given size.
func (r *ratio) near(usual, size float64) float64 {
	return within((r.tokens+usual*size)/(r.size+size), usual)
}

// within keeps a learned rate to a factor of eight of the usual one, whatever a backend reports.
func within(rate, usual float64) float64 { return min(max(rate, usual/8), usual*8) }

// of estimates the tokens of something of this size. It returns 0 before the first sample.
func (r *ratio) of(size int64) int64 {
	if r.size == 0 {
		return 0
	}
	return int64(math.Round(min(float64(size)*r.tokens/r.size, maxTokens)))
}

const (
	usualTokensPerByte = 0.25
	priorBytes         = 256
	priorEvents        = 16
)

// promptFit fits a prompt's tokens as overhead + rate × bytes, by weighted least
// squares. Without the overhead, a run of short prompts, whose tokens are mostly
// the chat template's, would have the next long one billed several times over.
type promptFit struct{ weight, bytes, bytesSquared, tokens, product float64 }

func (f *promptFit) add(bytes, tokens float64) {
	const shortPrompt = 64 // keeps the weight of a tiny one finite
	w := 1 / (bytes + shortPrompt)
	*f = promptFit{
		weight: f.weight*fade + w, bytes: f.bytes*fade + w*bytes, bytesSquared: f.bytesSquared*fade + w*bytes*bytes,
		tokens: f.tokens*fade + w*tokens, product: f.product*fade + w*bytes*tokens,
	}
}

func (f *promptFit) solve() (overhead, rate float64) {
	// The priors are no overhead, give or take 100 tokens, and the usual rate.
	const priorWeight, largestOverhead = 1.0 / (100 * 100), 256
	weight, squares, product := f.weight+priorWeight, f.bytesSquared+priorBytes, f.product+priorBytes*usualTokensPerByte
	overhead = max((f.tokens*squares-product*f.bytes)/(weight*squares-f.bytes*f.bytes), 0)
	return min(overhead, largestOverhead), within((product-overhead*f.bytes)/squares, usualTokensPerByte)
}

// LearnPrompt learns from the reported tokens of a prompt of so many bytes of text.
func (e *Estimator) LearnPrompt(bytes int, tokens int64) {
	if bytes > 0 && tokens > 0 {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.prompt.add(float64(bytes), float64(min(tokens, maxTokens)))
	}
}

// PromptTokensPerByte returns the rate at which prompt text becomes tokens.
func (e *Estimator) PromptTokensPerByte() float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, rate := e.prompt.solve()
	return rate
}

// Prompt estimates the tokens of a prompt of so many bytes of text and so many media.
func (e *Estimator) Prompt(bytes, media int) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	overhead, rate := e.prompt.solve()
	return int64(math.Ceil(overhead+rate*float64(bytes))) + int64(media)*TokensPerMedia
}

// LearnPicture learns from the tokens that each picture of a prompt was counted as.
func (e *Estimator) LearnPicture(tokens int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.largestPicture = max(float64(min(tokens, maxTokens)), e.largestPicture*fade, 1)
}

// LargestPicture returns the tokens of the largest recent picture, or 0 if none has been counted.
func (e *Estimator) LargestPicture() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return int64(e.largestPicture)
}

// Finished is a call whose usage was reported in full, together with what the gateway saw of it.
type Finished struct {
	Tokens         Tokens // clamped
	CacheKnown     bool
	ExpectedCached int64
	HasMedia       bool

	OutputBytes, TokenEvents int
	// Silence is the time from its prefill to its first token, or to its end if it was not streamed.
	Silence time.Duration

	AskedTier, ServedTier string
}

// briefSilence is added to every wait for a first token, so that one which is
// too short to time stands for the usual amount of reasoning.
const briefSilence = 250 * time.Millisecond

// Learn learns from a finished call.
func (e *Estimator) Learn(f *Finished) {
	t := f.Tokens
	// Reasoning was hidden if the answer's length fits better without it.
	var hidden int64
	if float64(f.OutputBytes)*usualTokensPerByte < float64(t.Output-t.Reasoning/2) {
		hidden = t.Reasoning
	}
	silence := f.Silence
	if f.TokenEvents == 0 && t.Output > 0 {
		silence = time.Duration(float64(silence) * float64(hidden) / float64(t.Output))
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if shown := t.Output - hidden; shown > 0 {
		e.output.add(shown, int64(f.OutputBytes))
		e.perEvent.add(shown, int64(f.TokenEvents))
	}
	e.thinking.add(hidden, (silence + briefSilence).Microseconds())
	e.reasoning.add(t.Reasoning, t.Output)
	e.audioOutput.add(t.AudioOutput, t.Output)
	if f.HasMedia {
		e.audioInput.add(t.AudioInput, t.Prompt)
	}
	e.hits.add(min(t.Cached, f.ExpectedCached), f.ExpectedCached)
	e.writes.add(t.CacheWrite, t.Uncached())
	e.longWrites.add(t.CacheWrite1h, t.CacheWrite)
	e.cacheKnown, e.askedTier, e.servedTier = f.CacheKnown, f.AskedTier, f.ServedTier
}

// Output estimates the tokens of the answer that has been seen. Events are the
// better guide, as most carry one token, unless they are plainly too long for that.
func (e *Estimator) Output(bytes, events int) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	byBytes := float64(bytes) * e.output.near(usualTokensPerByte, priorBytes)
	byEvents := float64(events) * e.perEvent.near(1, priorEvents)
	if byBytes > 3*byEvents {
		return int64(math.Ceil(byBytes))
	}
	return int64(max(math.Round(byEvents), float64(events)))
}

// HiddenReasoning estimates what a model thought without showing it, in the
// silence after its prefill. Over says that the silence has ended, because it has begun to answer.
func (e *Estimator) HiddenReasoning(silence time.Duration, over bool) int64 {
	if over {
		silence += briefSilence
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.thinking.of(silence.Microseconds())
}

// CacheKnown reports whether the cache use of the last finished call was known.
func (e *Estimator) CacheKnown() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.cacheKnown
}

// Hits estimates how many of the tokens that were expected to hit the cache did.
func (e *Estimator) Hits(expected int64) int64 {
	const priorTokens = 64 // the prior is that so many were expected to hit, and all did
	e.mu.Lock()
	defer e.mu.Unlock()
	return int64(float64(expected) * (e.hits.tokens + priorTokens) / (e.hits.size + priorTokens))
}

// SplitPrompt estimates the cache writes and the audio in a prompt whose hits are set.
func (e *Estimator) SplitPrompt(t *Tokens, hasMedia bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t.CacheWrite = e.writes.of(t.Uncached())
	t.CacheWrite1h = e.longWrites.of(t.CacheWrite)
	if hasMedia {
		t.AudioInput = e.audioInput.of(t.Prompt)
	}
}

// SplitOutput estimates the reasoning and the audio in an answer, where they are not set.
func (e *Estimator) SplitOutput(t *Tokens) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t.Reasoning == 0 {
		t.Reasoning = e.reasoning.of(t.Output)
	}
	if t.AudioOutput == 0 {
		t.AudioOutput = e.audioOutput.of(t.Output)
	}
}

// ServiceTier estimates the tier that served a call, given the tier that it asked for, which may be "".
func (e *Estimator) ServiceTier(asked string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if asked == e.askedTier {
		return e.servedTier
	}
	return asked
}

// Pace is how fast one answer grows. The zero value is ready, and safe for concurrent use.
type Pace struct {
	mu       sync.Mutex
	perMicro ratio
}

// Learn learns from an answer of so many tokens that took so long after its prefill.
func (p *Pace) Learn(tokens int64, took time.Duration) {
	const fewest = 4 // the time of a shorter answer is mostly overhead
	if tokens >= fewest {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.perMicro.add(tokens, took.Microseconds())
	}
}

// Tokens estimates how many tokens an answer gains in so much time. That is unknown until one has been timed.
func (p *Pace) Tokens(in time.Duration) Opt[int64] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Opt[int64]{p.perMicro.of(in.Microseconds()), p.perMicro.size > 0}
}
