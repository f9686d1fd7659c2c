package cache

import (
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	// Prompts of one family differ in at most so many lines.
	mostChangedLines = 8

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
			t.hashes = append(t.hashes, xxhash.Sum64(line))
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

func (t *systemText) size() int { return cap(t.escaped) + 8*cap(t.hashes) + familyOverhead }

func (t *systemText) distance(other *systemText) (n int) {
	for i, word := range t.sketch {
		n += bits.OnesCount64(word ^ other.sketch[i])
	}
	return n
}

// without returns the first few of the lines that other lacks, and the bytes of those that it has.
func (t *systemText) without(other *systemText) (lines []string, shared int) {
	for line := range splitLines(t.escaped) {
		if _, found := slices.BinarySearch(other.hashes, xxhash.Sum64(line)); found {
			shared += len(line)
		} else if len(lines) <= mostChangedLines && !isBlank(line) {
			lines = append(lines, string(unescape(line)))
		}
	}
	return lines, shared
}

// count returns how many of the text's lines match a pattern.
func (t *systemText) count(p Pattern) (n int) {
	for line := range splitLines(t.escaped) {
		if indexOfMatch([]Pattern{p}, line) == 0 {
			n++
		}
	}
	return n
}

// systemDiff is how a system text differs from an earlier one.
type systemDiff struct {
	changes []lineChange // the lines that are in both, with other values
	gone    []string     // the lines that only the earlier has
	buried  bool         // a time, number or id has changed inside a paragraph
	kin     bool         // they are equal but for a few short lines, or for such values
	similar bool         // they have at least half in common
}

func compareSystems(was, now *systemText) systemDiff {
	added, shared := now.without(was)
	removed, _ := was.without(now)
	common := max(shared, commonEnds(was.escaped, now.escaped))
	diff := systemDiff{similar: common > 0 && 2*common >= min(len(was.escaped), len(now.escaped))}
	if len(added) > mostChangedLines || len(removed) > mostChangedLines {
		return diff
	}
	var reworded []string
	for _, line := range added {
		pattern := mask(line)
		i := slices.IndexFunc(removed, func(old string) bool { return slices.Equal(mask(old).Fixed, pattern.Fixed) })
		switch {
		case i < 0 || len(pattern.Slots) == 0:
			reworded = append(reworded, line)
			continue
		case len(line) > longestLine:
			diff.buried = true
		default:
			diff.changes = append(diff.changes, lineChange{pattern: pattern, was: removed[i], now: line, alone: shared > 0 && now.count(pattern) == 1})
		}
		removed = slices.Delete(removed, i, i+1)
	}
	isLong := func(line string) bool { return len(line) > longestLine }
	if len(reworded)+len(removed) > 0 && shared == 0 || slices.ContainsFunc(reworded, isLong) || slices.ContainsFunc(removed, isLong) {
		return systemDiff{similar: diff.similar}
	}
	for _, line := range reworded {
		for i, old := range removed {
			if pattern, ok := sharedLabel(old, line); ok {
				diff.changes = append(diff.changes, lineChange{pattern: pattern, was: old, now: line})
				removed = slices.Delete(removed, i, i+1)
				break
			}
		}
	}
	diff.kin = diff.similar || len(reworded)+len(removed) == 0
	if !diff.kin {
		return systemDiff{}
	}
	diff.similar, diff.gone = true, removed
	return diff
}

// commonEnds returns how many bytes two texts share at their starts and ends.
func commonEnds(a, b []byte) int {
	start, end := commonPrefix(a, b), 0
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}

func commonPrefix[T string | []byte](a, b T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// plainlyVolatile reports whether one change shows that a line carries a value,
// and is not an instruction that somebody has edited.
func (c *lineChange) plainlyVolatile() bool {
	if c.pattern.Slots[0] != SlotText {
		return true
	}
	const mostWords = 4
	label := c.pattern.Fixed[0]
	return endsInKey(label) && len(strings.Fields(c.now[len(label):])) <= mostWords
}

// family is the system prompts of one team that are equal but for a few lines:
// a template, as far as the gateway can see it.
type family struct {
	id     uint32
	team   string
	latest systemText // which is never changed, only replaced
	change blame      // how its latest two members differ
}

// families keeps the most recently changed families, within bounds.
type families struct {
	byTeam map[string][]*family // oldest first
	recent *simplelru.LRU[uint32, *family]
	bytes  int
	lastID uint32
}

func newFamilies() *families {
	fs := &families{byTeam: map[string][]*family{}}
	fs.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ uint32, f *family) { // fails only for a size below 1
		fs.bytes -= f.latest.size()
		fs.unlist(f)
	})
	return fs
}

func (fs *families) unlist(f *family) {
	if fs.byTeam[f.team] = slices.DeleteFunc(fs.byTeam[f.team], func(other *family) bool { return other == f }); len(fs.byTeam[f.team]) == 0 {
		delete(fs.byTeam, f.team)
	}
}

// closest returns a copy of the team's family that is most like the text, if it has any.
func (fs *families) closest(team string, text *systemText) (closest family, found bool) {
	least := math.MaxInt
	for _, f := range fs.byTeam[team] {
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
	fs.byTeam[f.team] = append(fs.byTeam[f.team], f)
	if own := fs.byTeam[f.team]; len(own) > mostFamilies {
		fs.recent.Remove(own[0].id)
	}
	for fs.bytes += f.latest.size(); fs.bytes > familyBytes; {
		fs.recent.RemoveOldest()
	}
}
