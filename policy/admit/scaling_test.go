package admit

import (
	"testing"
	"time"
)

func TestDesiredReplicasRiseAtOnceAndFallLate(t *testing.T) {
	var s Scaler
	s.Answered(100 * time.Millisecond)
	at, replicas := 0, 2
	offer := func(perSecond, seconds int) int {
		for range seconds {
			at++
			for range perSecond {
				s.Arrived(second(at), 1)
			}
			s.Update(second(at), replicas)
		}
		return s.Desired()
	}
	if quiet, busy := offer(5, 60), offer(100, 60); quiet != 2 || busy != 4 {
		t.Errorf("it wants %d when quiet and %d when busy", quiet, busy)
	}
	replicas = 20
	if busy, soon, later := offer(100, 120), offer(20, 240), offer(20, 600); busy != 14 || soon != 14 || later != 3 {
		t.Errorf("it wants %d, then %d, then %d", busy, soon, later)
	}
}

func TestDesiredReplicasHoldThroughAnOutage(t *testing.T) {
	var s Scaler
	s.Answered(time.Second)
	s.Update(second(0), 8)
	for at := range 900 {
		for range 10 {
			s.Arrived(second(at), 1)
		}
		s.Update(second(at), 1)
	}
	if got := s.Desired(); got != 8 {
		t.Errorf("with one of 8 replicas left and work for 10, it wants %d", got)
	}
}
