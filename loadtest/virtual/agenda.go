package virtual

import "time"

// turn is a request that is due.
type turn struct {
	at                  time.Duration
	conversation, index int
}

// agenda is a heap of turns, the soonest first.
type agenda []turn

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(t any)   { *a = append(*a, t.(turn)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].conversation < a[j].conversation
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
