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
	e.LearnPrompt(1, math.MaxInt64)
	if got := e.PromptTokensPerByte(); got != 2 {
		t.Errorf("after an absurd report: %v", got)
	}
}

func TestEstimatorOfOutput(t *testing.T) {
	var fresh, batching Estimator
	for range 50 {
		batching.LearnOutput(1600, 200, 400)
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

func TestUnseenOutputFollowsThePaceUpToAUsualAnswer(t *testing.T) {
	var e Estimator
	if got := e.UnseenOutput(time.Minute); got != 0 {
		t.Errorf("%d tokens before any answer", got)
	}
	e.LearnPace(200, 4*time.Second)
	if soon, late := e.UnseenOutput(time.Second), e.UnseenOutput(time.Minute); soon != 50 || late != 200 {
		t.Errorf("%d tokens after a second, and %d after a minute", soon, late)
	}
}
