package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/policy/admit"
)

// mostWithPrefixes bounds the memory that unsent assignments take while Redis stalls. Later ones go without their prefixes.
const mostWithPrefixes = 20_000

// outbox gathers what this gateway has to tell its peers. A gateway on its own has a nil outbox, which keeps nothing.
type outbox struct {
	update     peers.Update
	arrivals   map[*admit.Demand]int
	inFlight   map[uint64]peers.Assignment // by number
	lastNumber uint64
	changed    bool // the peers should be told soon
}

func newOutbox() *outbox {
	return &outbox{arrivals: map[*admit.Demand]int{}, inFlight: map[uint64]peers.Assignment{}}
}

// touch has the peers told soon.
func (o *outbox) touch() {
	if o != nil {
		o.changed = true
	}
}

// takeChanged reports whether the outbox has changed since the last call.
func (o *outbox) takeChanged() bool {
	if o == nil || !o.changed {
		return false
	}
	o.changed = false
	return true
}

func (o *outbox) arrived(demand *admit.Demand) {
	if o != nil {
		o.arrivals[demand]++
	}
}

// assigned returns the number by which the peers will know the Assignment.
func (o *outbox) assigned(a *Assignment, work *admit.Work, prefix []cache.Block) uint64 {
	if o == nil {
		return 0
	}
	o.lastNumber++
	sent := peers.Assignment{
		Number: o.lastNumber, Model: a.pool.name, Replica: a.Name, Class: a.demand.Class.Name,
		Tokens: work.Tokens, Cached: work.Cached, Output: work.Output, Streamed: work.Streamed, Yields: work.Yields,
	}
	o.inFlight[sent.Number] = sent
	if len(o.update.Assigned) < mostWithPrefixes {
		sent.Prefix = peers.Pack(prefix)
	}
	o.update.Assigned = append(o.update.Assigned, sent)
	o.changed = true
	return sent.Number
}

func (o *outbox) begun(number uint64) {
	if o == nil {
		return
	}
	sent := o.inFlight[number]
	sent.Begun = true
	o.inFlight[number] = sent
	o.update.Begun = append(o.update.Begun, number)
	o.changed = true
}

func (o *outbox) ended(a *Assignment, result Result, now time.Time) {
	if o == nil {
		return
	}
	delete(o.inFlight, a.number)
	o.update.Released = append(o.update.Released, peers.Release{
		Number: a.number, Answered: result.Answered, Retracted: a.retracted, Took: now.Sub(a.Start), Output: result.Output, Pause: result.Pause,
	})
	o.changed = true
}

func (o *outbox) downshifted(p *pool, conversation cache.Conversation, to *Model) {
	if o != nil {
		o.update.Downshifted = append(o.update.Downshifted, peers.Downshift{Model: p.name, Conversation: conversation, To: to.Name})
	}
}

// take empties the outbox.
func (o *outbox) take(whole bool, pools []*pool) peers.Update {
	update := o.update
	o.update = peers.Update{}
	if whole {
		update.Whole = true
		for _, number := range slices.Sorted(maps.Keys(o.inFlight)) {
			update.Open = append(update.Open, o.inFlight[number])
		}
	}
	for _, p := range pools {
		for _, demand := range p.demands {
			if n := o.arrivals[demand]; n > 0 {
				update.Arrivals = append(update.Arrivals, peers.Arrivals{Model: p.name, Class: demand.Class.Name, Count: n})
			}
		}
	}
	clear(o.arrivals)
	return update
}

// waitingClasses describes each class that has requests in a pool's queue, unless an operator is delaying them.
func waitingClasses(p *pool, s *steering, now time.Time) (classes []peers.Waiting) {
	for waiters := range p.queue.Flows() {
		head := waiters[0]
		if s.delayed(head, now) || slices.ContainsFunc(classes, func(w peers.Waiting) bool { return w.Class == head.Class.Name }) {
			continue
		}
		waiting := peers.Waiting{Model: p.name, Class: head.Class.Name}
		if head.shortOf == admit.NoSlot || head.shortOf == admit.NoMemory { // only the end of a request will help
			waiting.Oldest, waiting.Starved = p.longestWait(head.demand, now), head.demand.StarvedFor(now)
		}
		classes = append(classes, waiting)
	}
	return classes
}
