package policy

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Place is what decides a request's turn, and the room that it takes meanwhile.
type Place struct {
	Priority int
	Arrival  time.Time
	Bytes    int
}

// Compare is negative if p goes before other: by priority, then by arrival.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(other.Priority, p.Priority), p.Arrival.Compare(other.Arrival))
}

// Waiter is a request that can wait in a Queue.
type Waiter interface {
	comparable
	Place() Place
}

// Queue holds waiting requests in the order of their turns, within bounds. It
// is not safe for concurrent use.
type Queue[W Waiter] struct {
	MaxLen, MaxBytes int

	waiters []W
	bytes   int
}

// Len returns the number of requests that wait.
func (q *Queue[W]) Len() int { return len(q.waiters) }

// All yields the waiters in the order of their turns. The Queue must not change meanwhile.
func (q *Queue[W]) All() iter.Seq[W] { return slices.Values(q.waiters) }

// Push adds w, and returns those for whom there is no longer room: the last in
// line, or w alone if it would not fit even without all those behind it.
func (q *Queue[W]) Push(w W) (refused []W) {
	place := w.Place()
	at := q.search(place)
	keep, bytes := len(q.waiters), q.bytes+place.Bytes
	for keep+1 > q.MaxLen || bytes > q.MaxBytes {
		if keep == at {
			return []W{w}
		}
		keep--
		bytes -= q.waiters[keep].Place().Bytes
	}
	refused = slices.Clone(q.waiters[keep:])
	clear(q.waiters[keep:])
	q.waiters, q.bytes = slices.Insert(q.waiters[:keep], at, w), bytes
	return refused
}

// Remove takes w out, and reports whether it was there.
func (q *Queue[W]) Remove(w W) bool {
	place := w.Place()
	for at := q.search(place) - 1; at >= 0 && q.waiters[at].Place().Compare(place) == 0; at-- {
		if q.waiters[at] != w {
			continue
		}
		if at == 0 { // the usual case, which need not move the rest
			clear(q.waiters[:1])
			q.waiters = q.waiters[1:]
		} else {
			q.waiters = slices.Delete(q.waiters, at, at+1)
		}
		q.bytes -= place.Bytes
		return true
	}
	return false
}

// search returns the index of the first waiter that goes after place.
func (q *Queue[W]) search(place Place) int {
	at, _ := slices.BinarySearchFunc(q.waiters, place, func(w W, place Place) int {
		return cmp.Or(w.Place().Compare(place), -1)
	})
	return at
}
