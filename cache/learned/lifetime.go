package learned

import (
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/internal/hashing"
)

// turnTable remembers what each open conversation's texts were on its last turn, as hashes in fixed memory.
type turnTable struct {
	mu    sync.Mutex
	turns [1 << 13]lastTurn
}

type lastTurn struct {
	key     uint64
	opening uint64
	residue uint64
	use     *use // of the template that it had, or nil
	values  [induce.MostSlots]uint16
}

// note compares a text with the same one on the conversation's previous turn, and counts which
// values have changed. It reports whether the text has changed in a way that no template mends.
func (tt *turnTable) note(team *Team, text *Text, turn *Turn, e *entry, values []induce.Span, residue uint64) (rewritten bool) {
	if e == nil && text.Source != UserMessage {
		return false
	}
	place := hashing.Mix(hashing.Mix(team.hash, xxhash.Sum64String(string(text.Source))), text.Key)
	now := lastTurn{key: hashing.Mix(place, turn.Link), opening: hashing.Mix(turn.Opening, text.Answer), residue: residue}
	if e != nil {
		now.use = e.use
		for i, value := range values {
			now.values[i] = uint16(xxhash.Sum64(value.In(text.Bytes)))
		}
	}
	previous := hashing.Mix(place, turn.Previous)

	tt.mu.Lock()
	before := tt.turns[previous%uint64(len(tt.turns))]
	if text.Settled {
		tt.turns[now.key%uint64(len(tt.turns))] = now
	}
	// When old turns are dropped, another message stands in this one's place, with another answer.
	slid := text.Source == UserMessage && before.opening != now.opening
	follows := turn.Previous != 0 && before.key == previous && !slid
	revise := follows && e != nil && before.use == e.use && e.use.lifetimes.count(&before.values, &now.values, e.Template)
	tt.mu.Unlock()

	if revise {
		team.library.submit(&sample{team: team, turn: *turn, revise: e.ID})
	}
	return follows && before.residue != residue
}

// lifetimes counts how often each of a template's values changes from one turn to the next. The turnTable's lock guards it.
type lifetimes struct {
	turns   int
	changes [induce.MostSlots]int
}

// count takes in one pair of turns, and reports whether the template's lifetimes are now out of date.
func (l *lifetimes) count(before, now *[induce.MostSlots]uint16, t *Template) bool {
	const remembered = 256
	if l.turns == remembered {
		l.turns /= 2
		for i := range l.changes {
			l.changes[i] /= 2
		}
	}
	l.turns++
	for i := range t.Slots {
		if before[i] != now[i] {
			l.changes[i]++
		}
	}
	return l.perRequest(t) != t.PerRequest
}

// perRequest says which values belong at the end of the conversation. There a value costs the last turn
// again on every request. Near the start it costs the whole history, but only when it changes.
// The two thresholds are far apart, so that a value does not go back and forth.
func (l *lifetimes) perRequest(t *Template) uint32 {
	bits := t.PerRequest
	for i := range t.Slots {
		switch changes := l.changes[i]; {
		case changes >= 2 && 4*changes >= l.turns:
			bits |= 1 << i
		case l.turns >= 32 && 16*changes < l.turns:
			bits &^= 1 << i
		}
	}
	return bits
}
