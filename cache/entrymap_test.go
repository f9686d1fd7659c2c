package cache

import (
	"testing"

	"pgregory.net/rapid"
)

func TestEntryMapAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const hashes = 200
		m, want := newEntryMap(), map[uint64]int32{}
		for i, hash := range rapid.SliceOfN(rapid.Uint64Range(0, hashes), 300, 600).Draw(t, "toggled") {
			if want[hash] != 0 {
				m.remove(hash)
				delete(want, hash)
			} else {
				want[hash] = int32(i + 1)
				m.put(hash, want[hash])
			}
		}
		for hash := range uint64(hashes + 1) {
			if got := m.find(hash); got != want[hash] || m.len != len(want) {
				t.Fatalf("%d is at %d of %d, want %d of %d", hash, got, m.len, want[hash], len(want))
			}
		}
	})
}
