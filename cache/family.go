package cache

import (
	"math"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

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
	hashes  []uint64 // of its lines that are not blank, sorted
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

func lineHash(escaped []byte) uint64 { return xxhash.Sum64(trimEnd(escaped)) }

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
	space  uint64     // its team's
	latest systemText // which is never changed, only replaced
	change blame      // how its latest two members differ
}

// families keeps the most recently changed families, within bounds.
type families struct {
	byTeam map[uint64][]*family // oldest first
	recent *simplelru.LRU[uint32, *family]
	bytes  int
	lastID uint32
}

func newFamilies() *families {
	fs := &families{byTeam: map[uint64][]*family{}}
	fs.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ uint32, f *family) { // fails only for a size below 1
		fs.bytes -= f.latest.size()
		fs.unlist(f)
	})
	return fs
}

func (fs *families) unlist(f *family) {
	if fs.byTeam[f.space] = slices.DeleteFunc(fs.byTeam[f.space], func(other *family) bool { return other == f }); len(fs.byTeam[f.space]) == 0 {
		delete(fs.byTeam, f.space)
	}
}

// closest returns a copy of the team's family that is most like the text, if it has any.
func (fs *families) closest(space uint64, text *systemText) (closest family, found bool) {
	least := math.MaxInt
	for _, f := range fs.byTeam[space] {
		if distance := f.latest.distance(text); distance <= least {
			closest, least = *f, distance
		}
	}
	return closest, least < math.MaxInt
}

// put stores a family in place of the one with its id. One with no id is given one.
func (fs *families) put(f *family) {
	if f.id == 0 {
		fs.lastID = max(fs.lastID+1, 1)
		f.id = fs.lastID
	}
	fs.recent.Remove(f.id)
	fs.recent.Add(f.id, f)
	fs.byTeam[f.space] = append(fs.byTeam[f.space], f)
	if own := fs.byTeam[f.space]; len(own) > mostFamilies {
		fs.recent.Remove(own[0].id)
	}
	for fs.bytes += f.latest.size(); fs.bytes > familyBytes; {
		fs.recent.RemoveOldest()
	}
}
