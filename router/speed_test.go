package router

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// teach has a replica answer calls one by one at a true pace, and returns when it is done.
func teach(r *Replica, now time.Time, truth pace, calls int, streamed bool) time.Time {
	random := rand.New(rand.NewPCG(1, 2))
	for range calls {
		tokens, output := 100+random.IntN(20_000), 1+random.IntN(300)
		step := truth.stepWith(float64(tokens))
		l := r.Start(now, tokens, 0, streamed)
		now = now.Add(seconds(truth.prefill*float64(tokens) + step))
		if streamed {
			l.FirstToken(now)
		}
		now = now.Add(seconds(step * float64(output-1)))
		l.Answered(now, output)
		l.End(now, true)
	}
	return now
}

func paceAt(speed float64) pace { return pace{1 / (16_000 * speed), 0.012 / speed, 40e-9 / speed} }

func TestSpeedsAreLearnedFromStreamsAndFromWholeAnswers(t *testing.T) {
	for _, streamed := range []bool{true, false} {
		for _, truth := range []pace{paceAt(0.3), paceAt(1), paceAt(30), {1.0 / 2000, 0.005, 10e-9}} {
			r := upReplica("a")
			got := r.Forecast(teach(r, epoch, truth, 1000, streamed), 10_000, 2000)
			step := truth.stepWith(10_000)
			for name, ratio := range map[string]float64{
				"first token": got.FirstToken.Seconds() / (8000*truth.prefill + step),
				"step":        got.Step.Seconds() / step,
				"trust":       got.Trust,
			} {
				if math.Abs(ratio-1) > 0.15 {
					t.Errorf("streamed %v at %v: %s is %.2f of the truth", streamed, truth, name, ratio)
				}
			}
		}
	}
}

func TestOneStallMovesASpeedLittle(t *testing.T) {
	r := upReplica("a")
	now := teach(r, epoch, paceAt(1), 100, true)
	before := r.Forecast(now, 1, 0).PrefillRate
	r.Start(now, 5000, 0, true).FirstToken(now.Add(time.Minute))
	if after := r.Forecast(now.Add(time.Minute), 1, 0).PrefillRate; after < 0.9*before {
		t.Errorf("the prefill rate fell from %.0f to %.0f", before, after)
	}
}

func TestASlowReplicaIsAvoidedAndLaterTriedAgain(t *testing.T) {
	slow, fast := upReplica("slow"), upReplica("fast")
	now := teach(fast, teach(slow, epoch, paceAt(0.1), 10, true), paceAt(1), 10, true)
	candidates := []Candidate{{slow, 0}, {fast, 0}}
	if Pick(now, candidates, 4000, 1) != 1 {
		t.Error("the slow one won")
	}
	if now = teach(fast, now.Add(time.Hour), paceAt(1), 10, true); Pick(now, candidates, 4000, 1) != 0 {
		t.Error("an hour later the slow one is still shunned")
	}
}

func TestAStalledReplicaDoesNotLookIdle(t *testing.T) {
	r := loaded("a", 1, 10_000) // a second's work
	wait := func(after time.Duration) time.Duration { return r.Forecast(epoch.Add(after), 0, 0).FirstToken }
	if start, nearlyDone, stalled := wait(0), wait(900*time.Millisecond), wait(time.Minute); nearlyDone > start/5 || stalled != start {
		t.Errorf("waits of %v, then %v, then %v", start, nearlyDone, stalled)
	}
}
