package observe

import (
	"sync"
	"time"
)

// table holds sums by their labels. The zero value is ready.
type table[Labels comparable, Sums any] struct {
	mu   sync.Mutex
	rows map[Labels]*row[Labels, Sums]
}

type row[Labels comparable, Sums any] struct {
	labels      Labels
	sums        Sums
	first, last time.Time // when it was first and last added to
}

// add changes a row under the table's lock. It allocates only if the row is new.
func (t *table[Labels, Sums]) add(labels Labels, now time.Time, change func(*Sums)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[labels]
	if r == nil {
		if t.rows == nil {
			t.rows = map[Labels]*row[Labels, Sums]{}
		}
		r = &row[Labels, Sums]{labels: labels, first: now}
		t.rows[labels] = r
	}
	r.last = now
	change(&r.sums)
}

// snapshot copies the rows, so that requests wait only for the copy and not for a whole export.
func (t *table[Labels, Sums]) snapshot() []row[Labels, Sums] {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([]row[Labels, Sums], 0, len(t.rows))
	for _, r := range t.rows {
		rows = append(rows, *r)
	}
	return rows
}

// prune removes the rows that have been idle since a time, unless they are still wanted.
func (t *table[Labels, Sums]) prune(idleSince time.Time, wanted func(Labels) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for labels, r := range t.rows {
		if r.last.Before(idleSince) && !wanted(labels) {
			delete(t.rows, labels)
		}
	}
}

// maxBounds is the largest number of bucket bounds that any histogram has.
const maxBounds = 16

// histogram counts values in the buckets of a metric.
type histogram struct {
	buckets [maxBounds + 1]uint64
	count   uint64
	sum     float64
}

func (h *histogram) add(of *metric, value float64) {
	i := 0
	for i < len(of.bounds) && value > of.bounds[i] {
		i++
	}
	h.buckets[i]++
	h.count++
	h.sum += value
}
