package policy

import "testing"

func TestAPromptAndItsAnswerAreHeldWithinOneContext(t *testing.T) {
	e := Estimate{Prompt: Amount{2500, 8192 * 3}, LikelyCost: 2500 * 3, Context: 8192, PromptTokenCost: 3, Choices: 1, MaxOutput: 8192, OutputTokenCost: 15}
	for output, want := range map[int64]int64{0: 8192 * 3, 4096: 4096*3 + 4096*15, 8192: 2500*3 + 8192*15} {
		if got := int64(e.holdFor(output).Amount.Cost); got != want {
			t.Errorf("%d tokens of output hold %d, want %d", output, got, want)
		}
	}
}
