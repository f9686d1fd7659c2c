package router

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

var epoch = time.Unix(0, 0)

func upReplica(name string) *Replica {
	r := NewReplica(name, func(string) {})
	r.Probed(ProbeAlive)
	return r
}

// loaded returns a replica whose requests have tokens to prefill, or else have been answering for a second.
func loaded(name string, inFlight, pending int) *Replica {
	r := upReplica(name)
	for range inFlight {
		if begun := epoch.Add(-time.Second); pending == 0 {
			r.Start(begun, 0, 0, true).FirstToken(begun)
		} else {
			r.Start(epoch, pending/inFlight, 0, true)
		}
	}
	return r
}

func TestPick(t *testing.T) {
	const tokens = 4000
	paused := loaded("a", 0, 0)
	paused.BackOff(epoch.Add(time.Second))
	churned, fresh := upReplica("a"), upReplica("b")
	churned.Start(epoch, 50_000, 0, true).End(epoch, true)
	fresh.Start(epoch, 0, 0, true).FirstToken(epoch)
	for name, c := range map[string]struct{ loser, winner Candidate }{
		"the less loaded":                 {Candidate{loaded("a", 3, 0), 0}, Candidate{loaded("b", 2, 0), 0}},
		"less prefill to wait for":        {Candidate{loaded("a", 2, 20_000), 0}, Candidate{loaded("b", 4, 0), 0}},
		"the holder, though it is busier": {Candidate{loaded("a", 0, 0), 0}, Candidate{loaded("b", 16, 0), 3000}},
		"not a holder that is swamped":    {Candidate{loaded("a", 17, 0), 3000}, Candidate{loaded("b", 0, 0), 0}},
		"the cache that turns over less":  {Candidate{churned, 0}, Candidate{loaded("b", 0, 0), 0}},
		"old answers, not young ones":     {Candidate{fresh, 0}, Candidate{loaded("a", 4, 0), 0}},
		"not one that asked for a pause":  {Candidate{paused, tokens}, Candidate{loaded("b", 50, 0), 0}},
	} {
		if Pick(epoch, []Candidate{c.loser, c.winner}, tokens, 1) != 1 || Pick(epoch, []Candidate{c.winner, c.loser}, tokens, 1) != 0 {
			t.Errorf("%s did not win", name)
		}
	}
}

func TestTiesAreSpreadAndStable(t *testing.T) {
	var candidates []Candidate
	for i := range 4 {
		candidates = append(candidates, Candidate{Replica: upReplica("gpu-" + strconv.Itoa(i))})
	}
	var wins [4]int
	for key := range uint64(4000) {
		winner := Pick(epoch, candidates, 100, key)
		wins[winner]++
		if winner > 0 && Pick(epoch, candidates[1:], 100, key) != winner-1 {
			t.Fatalf("key %d moved when another replica left", key)
		}
	}
	if slices.Min(wins[:]) < 900 {
		t.Errorf("wins: %v", wins)
	}
}

func TestABurstDoesNotPileOntoTheWarmReplica(t *testing.T) {
	const calls, question = 200, 8
	for _, system := range []int{900, 8000} {
		for _, streamed := range []bool{true, false} {
			for _, gap := range []time.Duration{0, time.Millisecond, 10 * time.Millisecond} {
				candidates := []Candidate{{upReplica("warm"), system}, {upReplica("cold"), 0}}
				for i := range calls {
					now := epoch.Add(time.Duration(i) * gap)
					c := &candidates[Pick(now, candidates, system+question, uint64(i))]
					c.Replica.Start(now, system+question, c.Cached, streamed)
					c.Cached = system
				}
				if warm := candidates[0].Replica.InFlight(); warm < calls/2 || warm > calls*3/4 {
					t.Errorf("%d tokens, streamed %v, %v apart: the warm replica has %d of %d", system, streamed, gap, warm, calls)
				}
			}
		}
	}
}

func TestPickAllocatesNothing(t *testing.T) {
	candidates := []Candidate{{loaded("a", 40, 9000), 3000}, {loaded("b", 1, 0), 0}}
	if n := testing.AllocsPerRun(10, func() { Pick(epoch, candidates, 4000, 1) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkPick(b *testing.B) {
	for _, n := range []int{8, 64} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			candidates := make([]Candidate, n)
			for i := range candidates {
				candidates[i] = Candidate{loaded(strconv.Itoa(i), i+1, 5000), 10 * i}
			}
			for now := epoch; b.Loop(); now = now.Add(time.Microsecond) {
				Pick(now, candidates, 4000, 1)
			}
		})
	}
}

