package virtual

import (
	"container/heap"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
)

var epoch = time.Unix(0, 0)

// agenda is a clock.Clock on virtual time, which passes only by jumping to the
// next timer. It is for one goroutine, and its zero value is ready.
type agenda struct {
	elapsed time.Duration
	pending timerHeap
	sets    uint64 // how many times a timer has been set
}

func (a *agenda) Now() time.Time { return epoch.Add(a.elapsed) }

func (a *agenda) AfterFunc(d time.Duration, f func()) clock.Timer {
	t := a.newTimer(f)
	t.Reset(d)
	return t
}

// newTimer returns a timer that is not set.
func (a *agenda) newTimer(f func()) *timer { return &timer{agenda: a, call: f, index: notPending} }

// advance jumps to the next timer and calls its function. It reports false if no timer is set.
func (a *agenda) advance() bool {
	if len(a.pending) == 0 {
		return false
	}
	next := heap.Pop(&a.pending).(*timer)
	a.elapsed = next.due
	next.call()
	return true
}

const notPending = -1

type timer struct {
	agenda *agenda
	call   func()
	due    time.Duration
	serial uint64 // timers that are due together fire in the order in which they were set
	index  int    // its position in the heap
}

func (t *timer) isSet() bool { return t.index != notPending }

func (t *timer) Reset(d time.Duration) bool {
	wasSet, a := t.Stop(), t.agenda
	a.sets++
	t.due, t.serial = a.elapsed+max(d, 0), a.sets
	heap.Push(&a.pending, t)
	return wasSet
}

func (t *timer) Stop() bool {
	if !t.isSet() {
		return false
	}
	heap.Remove(&t.agenda.pending, t.index)
	return true
}

// timerHeap implements heap.Interface, with the soonest timer first.
type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].serial < h[j].serial
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	last.index = notPending
	return last
}
