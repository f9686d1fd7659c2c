package meter

import (
	"math"
	"testing"
	"time"
)

func TestEstimatorLearnsAModelsRate(t *testing.T) {
	var e Estimator
	if got := e.PromptTokensPerByte(); got != 0.25 {
		t.Errorf("before any usage: %v", got)
	}
	for range 20 {
		e.LearnPrompt(10_000, 4_000)
		e.LearnPrompt(5, 16) // nearly all chat template
	}
	if got := e.PromptTokensPerByte(); math.Abs(got-0.4) > 0.01 {
		t.Errorf("got %v, want about 0.4", got)
	}
	e.LearnPrompt(10_000, math.MaxInt64)
	if got := e.PromptTokensPerByte(); got != 2 {
		t.Errorf("after an absurd report: %v", got)
	}
}

func TestEstimatorOfOutput(t *testing.T) {
	var fresh, batching Estimator
	for range 50 {
		batching.Learn(&Finished{OutputBytes: 1600, TokenEvents: 200, Tokens: Tokens{Output: 400}})
	}
	for name, c := range map[string]struct{ got, want int64 }{
		"nothing":                  {fresh.Output(0, 0), 0},
		"a token an event":         {fresh.Output(130, 20), 20},
		"events far too long":      {fresh.Output(4000, 20), 1000},
		"not streamed":             {fresh.Output(400, 0), 100},
		"two tokens an event here": {batching.Output(160, 20), 40},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", name, c.got, c.want)
		}
	}
}

func TestPaceFollowsTheTimeBeyondAUsualAnswer(t *testing.T) {
	var p Pace
	if got := p.Tokens(time.Minute); got.Known {
		t.Errorf("%d tokens before any answer", got.Value)
	}
	p.Learn(50, time.Second)
	p.Learn(1, time.Minute)
	if soon, late := p.Tokens(time.Second), p.Tokens(time.Minute); soon != Some[int64](50) || late != Some[int64](3000) {
		t.Errorf("%v tokens after a second, and %v after a minute", soon, late)
	}
}

func TestOnlyHiddenReasoningIsEstimatedFromSilence(t *testing.T) {
	var hides, shows Estimator
	tokens := Tokens{Output: 1100, Reasoning: 1000}
	hides.Learn(&Finished{Tokens: tokens, OutputBytes: 400, TokenEvents: 100, Silence: 20 * time.Second})
	shows.Learn(&Finished{Tokens: tokens, OutputBytes: 4400, TokenEvents: 1100, Silence: time.Second})
	for name, c := range map[string]struct{ got, want int64 }{
		"as long as before": {hides.HiddenReasoning(20*time.Second, true), 1000},
		"still thinking":    {hides.HiddenReasoning(81*time.Second, false), 4000},
		"what it shows":     {hides.Output(200, 50), 50},
		"nothing hidden":    {shows.HiddenReasoning(time.Minute, true), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", name, c.got, c.want)
		}
	}
}
