package gateway

import (
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// mirror is another gateway's load, counted on this one's replicas as if it
// were its own. So routing and admission work as they do on a single gateway,
// on news that is a few milliseconds old.
type mirror struct {
	seats   map[uint64]*mirroredSeat
	waiting []peers.Waiting
	heard   time.Time
}

type mirroredSeat struct {
	replica *replica
	demand  *demand
	lease   *router.Lease
	pass    *policy.Pass
	prefill time.Duration

	// These are kept until it has begun, in case it is retracted.
	prefix  []cache.Block
	receipt cache.Receipt
}

// hear takes in another gateway's news. What it says of a model, a class or a
// replica that this gateway lacks, as during a change of configuration, is passed over.
func (d *dispatcher) hear(from peers.ID, news *peers.News, inStep bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	m := d.mirrors[from]
	if inStep {
		d.followLocked(m, news, now)
	} else {
		m = d.catchUpLocked(from, news, now)
	}
	if m != nil {
		m.waiting, m.heard = news.Waiting, now
	}
	for _, arrivals := range news.Arrivals {
		if p, of := d.demandNamedLocked(arrivals.Model, arrivals.Class); of != nil {
			of.Arrived(now, arrivals.Count)
			p.scaler.Arrived(now, arrivals.Count)
		}
	}
	for _, moved := range news.Downshifted {
		if p := d.poolNamedLocked(moved.Model); p != nil && p.ladder.AtLeast(policy.Downshift) {
			p.downshifted.Add(moved.Conversation, moved.To)
		}
	}
	if c := news.Cache; c != nil && d.named[c.Replica] != nil {
		d.named[c.Replica].index.Backfill(c.Blocks.Unpack())
	}
	d.fillLocked(now)
}

func (d *dispatcher) followLocked(m *mirror, news *peers.News, now time.Time) {
	for i := range news.Taken {
		d.mirrorLocked(m, &news.Taken[i], now)
	}
	for _, number := range news.Begun {
		if s := m.seats[number]; s != nil {
			s.begin(now)
		}
	}
	for _, left := range news.Left {
		if s := m.seats[left.Number]; s != nil {
			delete(m.seats, left.Number)
			s.leave(now, left)
		}
	}
}

// catchUpLocked takes the prefixes of a gateway that is out of step, and its seats if it has told them all.
func (d *dispatcher) catchUpLocked(from peers.ID, news *peers.News, now time.Time) *mirror {
	for _, told := range news.Taken {
		if r := d.named[told.Replica]; r != nil {
			r.index.Add(told.Prefix.Unpack())
		}
	}
	if !news.Whole {
		return nil
	}
	m := &mirror{seats: map[uint64]*mirroredSeat{}}
	if d.mirrors == nil {
		d.mirrors = map[peers.ID]*mirror{}
	}
	d.mirrors[from] = m
	for i := range news.Open {
		d.mirrorLocked(m, &news.Open[i], now)
	}
	return m
}

func (d *dispatcher) mirrorLocked(m *mirror, told *peers.Seat, now time.Time) {
	r := d.named[told.Replica]
	_, of := d.demandNamedLocked(told.Model, told.Class)
	if r == nil || of == nil || m.seats[told.Number] != nil {
		return
	}
	work := policy.Work{
		Priority: of.class.Priority, TBT: of.class.SLO.TBT, Streamed: told.Streamed, Yields: told.Yields, Unseen: true,
		Tokens: told.Tokens, Cached: told.Cached, Output: told.Output,
	}
	if told.Begun {
		work.Cached = work.Tokens // its prefill is long over
	}
	forecast := r.forecastLocked(now, work.Tokens, work.Cached)
	s := &mirroredSeat{replica: r, demand: of, prefill: forecast.Prefill, prefix: told.Prefix.Unpack()}
	s.pass = r.gate.Enter(now, &work, forecast, r.load.Pending(now))
	s.lease = r.load.Mirror(now, work.Tokens, work.Cached, work.Streamed)
	s.receipt = r.index.Add(s.prefix)
	of.InFlight++
	if m.seats[told.Number] = s; told.Begun {
		s.begin(now)
	}
}

func (s *mirroredSeat) begin(now time.Time) {
	s.replica.gate.FirstToken(now, s.pass)
	s.lease.FirstToken(now)
	s.prefix = nil
}

func (s *mirroredSeat) leave(now time.Time, left peers.Left) {
	r := s.replica
	if left.Answered {
		s.demand.Answered(left.Took, s.prefill, left.Output)
	}
	if left.Retracted {
		r.index.Retract(s.prefix, s.receipt)
	}
	if left.Pause > 0 {
		r.load.BackOff(now.Add(left.Pause))
	}
	s.lease.Release(now, left.Answered)
	r.gate.Leave(now, s.pass, left.Answered)
	s.demand.InFlight--
}

// lose forgets a gateway's load.
func (d *dispatcher) lose(id peers.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if m := d.mirrors[id]; m != nil {
		delete(d.mirrors, id)
		now := time.Now()
		for _, s := range m.seats {
			s.leave(now, peers.Left{})
		}
	}
}

// count splits each max_concurrency with the gateways whose load is not known.
func (d *dispatcher) count(all, known int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unheardShare = float64(all-known) / float64(all)
	for _, r := range d.named {
		d.limitLocked(r)
	}
	d.fillLocked(time.Now())
}

func (d *dispatcher) limitLocked(r *replica) {
	limit := r.settings.Load().MaxConcurrency
	if limit > 0 {
		limit = max(int(float64(limit)*(1-d.unheardShare)+1e-9), 1)
	}
	r.load.Limit, r.gate.Fixed = limit, limit
}

func (d *dispatcher) poolNamedLocked(name string) *pool {
	if i := slices.IndexFunc(d.pools, func(p *pool) bool { return p.name == name }); i >= 0 {
		return d.pools[i]
	}
	return nil
}

func (d *dispatcher) demandNamedLocked(model, class string) (*pool, *demand) {
	if p := d.poolNamedLocked(model); p != nil {
		return p, p.demandNamedLocked(class)
	}
	return nil, nil
}
