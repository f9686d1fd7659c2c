package admit

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

func TestTheLadderClimbsAtOnceAndComesDownSlowly(t *testing.T) {
	var l Ladder
	expect := func(at int, want policy.Level) {
		t.Helper()
		l.Relax(second(at))
		if got, _ := l.Level(); got != want {
			t.Errorf("at %d s it is at %s, want %s", at, got, want)
		}
	}
	if !l.Need(second(0), policy.Shed) || l.Need(second(10), policy.Trim) {
		t.Error("it did not climb exactly once")
	}
	expect(19, policy.Shed)
	expect(20, policy.Trim)
	expect(79, policy.Trim)
	expect(80, policy.Normal)
}

func TestSlackIsWhatTheObjectiveLeavesForWaiting(t *testing.T) {
	c := class("c", 0, 10*time.Second, 0)
	same(t, "after a tenth for safety and the startup", Slack(c, 2*time.Second), 7*time.Second)
	same(t, "with a very long prefill", Slack(c, time.Minute), 2500*time.Millisecond)
	c.MaxWait = time.Second
	same(t, "with a short max_wait", Slack(c, 0), time.Second)
	same(t, "with no objective", Slack(&config.Class{MaxWait: 10 * time.Second}, 0), 9*time.Second)
}

func TestLongerWaitsCallForHigherLevels(t *testing.T) {
	// The levels are delay, trim, downshift of a new conversation, and downshift of an ongoing one.
	for wait, want := range map[time.Duration][4]bool{
		5: {}, 20: {true}, 40: {true, true}, 60: {true, true, true}, 90: {true, true, true, true},
	} {
		p := PressureOf(wait, 100)
		same(t, wait.String(), [4]bool{p.CallsForDelay(), p.CallsForTrim(), p.CallsForDownshift(false), p.CallsForDownshift(true)}, want)
	}
}
