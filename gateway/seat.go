package gateway

import (
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/router"
)

// seat is a request's place on a replica. The zero seat is none.
type seat struct {
	*member
	taken  time.Time
	lease  *router.Lease
	pass   *policy.Pass
	cached int // the prompt's tokens that the replica should hold, estimated
	route  meter.Route

	place   policy.Place // with the service that it has been charged
	demand  *demand
	tokens  int
	prefill time.Duration

	number    uint64 // by which other gateways know it
	receipt   cache.Receipt
	retracted bool
	vacated   bool
	// outcome says how the replica's cache works, and what the others held.
	outcome cache.Outcome
}

// ending is how a seat came to be given up.
type ending struct {
	answered bool
	api      *wire.API     // of that answer
	pause    time.Duration // that the replica is to be given
	// Its tokens, if the engine did any work.
	uncached, output int
}

// takeLocked counts the ticket on a member.
func (d *dispatcher) takeLocked(t *ticket, m *member, tokens, cached int, now time.Time) seat {
	r := m.replica
	work, forecast := t.work(t.demand, tokens, cached), r.forecastLocked(now, tokens, cached)
	work.Yields = t.yieldsLocked(now)
	s := seat{member: m, taken: now, cached: cached, tokens: tokens, prefill: forecast.Prefill, demand: t.demand, place: t.place}
	s.pass = r.gate.Enter(now, &work, forecast, r.load.Pending(now))
	s.lease = r.load.Lease(now, tokens, cached, t.streamed)
	s.receipt = r.index.Add(t.prompt.Blocks)
	s.outcome.Block, s.outcome.Shortest = m.cacheGrainLocked()

	output, _ := t.demand.Output(t.maxTokens)
	s.place.Service = policy.Service(tokens-cached, output)
	m.pool.queue.Charge(&s.place, s.place.Service)
	t.demand.InFlight, t.demand.lastTurn = t.demand.InFlight+1, now
	s.number = d.outbox.taken(&s, &work, t.prompt.Blocks)
	return s
}

// firstToken notes that a seat's prefill is over.
func (d *dispatcher) firstToken(s *seat) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if s.replica.gate.FirstToken(now, s.pass) {
		s.lease.Discount()
	}
	s.lease.FirstToken(now)
	d.outbox.begun(s)
	d.fillLocked(now)
}

// release frees a seat.
func (d *dispatcher) release(s *seat, end ending) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.pool.queue.Settle(&s.place, policy.Service(end.uncached, end.output)-s.place.Service)
	if s.vacated {
		return
	}
	now := time.Now()
	if end.answered {
		s.replica.watch.answered = canary{to: s.member, api: end.api}
		s.lease.Answered(now, end.output)
		s.demand.Answered(now.Sub(s.taken), s.prefill, end.output)
		s.pool.scaler.Answered(s.costLocked(now, end))
	}
	d.vacateLocked(s, end, now)
}

// vacate gives a seat's room to other requests, when the engine is done but its reply
// must wait. That teaches nothing of its speed. The seat must still be released.
func (d *dispatcher) vacate(s *seat) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !s.vacated {
		now := time.Now()
		s.replica.load.ShowedLife(now)
		d.vacateLocked(s, ending{}, now)
	}
}

func (d *dispatcher) vacateLocked(s *seat, end ending, now time.Time) {
	r := s.replica
	s.vacated = true
	s.lease.Release(now, end.answered)
	r.gate.Leave(now, s.pass, end.answered)
	s.demand.InFlight--
	if end.pause > 0 {
		r.load.BackOff(now.Add(end.pause))
	}
	d.outbox.left(peers.Left{
		Number: s.number, Answered: end.answered, Retracted: s.retracted, Took: now.Sub(s.taken), Output: end.output, Pause: end.pause,
	})
	d.changedLocked(r, now)
}

// costLocked returns the time that an answer would take up of a replica that was
// as busy as its class's objective allows, or as its seats do.
func (s *seat) costLocked(now time.Time, end ending) time.Duration {
	r := s.replica
	without, with := r.load.Forecast(now, 0, 0), r.load.Forecast(now, s.tokens, 0)
	cost := float64(end.uncached)/with.PrefillRate + float64(end.output)*(with.Step-without.Step).Seconds()
	// The steps themselves take what the work does not.
	const usualUse, leastUse = 0.9, 0.25
	use := usualUse
	if tbt := s.demand.class.SLO.TBT; tbt > 0 {
		use = min(max(1-r.gate.IdleStep().Seconds()/tbt.Seconds(), leastUse), usualUse)
	}
	cost /= use
	if seats := r.gate.Seats(); seats > 0 {
		cost = max(cost, now.Sub(s.taken).Seconds()/float64(seats))
	}
	return time.Duration(cost * float64(time.Second))
}

// correct tells a seat's index how much of the prompt's estimated tokens the replica held.
func (d *dispatcher) correct(s *seat, cached int, evicted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.replica.index.Correct(s.receipt, cached, evicted)
}

// retract tells a seat's index that the replica never got to the prompt.
func (d *dispatcher) retract(s *seat, prompt *cache.Fingerprint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s.replica.index.Retract(prompt.Blocks, s.receipt)
	s.retracted = true
}
