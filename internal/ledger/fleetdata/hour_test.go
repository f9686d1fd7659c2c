package fleetdata_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/ledgertest"
	"github.com/sluice-gateway/sluice/meter"
)

func TestMain(m *testing.M) { ledgertest.Main(m) }

var check = ledgertest.Check

func minutesOf(backend string, minutes int) fleetdata.ReplicaHour {
	length := time.Duration(minutes) * time.Minute
	return fleetdata.ReplicaHour{
		Start: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC), Backend: backend, Models: []string{"m"},
		GPUs: 3.0 / 7, PerGPUHour: new(meter.USD(3.3e9)), Allocated: length, Busy: fleetdata.Gauge{Seen: length, Used: length / 2},
	}
}

func TestAnHourAddsUpOverRestartsAndLocks(t *testing.T) {
	dir := t.TempDir()
	run := func(parts ...fleetdata.ReplicaHour) {
		s := ledgertest.StoreIn(t, dir)
		s.AddReplicaHours(parts)
		check(t, s.Close(t.Context()))
	}
	run(minutesOf("a", 1), minutesOf("b", 5), minutesOf("a", 2))
	lock := ledgertest.Outsider(t, dir, "BEGIN IMMEDIATE")
	run(minutesOf("a", 4))

	s := ledgertest.StoreIn(t, dir)
	s.AddReplicaHours([]fleetdata.ReplicaHour{minutesOf("a", 8)})
	ledgertest.Eventually(t, "the lock is noticed", func() bool { return len(s.Health().Problems) > 0 })
	s.AddReplicaHours([]fleetdata.ReplicaHour{minutesOf("a", 16)})
	check(t, lock.Close())
	check(t, s.Close(t.Context()))
	run()

	got, err := fleetdata.ReplicaHours.All(t.Context(), ledgertest.ReaderIn(t, dir).DB())
	check(t, err)
	if want := []fleetdata.ReplicaHour{minutesOf("a", 31), minutesOf("b", 5)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAnHourKeepsItsCostWhenSettingsChange(t *testing.T) {
	const quarter = 15 * time.Minute
	hour := fleetdata.ReplicaHour{Allocated: quarter}.
		Plus(fleetdata.ReplicaHour{Allocated: quarter, GPUs: 2, PerGPUHour: new(meter.USD(2e9)), Purchase: fleetdata.Spot, Models: []string{"b"}}).
		Plus(fleetdata.ReplicaHour{Allocated: quarter, GPUs: 4, PerGPUHour: new(meter.USD(5e9)), Purchase: fleetdata.Committed, Models: []string{"a", "b"}}).
		Plus(fleetdata.ReplicaHour{Allocated: quarter, GPUs: 2, Purchase: fleetdata.Committed})
	// $1 and $5 over two GPU hours.
	want := fleetdata.ReplicaHour{Allocated: time.Hour, GPUs: 2, PerGPUHour: new(meter.USD(3e9)), Purchase: fleetdata.Committed, Models: []string{"a", "b"}}
	if !reflect.DeepEqual(hour, want) {
		t.Errorf("got %+v at %v", hour, hour.PerGPUHour)
	}
}

func TestATokensTimeIsAllTimeOverAllTokens(t *testing.T) {
	hour := fleetdata.ReplicaHour{Timed: time.Second, DecodePerToken: 10 * time.Millisecond}.
		Plus(fleetdata.ReplicaHour{}).
		Plus(fleetdata.ReplicaHour{Timed: 3 * time.Second, DecodePerToken: 2 * time.Millisecond})
	if want := 4 * time.Second / 1600; hour.DecodePerToken != want {
		t.Errorf("got %v, want %v", hour.DecodePerToken, want)
	}
}
func TestTimeThatSeveralGatewaysWatchCountsOnce(t *testing.T) {
	t.Parallel()
	stores := ledgertest.StartTogether(t)
	const m = time.Minute
	// The first dies, the second joins late and is restarted, and the third is heard from last.
	for i, parts := range [][]fleetdata.ReplicaHour{{ledgertest.Watched(0, 20*m)}, {ledgertest.Watched(10*m, 30*m), ledgertest.Watched(40*m, 50*m)}, {ledgertest.Watched(25*m, 45*m)}} {
		stores[i].AddReplicaHours(parts)
	}
	stores[0].AddReplicaHours([]fleetdata.ReplicaHour{ledgertest.Watched(55*m, 60*m)})
	for _, s := range stores {
		check(t, s.CatchUp(t.Context()))
	}
	got, err := fleetdata.ReplicaHours.All(t.Context(), stores[0].Reader().DB())
	if err != nil || len(got) != 1 || got[0].Allocated.Round(time.Millisecond) != 55*m || got[0].Busy.Used.Round(time.Millisecond) != 55*m/2 || len(got[0].Covered) != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}
