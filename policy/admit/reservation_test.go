package admit

import "testing"

func TestAReservationLetsOnlyMuchSmallerRequestsBy(t *testing.T) {
	large, forSize := Contender{Uncached: 8000, Priority: 1}, Shortage{Reason: NoPrefill}
	var r Reservation
	r.Reserve(1, large, forSize)
	same(t, "a small request is excluded", r.Excludes(1, 999, 1), false)
	same(t, "a larger one is", r.Excludes(1, 1000, 1), true)
	same(t, "a small one of a lower class is", r.Excludes(1, 10, 0), true)
	same(t, "any is in the next round", r.Excludes(2, 8000, 0), false)

	r.Reserve(1, Contender{Uncached: 80_000}, forSize)
	same(t, "a later reservation keeps the first", r.Excludes(1, 1000, 1) && r.Excludes(1, 10, 0), true)

	r.Reserve(2, large, Shortage{Reason: NoSlot})
	same(t, "a wait for a slot excludes all", r.ExcludesAll(2), true)

	large.Overdue = true
	r.Reserve(3, large, forSize)
	same(t, "an overdue request excludes all", r.ExcludesAll(3), true)

	r.Reserve(4, large, Shortage{Reason: NoPrefill, UntilIdle: true})
	same(t, "a wait for an idle replica excludes a smaller request", r.Excludes(4, 5000, 0), false)
}
