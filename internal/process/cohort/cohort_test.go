//go:build !nocohort

package cohort

import "testing"

func TestARequestYieldsOnlyWhileOthersAreReady(t *testing.T) {
	defer func(original func()) { yield = original }(yield)
	yieldsOf := func(othersAreReady bool) (n int) {
		skipUntil.Store(0)
		yield = func() {
			n++
			if othersAreReady {
				calls.Add(1)
			}
		}
		for range 320 {
			Yield()
		}
		return n
	}
	if busy, alone := yieldsOf(true), yieldsOf(false); busy != 320 || alone > 11 {
		t.Errorf("of 320 calls, %d yielded beside other requests and %d alone; want all, and one in 31", busy, alone)
	}
}
