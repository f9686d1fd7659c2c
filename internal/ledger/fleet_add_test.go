package ledger

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

func minutesOf(backend string, minutes int) ReplicaHour {
	length := time.Duration(minutes) * time.Minute
	return ReplicaHour{
		Start: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC), Backend: backend, Models: []string{"m"},
		GPUs: 3.0 / 7, PerGPUHour: new(meter.USD(3.3e9)), Allocated: length, Busy: Gauge{length, length / 2},
	}
}

func TestAnHourAddsUpOverRestartsAndLocks(t *testing.T) {
	dir := t.TempDir()
	run := func(parts ...ReplicaHour) {
		s := openStore(t, dir)
		s.AddReplicaHours(parts)
		check(t, s.Close(t.Context()))
	}
	run(minutesOf("a", 1), minutesOf("b", 5), minutesOf("a", 2))
	lock := outsider(t, dir, "BEGIN IMMEDIATE")
	run(minutesOf("a", 4))

	s := openStore(t, dir)
	s.AddReplicaHours([]ReplicaHour{minutesOf("a", 8)})
	eventually(t, "the lock is noticed", func() bool { return len(s.Health().Problems) > 0 })
	s.AddReplicaHours([]ReplicaHour{minutesOf("a", 16)})
	check(t, lock.Close())
	check(t, s.Close(t.Context()))
	run()

	got, err := ReplicaHours.Between(t.Context(), openReader(t, dir), time.Time{}, time.Time{})
	check(t, err)
	if want := []ReplicaHour{minutesOf("a", 31), minutesOf("b", 5)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAnHourKeepsItsCostWhenSettingsChange(t *testing.T) {
	const quarter = 15 * time.Minute
	hour := ReplicaHour{Allocated: quarter}.
		Plus(ReplicaHour{Allocated: quarter, GPUs: 2, PerGPUHour: new(meter.USD(2e9)), Purchase: Spot, Models: []string{"b"}}).
		Plus(ReplicaHour{Allocated: quarter, GPUs: 4, PerGPUHour: new(meter.USD(5e9)), Purchase: Committed, Models: []string{"a", "b"}}).
		Plus(ReplicaHour{Allocated: quarter, GPUs: 2, Purchase: Committed})
	// $1 and $5 over two GPU hours.
	want := ReplicaHour{Allocated: time.Hour, GPUs: 2, PerGPUHour: new(meter.USD(3e9)), Purchase: Committed, Models: []string{"a", "b"}}
	if !reflect.DeepEqual(hour, want) {
		t.Errorf("got %+v at %v", hour, hour.PerGPUHour)
	}
}

func TestATokensTimeIsAllTimeOverAllTokens(t *testing.T) {
	hour := ReplicaHour{Timed: time.Second, DecodePerToken: 10 * time.Millisecond}.
		Plus(ReplicaHour{}).
		Plus(ReplicaHour{Timed: 3 * time.Second, DecodePerToken: 2 * time.Millisecond})
	if want := 4 * time.Second / 1600; hour.DecodePerToken != want {
		t.Errorf("got %v, want %v", hour.DecodePerToken, want)
	}
}
