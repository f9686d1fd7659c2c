package diagnose

import "github.com/sluice-gateway/sluice/cache"

// ways is how many entries a key may choose among.
const ways = 4

// table is a map of fixed size that forgets what has been used least recently.
// With a V that has no pointers, the garbage collector need not walk it. Keys
// must be well-mixed hashes.
//
// Half of it is shared out equally among the teams. A team that holds less than
// its share of that half does not lose entries to one that floods the table.
type table[V any] struct {
	sets []tableSet[V]
	held []int // by teamNumber, how many entries each team has

	warmed uint64 // keeps the compiler from dropping the reads of warm
}

// tableSet keeps its keys together, so that a lookup which misses reads little memory.
type tableSet[V any] struct {
	keys   [ways]uint64
	used   [ways]cache.Sequence
	teams  [ways]teamNumber
	values [ways]V
}

// teamNumber counts teams from 1. An empty entry has 0.
type teamNumber uint16

// access says which team uses an entry, and when.
type access struct {
	team teamNumber
	now  cache.Sequence
}

func newTable[V any](entries int) table[V] {
	return table[V]{sets: make([]tableSet[V], entries/ways), held: []int{entries}}
}

func (t *table[V]) setOf(key uint64) *tableSet[V] {
	return &t.sets[key>>32*uint64(len(t.sets))>>32]
}

// warm has the processor fetch a key's set. Called for many keys in a row, it fetches them all at once.
func (t *table[V]) warm(key uint64) {
	set := t.setOf(key)
	t.warmed += set.keys[0] + uint64(set.used[ways-1])
}

// peek returns the key's value, and changes nothing.
func (t *table[V]) peek(key uint64) (value V, found bool) {
	set := t.setOf(key)
	for i := range ways {
		if set.keys[i] == key {
			return set.values[i], true
		}
	}
	return value, false
}

// touch returns the key's value, which starts as the zero V if it was not found.
// The pointer is good until the next touch.
func (t *table[V]) touch(key uint64, by access) (value *V, found bool) {
	set := t.setOf(key)
	for i := range ways {
		if set.keys[i] == key {
			set.used[i] = by.now
			return &set.values[i], true
		}
	}
	for int(by.team) >= len(t.held) {
		t.held = append(t.held, 0)
	}
	i := t.victim(set, by)
	t.held[set.teams[i]]--
	t.held[by.team]++
	set.keys[i], set.used[i], set.teams[i], set.values[i] = key, by.now, by.team, *new(V)
	return &set.values[i], false
}

// victim returns the way to give up: the oldest that is not protected, or else the oldest.
func (t *table[V]) victim(set *tableSet[V], by access) int {
	const unprotected = 1 << 32 // more than any age
	half, teams := len(t.sets)*ways/2, len(t.held)-1
	var best uint64 // the age in the high bits, and the way in the low ones
	for i, team := range set.teams {
		age := uint64(by.now - set.used[i])
		if team == 0 || team == by.team || t.held[team]*teams > half {
			age += unprotected
		}
		best = max(best, age*ways+uint64(ways-1-i))
	}
	return int(ways - 1 - best%ways)
}

// swap stores a value, and returns the one that the key had.
func (t *table[V]) swap(key uint64, by access, value V) (old V, found bool) {
	at, found := t.touch(key, by)
	if found {
		old = *at
	}
	*at = value
	return old, found
}
