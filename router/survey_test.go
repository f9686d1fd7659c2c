package router

import (
	"testing"
	"time"
)

// burst sends 100 new prompts at once, and returns how many the last candidate got.
func burst(now time.Time, candidates ...Candidate) int {
	var requests []*InFlight
	for key := range uint64(100) {
		requests = append(requests, candidates[Pick(now, candidates, 1000, key)].Replica.Start(now, 1000, 0, true))
	}
	last := candidates[len(candidates)-1].Replica.InFlight()
	for _, l := range requests {
		l.End(now, false)
	}
	return last
}

func TestEasingIn(t *testing.T) {
	a, b := Candidate{Replica: upReplica("a")}, Candidate{Replica: upReplica("b")}
	now := epoch
	expect := func(what string, after time.Duration, least, most int, candidates ...Candidate) {
		t.Helper()
		now = now.Add(after)
		if got := burst(now, candidates...); got < least || got > most {
			t.Errorf("%s got %d of 100, want %d to %d", what, got, least, most)
		}
	}
	expect("the only replica", 0, 100, 100, a)
	expect("one that started a second later", time.Second, 47, 53, a, b)

	b.Replica.Probed(ProbeDead)
	b.Replica.Probed(ProbeAlive)
	expect("one that has just recovered", time.Hour, 5, 15, a, b)
	expect("one that is half warm", easeIn/2, 30, 42, a, b)
	expect("one that is warm", easeIn/2, 47, 53, a, b)
	expect("a new one", time.Hour, 2, 8, a, b, Candidate{Replica: upReplica("c")})
}

func TestABusyPoolKeepsItsConversationsFromANewReplica(t *testing.T) {
	old := Candidate{loaded("old", 40, 0), 9000}
	Pick(epoch, []Candidate{old}, 1, 1)
	if Pick(epoch.Add(time.Hour), []Candidate{old, {loaded("new", 2, 0), 0}}, 10_000, 1) != 0 {
		t.Error("the conversation moved")
	}
}
