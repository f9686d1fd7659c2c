package meter

import (
	"math"
	"sync"
	"time"
)

// TokensPerMedia is the estimate for an image, sound or file, whose bytes say
// little about its tokens.
const TokensPerMedia = 800

// Estimator learns from one model's reported usage how to estimate the usage
// that is not reported. The zero value is ready, and safe for concurrent use.
type Estimator struct {
	mu                       sync.Mutex
	prompt, output, perEvent ratio
	perMicro, perAnswer      ratio
}

// ratio is tokens over some measure of size, as two fading sums. Sums let long
// prompts outweigh short ones, whose tokens are mostly the chat template's.
type ratio struct{ tokens, size float64 }

func (r *ratio) add(tokens int64, size int) {
	const fade = 0.98
	if tokens > 0 && size > 0 {
		r.tokens, r.size = r.tokens*fade+float64(tokens), r.size*fade+float64(size)
	}
}

// value starts at usual, which counts as a sample of the given size, and stays
// within a factor of eight of it whatever a backend reports.
func (r *ratio) value(usual, size float64) float64 {
	return min(max((r.tokens+usual*size)/(r.size+size), usual/8), usual*8)
}

const (
	usualTokensPerByte = 0.25
	priorBytes         = 256
	priorEvents        = 16
)

// LearnPrompt takes in the reported tokens of a prompt of so many bytes of text.
func (e *Estimator) LearnPrompt(bytes int, tokens int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.prompt.add(tokens, bytes)
}

// LearnOutput takes in the reported tokens of an answer of so many bytes, which
// came in so many events if it was streamed.
func (e *Estimator) LearnOutput(bytes, events int, tokens int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.output.add(tokens, bytes)
	e.perEvent.add(tokens, events)
}

// LearnPace takes in an answer of so many tokens that kept its replica so long.
func (e *Estimator) LearnPace(tokens int64, took time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.perMicro.add(tokens, int(took.Microseconds()))
	e.perAnswer.add(tokens, 1)
}

// UnseenOutput estimates what an engine made in the time before a reply that was
// not streamed was given up. It is never more than a usual answer, since the
// engine may as well have hung.
func (e *Estimator) UnseenOutput(took time.Duration) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.perMicro.size == 0 {
		return 0
	}
	return int64(math.Round(min(float64(took.Microseconds())*e.perMicro.tokens/e.perMicro.size, e.perAnswer.tokens/e.perAnswer.size)))
}

// PromptTokensPerByte returns the rate at which prompt text becomes tokens.
func (e *Estimator) PromptTokensPerByte() float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.prompt.value(usualTokensPerByte, priorBytes)
}

// Output estimates the tokens of an answer. Events are the better guide, as
// most carry one token, unless they are plainly too long for that.
func (e *Estimator) Output(bytes, events int) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	byBytes := float64(bytes) * e.output.value(usualTokensPerByte, priorBytes)
	byEvents := float64(events) * e.perEvent.value(1, priorEvents)
	if byBytes > 3*byEvents {
		return int64(math.Ceil(byBytes))
	}
	return int64(max(math.Round(byEvents), float64(events)))
}
