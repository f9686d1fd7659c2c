package admit

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Entry is what decides a request's turn in a Queue.
type Entry struct {
	Class, Team string
	Priority    int
	Weight      float64 // its team's weight
	Arrival     time.Time
	Bytes       int // the memory that it takes while it waits
	Service     int // its estimated work: see Service
}

// Service weighs a request's work, as VTC does (arXiv 2401.00588).
func Service(uncached, output int) int { return uncached + 2*output }

// Waiter is a request that can wait in a Queue. Its Entry must not change meanwhile.
type Waiter interface {
	comparable
	Entry() *Entry
}

// Queue holds waiting requests in the order of their turns: by priority, then by
// the service that each team has had for its weight, then by arrival.
//
// A team that was not waiting starts level with the one last served, so it can
// neither save up turns nor be punished for using capacity that nobody wanted.
// The zero Queue is ready to use.
type Queue[W Waiter] struct {
	MaxLen, MaxBytes int

	flows      map[flowKey]*flow[W]
	active     []*flow[W]      // the flows that have waiters, in the order of their turns
	clocks     map[int]float64 // the virtual time of each priority: the service that its latest flow had received when its turn came
	len, bytes int
}

type flowKey struct{ class, team string }

// flow is one team's requests of one class.
type flow[W Waiter] struct {
	priority int
	weight   float64
	served   float64 // the service that it has had, divided by its weight
	waiters  []W     // in order of arrival
	service  int     // the sum over its waiters
	bytes    int
}

func (f *flow[W]) compare(other *flow[W]) int {
	return cmp.Or(cmp.Compare(other.priority, f.priority), cmp.Compare(f.served, other.served),
		f.waiters[0].Entry().Arrival.Compare(other.waiters[0].Entry().Arrival))
}

// Len returns the number of requests that wait.
func (q *Queue[W]) Len() int { return q.len }

// Flows yields the waiters of each team and class, by arrival, in the order of
// the first one's turn. The Queue must not change meanwhile.
func (q *Queue[W]) Flows() iter.Seq[[]W] {
	return func(yield func([]W) bool) {
		for _, f := range q.active {
			if !yield(f.waiters) {
				return
			}
		}
	}
}

// change lets edit alter an entry's flow, and then moves the flow to its new turn.
func (q *Queue[W]) change(entry *Entry, edit func(*flow[W])) {
	key := flowKey{entry.Class, entry.Team}
	f := q.flows[key]
	if f == nil {
		if q.flows == nil {
			q.flows, q.clocks = map[flowKey]*flow[W]{}, map[int]float64{}
		}
		f = new(flow[W])
		q.flows[key] = f
	}
	if len(f.waiters) > 0 {
		at := slices.Index(q.active, f)
		q.active = slices.Delete(q.active, at, at+1)
	} else {
		if f.priority != entry.Priority { // it is new, or a reload has moved its class
			f.priority, f.served = entry.Priority, 0
		}
		f.served = max(f.served, q.clocks[f.priority])
	}
	f.weight = entry.Weight
	edit(f)
	if len(f.waiters) > 0 {
		at, _ := slices.BinarySearchFunc(q.active, f, (*flow[W]).compare)
		q.active = slices.Insert(q.active, at, f)
	}
}

// Push adds w, even beyond the Queue's bounds.
func (q *Queue[W]) Push(w W) {
	entry := w.Entry()
	q.change(entry, func(f *flow[W]) {
		at := len(f.waiters)
		for at > 0 && f.waiters[at-1].Entry().Arrival.After(entry.Arrival) {
			at--
		}
		f.waiters = slices.Insert(f.waiters, at, w)
		q.account(f, entry, 1)
	})
}

func (q *Queue[W]) account(f *flow[W], entry *Entry, sign int) {
	f.service, f.bytes = f.service+sign*entry.Service, f.bytes+sign*entry.Bytes
	q.len, q.bytes = q.len+sign, q.bytes+sign*entry.Bytes
}

// Remove takes w out, and reports whether it was there.
func (q *Queue[W]) Remove(w W) (found bool) {
	entry := w.Entry()
	q.change(entry, func(f *flow[W]) {
		at, _ := slices.BinarySearchFunc(f.waiters, entry.Arrival, func(w W, arrival time.Time) int { return w.Entry().Arrival.Compare(arrival) })
		more := slices.Index(f.waiters[at:], w)
		if more < 0 {
			return
		}
		found, at = true, at+more
		if at == 0 { // the usual case, which need not move the rest
			clear(f.waiters[:1])
			f.waiters = f.waiters[1:]
		} else {
			f.waiters = slices.Delete(f.waiters, at, at+1)
		}
		q.account(f, entry, -1)
	})
	return found
}

// Charge counts the service of a request that has been given its turn. Call it
// before Remove, if the request is waiting.
func (q *Queue[W]) Charge(entry *Entry, service int) {
	q.change(entry, func(f *flow[W]) {
		q.clocks[f.priority] = max(q.clocks[f.priority], f.served)
		f.served += float64(service) / f.weight
	})
}

// Settle corrects what a request was charged, once its real service is known.
func (q *Queue[W]) Settle(entry *Entry, more int) {
	q.change(entry, func(f *flow[W]) { f.served += float64(more) / f.weight })
}

// Overflow returns a waiter that must go if the Queue is over its bounds. It looks in
// the lowest priority for the team that takes most space for its weight, and returns that
// team's latest waiter. It returns newest instead if evicting others could not make it fit.
func (q *Queue[W]) Overflow(newest W) (w W, over bool) {
	if q.len <= q.MaxLen && q.bytes <= q.MaxBytes {
		return w, false
	}
	entry, staying := newest.Entry(), 0
	own := q.flows[flowKey{entry.Class, entry.Team}]
	for _, f := range q.active {
		if f == own || f.priority > own.priority {
			staying += f.bytes
		}
	}
	if staying > q.MaxBytes && slices.Contains(own.waiters, newest) {
		return newest, true
	}
	taken := func(f *flow[W]) float64 {
		if q.len > q.MaxLen {
			return float64(len(f.waiters)) / f.weight
		}
		return float64(f.bytes) / f.weight
	}
	worst := q.active[len(q.active)-1]
	for _, f := range slices.Backward(q.active) {
		if f.priority != worst.priority {
			break
		}
		if taken(f) > taken(worst) || taken(f) == taken(worst) && f.waiters[len(f.waiters)-1] == newest {
			worst = f
		}
	}
	return worst.waiters[len(worst.waiters)-1], true
}

// Backlog returns the service of all the waiters in an entry's flow, which must have some.
func (q *Queue[W]) Backlog(entry *Entry) (service int) {
	return q.flows[flowKey{entry.Class, entry.Team}].service
}

// Ahead returns the service, within its own priority, that is to come before the
// last waiter of an entry's flow.
func (q *Queue[W]) Ahead(entry *Entry) (service int) {
	own := q.flows[flowKey{entry.Class, entry.Team}]
	turn := own.served + float64(own.service-entry.Service)/own.weight
	for _, f := range q.active {
		if f.priority != own.priority {
			continue
		}
		if f == own {
			service += f.service - entry.Service
		} else if f.served <= turn {
			service += min(f.service, int((turn-f.served)*f.weight)+f.waiters[0].Entry().Service)
		}
	}
	return service
}
