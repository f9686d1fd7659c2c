package admit

import (
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

var noon = time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func class(name string, priority int, ttft, tbt time.Duration) *config.Class {
	c := &config.Class{Name: name, Priority: priority, MaxWait: time.Minute}
	c.SLO.TTFT, c.SLO.TBT = ttft, tbt
	return c
}

func TestAMarginIsLeftForAHigherClassWhileItIsInUse(t *testing.T) {
	const ms = time.Millisecond
	own := class("standard", 1, 10*time.Second, 0)
	higher := &Demand{Class: class("interactive", 2, time.Second, 50*ms)}
	higher.Arrived(noon, 1)
	higher.Answered(time.Second, 100*ms, 30)
	marginAt := func(now time.Time, prefill time.Duration) (m Margin, blocks bool) {
		m = MarginFor(own, 200)
		blocks = m.LeaveFor(now, higher, own, Forecast{Prefill: prefill, Step: 10 * ms})
		return m, blocks
	}

	m, blocks := marginAt(second(1), 900*ms)
	same(t, "in use", m, Margin{Backlog: 300 * ms, Total: 680 * ms, TBT: 50 * ms, Output: 20, Yields: true, Contested: true, Spare: 200 * ms})
	same(t, "a prefill that just fits blocks it", blocks, false)
	_, blocks = marginAt(second(1), 901*ms)
	same(t, "a longer one blocks it", blocks, true)

	m, _ = marginAt(second(60), 0)
	same(t, "out of use", m, Margin{Backlog: 3 * time.Second, Output: 200})

	own.Background = true
	m, blocks = marginAt(second(60), time.Minute)
	same(t, "out of use, above a background class", m, Margin{Backlog: 300 * ms, TBT: 50 * ms, Output: 20, Yields: true})
	same(t, "that blocks it", blocks, false)
}

func TestSlotsAreKeptForWhatRemainsOfAReserve(t *testing.T) {
	d := &Demand{Class: &config.Class{Reserve: 0.3}}
	for inFlight, want := range map[int]int{0: 3, 2: 1, 5: 0} {
		d.InFlight = inFlight
		same(t, "slots kept of 10", d.SlotsToKeep(noon, 10, 0), want)
	}
}

func TestFewerSlotsAreKeptForAnObjectiveWhereTheyComeFreeQuickly(t *testing.T) {
	d := &Demand{Class: class("interactive", 2, time.Second, 0)}
	d.Arrived(noon, 10)
	d.Answered(4*time.Second, 0, 100)
	if slow, quick := d.SlotsToKeep(noon, 100, 3), d.SlotsToKeep(noon, 100, 50); slow < 10 || quick != 0 {
		t.Errorf("it keeps %d slots when 3 come free in a second, and %d when 50 do", slow, quick)
	}
}

func TestAWarmCacheIsWorthALimitedWait(t *testing.T) {
	same(t, "7 times the saving", WaitsForCache(7*time.Second, time.Second, time.Minute), true)
	same(t, "9 times the saving", WaitsForCache(9*time.Second, time.Second, time.Minute), false)
	same(t, "over half the slack", WaitsForCache(2*time.Second, time.Second, 3*time.Second), false)

	same(t, "short of time, and much is saved", Shortage{Reason: NoPace}.Overridable(1000, 3000), true)
	same(t, "short of time, and little is saved", Shortage{Reason: NoPrefill}.Overridable(1000, 5000), false)
	same(t, "short of slots", Shortage{Reason: NoSlot}.Overridable(1000, 0), false)
}
