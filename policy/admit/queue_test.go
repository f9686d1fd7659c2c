package admit

import (
	"math"
	"testing"
	"time"
)

type waiter struct {
	name  string
	entry Entry
}

func (w *waiter) Entry() *Entry { return &w.entry }

// waitingAs returns a request of a team, whose name it starts with, in a class that is named for its priority.
func waitingAs(name string, priority, arrival, size int) *waiter {
	return &waiter{name, Entry{
		Team: name[:1], Class: string(rune('0' + priority)), Priority: priority, Weight: 1,
		Arrival: time.Unix(int64(arrival), 0), Bytes: size, Service: size,
	}}
}

// serveNext gives the next turn.
func serveNext(q *Queue[*waiter]) *waiter {
	for waiters := range q.Flows() {
		w := waiters[0]
		q.Charge(w.Entry(), w.entry.Service)
		q.Remove(w)
		return w
	}
	return nil
}

func drained(q *Queue[*waiter]) (order string) {
	for w := serveNext(q); w != nil; w = serveNext(q) {
		order += " " + w.name
	}
	return order
}

func TestTurnsGoByPriorityThenServiceThenArrival(t *testing.T) {
	var q Queue[*waiter]
	for _, w := range []*waiter{
		waitingAs("a1", 1, 1, 10), waitingAs("a3", 1, 3, 10), waitingAs("a4", 1, 4, 10),
		waitingAs("a2", 1, 2, 10), // back after a retry, with its old turn
		waitingAs("b1", 1, 5, 25), waitingAs("b2", 1, 6, 25), waitingAs("c1", 9, 7, 99),
	} {
		q.Push(w)
	}
	last := waitingAs("b3", 1, 8, 25)
	if q.Push(last); q.Ahead(last.Entry()) != 90 || !q.Remove(last) || q.Remove(last) {
		t.Error("the last was not behind all of its priority, or not there exactly once")
	}
	if got, want := drained(&q), " c1 a1 b1 a2 a3 b2 a4"; got != want || q.Len() != 0 || q.bytes != 0 {
		t.Errorf("the turns were%s, want%s; %d bytes are left", got, want, q.bytes)
	}
}

func TestBackloggedTeamsShareServiceByWeight(t *testing.T) {
	var q Queue[*waiter]
	sizes, weights, served := map[string]int{"a": 100, "b": 1000}, map[string]float64{"a": 3, "b": 1}, map[string]float64{}
	add := func(team string, arrival int) {
		w := waitingAs(team, 1, arrival, sizes[team])
		w.entry.Weight = weights[team]
		q.Push(w)
	}
	// What a team has used while it was alone is not held against it.
	for i := range 1000 {
		add("b", i)
		serveNext(&q)
	}
	for range 2 {
		add("a", 0)
		add("b", 0)
	}
	for i := range 1000 {
		w := serveNext(&q)
		served[w.name] += float64(w.entry.Service)
		add(w.name, i)
	}
	if ratio := served["a"] / served["b"]; math.Abs(ratio-3) > 0.15 {
		t.Errorf("a was served %.2f times as much as b", ratio)
	}
}

func TestAFullQueueLosesTheLatestOfItsLargestLowestFlow(t *testing.T) {
	q := Queue[*waiter]{MaxLen: 4, MaxBytes: 100}
	for i, step := range []struct {
		name            string
		priority, bytes int
		refused         string
	}{
		{"a1", 1, 10, ""}, {"a2", 1, 10, ""}, {"a3", 1, 10, ""}, {"b1", 1, 10, ""},
		{"a4", 1, 10, "a4"},
		{"b2", 1, 10, "a3"},
		{"c1", 5, 10, "b2"},
		{"c2", 5, 91, "c2"}, // it does not fit even without those below it, so they stay
		{"c3", 5, 80, "a2b1"},
	} {
		w, refused := waitingAs(step.name, step.priority, i, step.bytes), ""
		q.Push(w)
		for last, over := q.Overflow(w); over; last, over = q.Overflow(w) {
			q.Remove(last)
			refused += last.name
		}
		if refused != step.refused {
			t.Fatalf("%s pushed out %q, want %q", step.name, refused, step.refused)
		}
	}
}
