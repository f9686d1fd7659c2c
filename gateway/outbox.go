package gateway

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// mostUntold bounds the seats that wait to be told of while Redis stalls. Later ones go without their prefixes.
	mostUntold = 20_000
	// mostCacheBlocks bounds what a new gateway is sent of one replica's cache, to some 300 KB.
	mostCacheBlocks = 1 << 15
)

// outbox gathers what the dispatcher has to tell the other gateways, under its
// lock. A nil outbox, that of a gateway on its own, takes nothing.
type outbox struct {
	soon     func()
	news     peers.News
	open     map[uint64]peers.Seat
	numbered uint64
}

func newOutbox(soon func()) *outbox { return &outbox{soon: soon, open: map[uint64]peers.Seat{}} }

func (o *outbox) wake() {
	if o != nil {
		o.soon()
	}
}

// taken returns the seat's number.
func (o *outbox) taken(s *seat, work *policy.Work, prefix []cache.Block) uint64 {
	if o == nil {
		return 0
	}
	o.numbered++
	told := peers.Seat{
		Number: o.numbered, Model: s.pool.name, Replica: s.Name, Class: s.demand.class.Name,
		Tokens: work.Tokens, Cached: work.Cached, Output: work.Output, Streamed: work.Streamed, Yields: work.Yields,
	}
	if o.open[told.Number] = told; len(o.news.Taken) < mostUntold {
		told.Prefix = peers.Pack(prefix)
	}
	o.news.Taken = append(o.news.Taken, told)
	o.soon()
	return told.Number
}

func (o *outbox) begun(s *seat) {
	if o == nil {
		return
	}
	told := o.open[s.number]
	told.Begun = true
	o.open[s.number], o.news.Begun = told, append(o.news.Begun, s.number)
	o.soon()
}

func (o *outbox) left(left peers.Left) {
	if o != nil {
		delete(o.open, left.Number)
		o.news.Left = append(o.news.Left, left)
		o.soon()
	}
}

func (o *outbox) downshifted(p *pool, conversation cache.Conversation, to *model) {
	if o != nil {
		o.news.Downshifted = append(o.news.Downshifted, peers.Downshift{Model: p.name, Conversation: conversation, To: to.Name})
	}
}

// tell empties the outbox.
func (d *dispatcher) tell(whole bool) peers.News {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, news := time.Now(), d.outbox.news
	d.outbox.news = peers.News{}
	if news.Whole = whole; whole {
		for _, number := range slices.Sorted(maps.Keys(d.outbox.open)) {
			news.Open = append(news.Open, d.outbox.open[number])
		}
	}
	for _, p := range d.pools {
		for _, of := range p.demands {
			if of.untold > 0 {
				news.Arrivals, of.untold = append(news.Arrivals, peers.Arrivals{Model: p.name, Class: of.class.Name, Count: of.untold}), 0
			}
		}
		news.Waiting = d.appendWaitingLocked(news.Waiting, p, now)
	}
	return news
}

func (d *dispatcher) appendWaitingLocked(all []peers.Waiting, p *pool, now time.Time) []peers.Waiting {
	first := len(all)
	for waiters := range p.queue.Flows() {
		head := waiters[0]
		if d.delayedLocked(head, now) || slices.ContainsFunc(all[first:], func(w peers.Waiting) bool { return w.Class == head.class.Name }) {
			continue
		}
		waiting := peers.Waiting{Model: p.name, Class: head.class.Name}
		if head.held == policy.NoSeat || head.held == policy.NoMemory {
			waiting.Oldest, waiting.Starved = p.oldestLocked(head.demand, now), head.demand.starvedFor(now)
		}
		all = append(all, waiting)
	}
	return all
}

func (d *dispatcher) replicaNames() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.named))
}

func (d *dispatcher) cacheOf(name string) *peers.Cache {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.named[name]
	if r == nil {
		return nil
	}
	return &peers.Cache{Replica: name, Blocks: peers.Pack(r.index.Latest(mostCacheBlocks))}
}
