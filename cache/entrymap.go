package cache

import "math/bits"

// entryMap maps the hashes of blocks to their entries in an Index. It is
// seldom in the processor's cache, and a lookup reads one cache line where Go's map would read three.
//
// It uses linear probing. A slot holds the top bits of a hash above an entry's number, or 0 if it is empty.
type entryMap struct {
	slots []uint64
	shift int // hash >> shift is the first slot to probe
	len   int

	warmed uint64 // keeps the compiler from dropping the reads of warm
}

// entryBits is enough to number mostEntries, and the entries of one more prompt.
const (
	entryBits = 20
	entryMask = 1<<entryBits - 1
)

func newEntryMap() entryMap { return entryMapOf(64) }

func entryMapOf(slots int) entryMap {
	return entryMap{slots: make([]uint64, slots), shift: bits.LeadingZeros64(uint64(slots - 1))}
}

// spread remixes a hash, in case hashes have alike top bits, and clears the entry's bits.
func spread(hash uint64) uint64 { return (hash ^ hash>>32) * 0x9E3779B97F4A7C15 &^ entryMask }

// locate returns the slot that has a key, or else the empty one where it belongs.
func (m *entryMap) locate(key uint64) int {
	i := int(key >> m.shift)
	for m.slots[i] != 0 && m.slots[i]&^entryMask != key {
		i = m.next(i)
	}
	return i
}

func (m *entryMap) next(i int) int { return (i + 1) & (len(m.slots) - 1) }

// find returns 0 for a hash that is not there.
func (m *entryMap) find(hash uint64) int32 { return int32(m.slots[m.locate(spread(hash))] & entryMask) }

// warm has the processor fetch a hash's slot. Called for many in a row, it fetches them all at once.
func (m *entryMap) warm(hash uint64) { m.warmed += m.slots[spread(hash)>>m.shift] }

// put adds a hash that is not there.
func (m *entryMap) put(hash uint64, entry int32) {
	m.len++
	if 2*m.len > len(m.slots) {
		larger := entryMapOf(2 * len(m.slots))
		for _, slot := range m.slots {
			if slot != 0 {
				larger.slots[larger.locate(slot&^entryMask)] = slot
			}
		}
		m.slots, m.shift = larger.slots, larger.shift
	}
	key := spread(hash)
	m.slots[m.locate(key)] = key | uint64(entry)
}

// remove takes out a hash that is there, and moves back the slots that had stepped past it.
func (m *entryMap) remove(hash uint64) {
	hole, mask := m.locate(spread(hash)), len(m.slots)-1
	for i := m.next(hole); m.slots[i] != 0; i = m.next(i) {
		if first := int(m.slots[i] >> m.shift); (i-first)&mask >= (i-hole)&mask {
			m.slots[hole], hole = m.slots[i], i
		}
	}
	m.slots[hole] = 0
	m.len--
}
