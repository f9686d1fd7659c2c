package cache

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestLearnersAgreeWhateverTheOrderOfTheirUpdates(t *testing.T) {
	version := rapid.Custom(func(t *rapid.T) VolatileLine {
		line := VolatileLine{
			ID: "x", Team: "a", Pattern: Pattern{Fixed: []string{"Time: ", ""}, Slots: []Slot{SlotTime}},
			State:   rapid.SampledFrom([]LineState{Seen, Suggested, On, Off}).Draw(t, "state"),
			Since:   time.Unix(rapid.Int64Range(0, 3).Draw(t, "since"), 0),
			Anchors: rapid.SliceOfDistinct(rapid.Uint64Range(1, 5), rapid.ID).Draw(t, "anchors"),
		}
		if line.State == Off || line.State == On && rapid.Bool().Draw(t, "switched") {
			line.By = "oncall"
		}
		return line
	})
	rapid.Check(t, func(t *rapid.T) {
		updates := rapid.SliceOfN(version, 1, 6).Draw(t, "updates")
		var learners [2]Learner
		var last [2]VolatileLine
		for i := range learners {
			for _, line := range rapid.Permutation(updates).Draw(t, "delivery") {
				last[i], _, _ = learners[i].Adopt(line)
			}
			if moved := len(learners[i].Moved("a")) == 1; moved != (last[i].State == On) {
				t.Fatalf("a line that is %s is moved: %v", last[i].State, moved)
			}
		}
		if _, fresh, ahead := learners[0].Adopt(last[1]); fresh || ahead {
			t.Fatalf("%+v differs from %+v", last[0], last[1])
		}
		if slices.ContainsFunc(updates, func(line VolatileLine) bool { return line.By != "" }) && last[0].By == "" {
			t.Fatal("an operator's word was lost")
		}
	})
}
