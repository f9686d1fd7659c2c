package cache

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/internal/fairmap"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	mostFamilies   = 256      // for each team
	familyBytes    = 16 << 20 // for all teams
	longestSystem  = familyBytes / 32
	familyOverhead = 512
)

// systemText is all of a prompt's leading system text, with a sketch to compare it by.
type systemText struct {
	escaped []byte
	hashes  []uint64 // the hashes of its lines that are not blank, sorted
	// sketch has a bit for each line and for each end of the text. Texts that
	// differ in few bits differ in few lines.
	sketch [16]uint64
}

func readSystemText(messages []wire.Message) (t systemText) {
	for i := range messages {
		t.escaped = slices.Grow(t.escaped, min(messages[i].TextBytes(), longestSystem))
		for part := range messages[i].Parts() {
			if len(t.escaped)+part.Text.Len() > longestSystem {
				return systemText{}
			}
			if len(t.escaped) > 0 {
				t.escaped = append(t.escaped, lineBreak...)
			}
			t.escaped = append(t.escaped, part.Escaped()...)
		}
	}
	for line := range splitLines(t.escaped) {
		if !isBlank(line) {
			t.hashes = append(t.hashes, lineHash(line))
		}
	}
	slices.Sort(t.hashes)
	const tip = 24
	ends := []uint64{xxhash.Sum64(t.escaped[:min(len(t.escaped), tip)]), ^xxhash.Sum64(t.escaped[max(len(t.escaped)-tip, 0):])}
	for _, hash := range append(ends, t.hashes...) {
		t.sketch[hash>>6%uint64(len(t.sketch))] ^= 1 << (hash % 64)
	}
	return t
}

// lineHash is a variable so that a test can count the work on a system text.
var lineHash = func(escaped []byte) uint64 { return xxhash.Sum64(trimEnd(escaped)) }

func (t *systemText) has(line []byte) bool {
	_, found := slices.BinarySearch(t.hashes, lineHash(line))
	return found
}

func (t *systemText) size() int { return cap(t.escaped) + 8*cap(t.hashes) + familyOverhead }

func (t *systemText) distance(other *systemText) (n int) {
	for i, word := range t.sketch {
		n += bits.OnesCount64(word ^ other.sketch[i])
	}
	return n
}

// family is the system prompts of one team that are equal but for a few lines:
// a template, as far as the gateway can see it.
type family struct {
	id     uint32
	scope  uint64       // see SystemPrompt.Scope
	latest systemText   // its latest member, which is never changed
	change SystemChange // how its latest two members differ
}

// families keeps each team's most recently changed families, within bounds. It is safe for concurrent use.
type families struct {
	fairmap.Map[uint32, *family]
	lastID atomic.Uint32
}

// closest returns the team's family that is most like the text, or nil if it has none.
func (fs *families) closest(team string, scope uint64, text *systemText) (closest *family) {
	least := math.MaxInt
	for f := range fs.Values(team) {
		if distance := f.latest.distance(text); f.scope == scope && distance <= least {
			closest, least = f, distance
		}
	}
	return closest
}

// put stores a family in place of the one with its id. One with no id is given one.
func (fs *families) put(team string, f *family) {
	for f.id == 0 {
		f.id = fs.lastID.Add(1)
	}
	fs.Put(team, f.id, f, f.latest.size(), fairmap.Limits{Size: familyBytes, TeamEntries: mostFamilies})
}