func TestPendingTokens(t *testing.T) {
	r := upReplica("a")
	stream, whole := r.Start(epoch, 500, 0, true), r.Start(epoch, 9500, 0, false)
	expect := func(after time.Duration, want int) {
		t.Helper()
		if got := r.Pending(epoch.Add(after)); got != want {
			t.Errorf("after %v: %d pending, want %d", after, got, want)
		}
	}
	expect(0, 10_000)
	stream.FirstToken(epoch)
	expect(999*time.Millisecond, 9500)
	expect(time.Second, 0) // no first token is seen, but it should have come
	stream.End(epoch.Add(time.Second), true)
	whole.End(epoch.Add(time.Second), true)
	expect(time.Second, 0)
	if r.InFlight() != 0 {
		t.Errorf("%d in flight", r.InFlight())
	}
}

func TestBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := upReplica("a")
		expect := func(state string, capacity bool) {
			t.Helper()
			if r.Breaker(time.Now()) != state || r.HasCapacity(time.Now()) != capacity {
				t.Fatalf("breaker %s, capacity %v; want %s, %v", r.Breaker(time.Now()), r.HasCapacity(time.Now()), state, capacity)
			}
		}
		for range 30 {
			r.Start(time.Now(), 0, 0, true).End(time.Now(), false)
		}
		expect("closed", true)
		r.Trip(time.Now())
		expect("open", false)

		time.Sleep(breakerPause + 1)
		expect("half-open", true)
		r.Start(time.Now(), 0, 0, true).End(time.Now(), false) // a trial that fails may be its request's fault
		expect("half-open", true)
		r.Trip(time.Now())
		expect("open", false)

		time.Sleep(breakerPause + 1)
		expect("half-open", true)
		trial := r.Start(time.Now(), 0, 0, true)
		expect("half-open", false)
		trial.FirstToken(time.Now())
		expect("closed", true)
	})
}

func TestSlowHealthChecksAloneDoNotDownAWorkingReplica(t *testing.T) {
	r := upReplica("a")
	for range 10 {
		r.Probed(ProbeSilent)
		r.Start(epoch, 0, 0, true).End(epoch, true)
	}
	if !r.Up() {
		t.Fatal("down while it answers requests")
	}
	for range silentProbes {
		r.Probed(ProbeSilent)
	}
	if r.Up() {
		t.Fatal("up while it answers nothing")
	}
}

func TestALongTrialDoesNotKeepAReplicaShut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := upReplica("a")
		r.Trip(time.Now())
		time.Sleep(breakerPause + time.Second)
		if !r.HasCapacity(time.Now()) {
			t.Fatal("no trial after the pause")
		}
		r.Start(epoch, 1, 0, false)
		for range trialProbes {
			if r.HasCapacity(time.Now()) {
				t.Fatal("a second request joined the trial")
			}
			r.Probed(ProbeAlive)
		}
		if !r.HasCapacity(time.Now()) || r.Breaker(time.Now()) != "closed" {
			t.Errorf("the breaker is %s", r.Breaker(time.Now()))
		}
	})
}

func TestAnIdleReplicaKeepsItsConversationsHoweverSlowItSeems(t *testing.T) {
	quick, slow := upReplica("a"), upReplica("b")
	for r, took := range map[*Replica]time.Duration{quick: time.Millisecond, slow: 50 * time.Millisecond} {
		for range 50 {
			request := r.Start(epoch, 1000, 0, false)
			request.Answered(epoch.Add(took), 100)
			request.End(epoch.Add(took), true)
		}
	}
	now := epoch.Add(time.Second)
	if Pick(now, []Candidate{{quick, 800}, {slow, 900}}, 1000, 1) != 1 || Pick(now, []Candidate{{quick, 800}, {slow, 800}}, 1000, 1) != 0 {
		t.Error("the holder did not win, or the quicker of two equals did not")
	}
}

func TestSilenceCountsOnlyTimeWithWorkAndNoSignOfLife(t *testing.T) {
	r, at := upReplica("a"), func(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }
	r.Start(at(0), 1, 0, false).End(at(2), false)
	request := r.Start(at(60), 1, 0, true)
	if silence := r.Silence(at(63)); silence != 5*time.Second {
		t.Errorf("silent for %v, want 5s", silence)
	}
	if r.MarkHung(); r.Usable(time.Now()) || r.Breaker(time.Now()) != "open" {
		t.Errorf("a hung replica is usable: %v, with its breaker %s", r.Usable(time.Now()), r.Breaker(time.Now()))
	}
	if request.FirstToken(at(64)); r.Silence(at(65)) != time.Second || !r.Usable(time.Now()) {
		t.Errorf("after a token: silent for %v, usable: %v", r.Silence(at(65)), r.Usable(time.Now()))
	}
}
