// Package fairmap is a map of bounded size that teams share.
//
// When it is full, it evicts from the team that holds the most. So a team can use
// all that the others leave, and can never push another below an equal share.
package fairmap

import (
	"container/list"
	"iter"
	"slices"
	"sync"
)

// Map keeps each team's entries apart from all others. The zero value is ready,
// and safe for concurrent use.
type Map[K comparable, V any] struct {
	mu     sync.RWMutex
	byTeam map[string]*share[K, V]
	shares []*share[K, V]
	size   int
}

// share is one team's entries.
type share[K comparable, V any] struct {
	team    string
	entries map[K]*list.Element
	order   list.List // of *entry, the oldest first
	size    int
}

type entry[K comparable, V any] struct {
	key   K
	value V
	size  int
}

// Limits bound a Map.
type Limits struct {
	Size        int // the most that the entries' sizes may add up to
	TeamEntries int // the most entries that one team may have; 0 is no limit
}

// Get returns a team's value for a key. Reading an entry does not delay its eviction.
func (m *Map[K, V]) Get(team string, key K) (value V, found bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if own := m.byTeam[team]; own != nil {
		if element := own.entries[key]; element != nil {
			return element.Value.(*entry[K, V]).value, true
		}
	}
	return value, false
}

// Values yields a team's values, the oldest first. The loop must not change the Map.
func (m *Map[K, V]) Values(team string) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.mu.RLock()
		defer m.mu.RUnlock()
		if own := m.byTeam[team]; own != nil {
			for element := own.order.Front(); element != nil && yield(element.Value.(*entry[K, V]).value); {
				element = element.Next()
			}
		}
	}
}

// Size returns the sum of the entries' sizes.
func (m *Map[K, V]) Size() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.size
}

// Put stores a value as the team's newest, and evicts the oldest ones that no longer fit.
func (m *Map[K, V]) Put(team string, key K, value V, size int, limits Limits) {
	m.mu.Lock()
	defer m.mu.Unlock()
	own := m.shareLocked(team)
	replaced := own.entries[key]
	added := own.order.PushBack(&entry[K, V]{key, value, size})
	own.size, m.size = own.size+size, m.size+size
	if replaced != nil {
		m.removeLocked(own, replaced)
	}
	own.entries[key] = added
	if limits.TeamEntries > 0 && own.order.Len() > limits.TeamEntries {
		m.removeLocked(own, own.order.Front())
	}
	for m.size > limits.Size {
		largest := slices.MaxFunc(m.shares, func(a, b *share[K, V]) int { return a.size - b.size })
		m.removeLocked(largest, largest.order.Front())
	}
}

func (m *Map[K, V]) shareLocked(team string) *share[K, V] {
	if own := m.byTeam[team]; own != nil {
		return own
	}
	if m.byTeam == nil {
		m.byTeam = map[string]*share[K, V]{}
	}
	own := &share[K, V]{team: team, entries: map[K]*list.Element{}}
	m.byTeam[team], m.shares = own, append(m.shares, own)
	return own
}

func (m *Map[K, V]) removeLocked(from *share[K, V], element *list.Element) {
	removed := from.order.Remove(element).(*entry[K, V])
	delete(from.entries, removed.key)
	from.size, m.size = from.size-removed.size, m.size-removed.size
	if from.order.Len() == 0 {
		delete(m.byTeam, from.team)
		m.shares = slices.DeleteFunc(m.shares, func(s *share[K, V]) bool { return s == from })
	}
}
