package policy

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Place is what decides a request's turn, and the room that it takes meanwhile.
type Place struct {
	Class, Team string
	Priority    int
	Weight      float64 // of its team
	Arrival     time.Time
	Bytes       int
	Service     int // by estimate
}

// Service weighs a request's work, as VTC does (arXiv 2401.00588).
func Service(uncached, output int) int { return uncached + 2*output }

// Waiter is a request that can wait in a Queue. Its Place must not change meanwhile.
type Waiter interface {
	comparable
	Place() *Place
}

// Queue holds waiting requests in the order of their turns: by priority, then by
// the service that each team has had for its weight, then by arrival.
//
// A team that was not waiting starts level with the one last served, so it can
// neither save up turns nor be punished for using capacity that nobody wanted.
// The zero Queue is ready. It is not safe for concurrent use.
type Queue[W Waiter] struct {
	MaxLen, MaxBytes int

	flows      map[flowKey]*flow[W]
	active     []*flow[W]      // those with waiters, in the order of their turns
	clocks     map[int]float64 // for each priority: the service of the flow last served, before its turn
	len, bytes int
}

type flowKey struct{ class, team string }

// flow is one team's requests of one class.
type flow[W Waiter] struct {
	priority int
	weight   float64
	served   float64 // for its weight
	waiters  []W     // by arrival
	service  int     // of those
	bytes    int
}

func (f *flow[W]) compare(other *flow[W]) int {
	return cmp.Or(cmp.Compare(other.priority, f.priority), cmp.Compare(f.served, other.served),
		f.waiters[0].Place().Arrival.Compare(other.waiters[0].Place().Arrival))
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

// change lets edit alter a place's flow, and then puts the flow in its turn.
func (q *Queue[W]) change(place *Place, edit func(*flow[W])) {
	key := flowKey{place.Class, place.Team}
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
		if f.priority != place.Priority { // it is new, or a reload has moved its class
			f.priority, f.served = place.Priority, 0
		}
		f.served = max(f.served, q.clocks[f.priority])
	}
	f.weight = place.Weight
	if edit(f); len(f.waiters) > 0 {
		at, _ := slices.BinarySearchFunc(q.active, f, (*flow[W]).compare)
		q.active = slices.Insert(q.active, at, f)
	}
}

// Push adds w, even beyond the Queue's bounds.
func (q *Queue[W]) Push(w W) {
	place := w.Place()
	q.change(place, func(f *flow[W]) {
		at := len(f.waiters)
		for at > 0 && f.waiters[at-1].Place().Arrival.After(place.Arrival) {
			at--
		}
		f.waiters = slices.Insert(f.waiters, at, w)
		q.account(f, place, 1)
	})
}

func (q *Queue[W]) account(f *flow[W], place *Place, sign int) {
	f.service, f.bytes = f.service+sign*place.Service, f.bytes+sign*place.Bytes
	q.len, q.bytes = q.len+sign, q.bytes+sign*place.Bytes
}

// Remove takes w out, and reports whether it was there.
func (q *Queue[W]) Remove(w W) (found bool) {
	place := w.Place()
	q.change(place, func(f *flow[W]) {
		at, _ := slices.BinarySearchFunc(f.waiters, place.Arrival, func(w W, arrival time.Time) int { return w.Place().Arrival.Compare(arrival) })
		more := slices.Index(f.waiters[at:], w)
		if found = more >= 0; !found {
			return
		}
		if at += more; at == 0 { // the usual case, which need not move the rest
			clear(f.waiters[:1])
			f.waiters = f.waiters[1:]
		} else {
			f.waiters = slices.Delete(f.waiters, at, at+1)
		}
		q.account(f, place, -1)
	})
	return found
}

// Charge counts the service of a request that has been given its turn. Call it
// before Remove, if the request is waiting.
func (q *Queue[W]) Charge(place *Place, service int) {
	q.change(place, func(f *flow[W]) {
		q.clocks[f.priority] = max(q.clocks[f.priority], f.served)
		f.served += float64(service) / f.weight
	})
}

// Settle corrects what a request was charged, once its real service is known.
func (q *Queue[W]) Settle(place *Place, more int) {
	q.change(place, func(f *flow[W]) { f.served += float64(more) / f.weight })
}

// Overflow returns a waiter that must go if the Queue is over its bounds: the
// latest, of the team that takes most room for its weight, in the lowest priority.
// The newest goes instead if no other's going would make room for it.
func (q *Queue[W]) Overflow(newest W) (w W, over bool) {
	if q.len <= q.MaxLen && q.bytes <= q.MaxBytes {
		return w, false
	}
	place, staying := newest.Place(), 0
	own := q.flows[flowKey{place.Class, place.Team}]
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

// Backlog returns the service of all the waiters in a place's flow, which must have some.
func (q *Queue[W]) Backlog(place *Place) (service int) {
	return q.flows[flowKey{place.Class, place.Team}].service
}

// Ahead returns the service, within its own priority, that is to come before the
// last waiter of a place's flow.
func (q *Queue[W]) Ahead(place *Place) (service int) {
	own := q.flows[flowKey{place.Class, place.Team}]
	turn := own.served + float64(own.service-place.Service)/own.weight
	for _, f := range q.active {
		if f.priority != own.priority {
			continue
		}
		if f == own {
			service += f.service - place.Service
		} else if f.served <= turn {
			service += min(f.service, int((turn-f.served)*f.weight)+f.waiters[0].Place().Service)
		}
	}
	return service
}
