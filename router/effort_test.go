package router

import (
	"testing"
	"time"
)

func TestWorkedIsTheTimeWithAnyRequest(t *testing.T) {
	r, start := upReplica("a"), time.Unix(1e9, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	first, second := r.Start(at(100), 10, 0, true), r.Start(at(150), 10, 0, false)
	first.End(at(200), true)
	second.End(at(300), false)
	r.Start(at(900), 10, 0, true)
	if got := r.Effort(at(907)).Worked; got != 207*time.Millisecond {
		t.Errorf("it worked for %v, want 207ms", got)
	}
}

func TestABatchSharesItsStep(t *testing.T) {
	r, now := upReplica("a"), time.Unix(1e9, 0)
	for range 4 {
		r.Start(now, 1000, 0, true)
	}
	before := r.Effort(now)
	now = now.Add(time.Second)
	if prefill, decode := r.TokenTimes(now, before); prefill != 0 || decode != 0 {
		t.Errorf("assumed speeds were given as measured: %v, %v", prefill, decode)
	}
	r.speed = speed{pace: pace{prefill: 50e-6, step: 0.016, context: 1e-6}, evidence: 1}
	prefill, decode := r.TokenTimes(now, before)
	if prefill.Round(time.Microsecond) != 50*time.Microsecond || decode.Round(time.Microsecond) != 5*time.Millisecond {
		t.Errorf("got %v and %v, want 50µs and a quarter of 20ms", prefill, decode)
	}
}
