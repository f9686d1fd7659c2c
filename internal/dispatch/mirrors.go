package dispatch

import (
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/policy"
	"github.com/sluice-gateway/sluice/policy/admit"
)

// turnMargin is far more than the age of an update, so that two gateways never each wait for the other for long.
const turnMargin = 200 * time.Millisecond

// mirrors counts the peers' load on this gateway's replicas as if it were its own. So routing
// and admission work as they do on a single gateway, on updates that are a few milliseconds old.
//
// What a peer says of a model, a class or a replica that this gateway lacks, as during
// a change of configuration, is ignored.
type mirrors struct {
	fleet  *fleet
	byPeer map[peers.ID]*mirror
}

// mirror is one peer's load.
type mirror struct {
	inFlight map[uint64]*mirrored // by the peer's number
	waiting  []peers.Waiting
	heardAt  time.Time
}

// mirrored is a peer's request on a replica.
type mirrored struct {
	flight
	replica *Replica
	prefill time.Duration
	prefix  []cache.Block // kept until the first token, in case the request is retracted
}

func (ms *mirrors) hear(from peers.ID, update *peers.Update, inStep bool, now time.Time) {
	m := ms.byPeer[from]
	if inStep {
		ms.follow(m, update, now)
	} else {
		m = ms.catchUp(from, update, now)
	}
	if m != nil {
		m.waiting, m.heardAt = update.Waiting, now
	}
	for _, arrivals := range update.Arrivals {
		if p, demand := ms.fleet.demandNamed(arrivals.Model, arrivals.Class); demand != nil {
			p.countArrivals(demand, arrivals.Count, now)
		}
	}
	for _, moved := range update.Downshifted {
		if p := ms.fleet.poolNamed(moved.Model); p != nil && p.ladder.AtLeast(policy.Downshift) {
			p.downshifted.Add(moved.Conversation, moved.To)
		}
	}
	if c := update.Cache; c != nil && ms.fleet.byName[c.Replica] != nil {
		ms.fleet.byName[c.Replica].index.Backfill(c.Blocks.Unpack())
	}
}

// follow applies the changes in an update from a peer that is in step.
func (ms *mirrors) follow(m *mirror, update *peers.Update, now time.Time) {
	for i := range update.Assigned {
		ms.start(m, &update.Assigned[i], now)
	}
	for _, number := range update.Begun {
		if request := m.inFlight[number]; request != nil {
			request.firstToken(now)
		}
	}
	for _, release := range update.Released {
		if request := m.inFlight[release.Number]; request != nil {
			delete(m.inFlight, release.Number)
			request.finish(release, now)
		}
	}
}

// catchUp takes the prefixes from a peer that is out of step. If the update is
// whole it returns a new mirror of the peer, and otherwise nil.
func (ms *mirrors) catchUp(from peers.ID, update *peers.Update, now time.Time) *mirror {
	for _, sent := range update.Assigned {
		if replica := ms.fleet.byName[sent.Replica]; replica != nil {
			replica.index.Add(sent.Prefix.Unpack())
		}
	}
	if !update.Whole {
		return nil
	}
	m := &mirror{inFlight: map[uint64]*mirrored{}}
	if ms.byPeer == nil {
		ms.byPeer = map[peers.ID]*mirror{}
	}
	ms.byPeer[from] = m
	for i := range update.Open {
		ms.start(m, &update.Open[i], now)
	}
	return m
}

// start counts a peer's request on its replica.
func (ms *mirrors) start(m *mirror, sent *peers.Assignment, now time.Time) {
	replica := ms.fleet.byName[sent.Replica]
	_, demand := ms.fleet.demandNamed(sent.Model, sent.Class)
	if replica == nil || demand == nil || m.inFlight[sent.Number] != nil {
		return
	}
	work := admit.Work{
		Priority: demand.Class.Priority, TBT: demand.Class.SLO.TBT, Streamed: sent.Streamed, Yields: sent.Yields, Mirrored: true,
		Tokens: sent.Tokens, Cached: sent.Cached, Output: sent.Output,
	}
	if sent.Begun {
		work.Cached = work.Tokens // its prefill is long over
	}
	forecast := replica.forecast(work.Tokens, work.Cached, now)
	request := &mirrored{replica: replica, prefill: forecast.Prefill, prefix: sent.Prefix.Unpack()}
	request.demand = demand
	request.inGate = replica.gate.Enter(now, &work, forecast, replica.load.Pending(now))
	request.inLoad = replica.load.StartMirrored(now, work.Tokens, work.Cached, work.Streamed)
	request.insertion = replica.index.Add(request.prefix)
	demand.InFlight++
	m.inFlight[sent.Number] = request
	if sent.Begun {
		request.firstToken(now)
	}
}

func (m *mirrored) firstToken(now time.Time) {
	m.replica.gate.FirstToken(now, m.inGate)
	m.inLoad.FirstToken(now)
	m.prefix = nil
}

func (m *mirrored) finish(release peers.Release, now time.Time) {
	if release.Answered {
		m.demand.Answered(release.Took, m.prefill, release.Output)
	}
	if release.Retracted {
		m.replica.index.Retract(m.prefix, m.insertion)
	}
	m.end(m.replica, release.Answered, release.Pause, now)
}

func (ms *mirrors) lose(id peers.ID, now time.Time) {
	if m := ms.byPeer[id]; m != nil {
		delete(ms.byPeer, id)
		for _, request := range m.inFlight {
			request.finish(peers.Release{}, now)
		}
	}
}

// yield drops the choices that requests waiting at other gateways should get first.
func (ms *mirrors) yield(r *Request, c *choices, now time.Time) {
	for _, m := range ms.byPeer {
		for _, theirs := range m.waiting {
			if theirs.Model == r.pool().name && goesFirst(theirs, now.Sub(m.heardAt), r, now) {
				c.keep(func(c choice) bool { return !c.TakesClass(theirs.Class) })
			}
		}
	}
}

// goesFirst reports whether a class that was waiting at a peer some time ago comes before a request here.
//
// A higher class always does. Within one class, the gateway whose request ends is the first
// to know, and would keep that slot for ever. So the gateway with the longer wait goes
// first. But each gateway gets turns, so that it can serve its own lightest team.
func goesFirst(theirs peers.Waiting, age time.Duration, r *Request, now time.Time) bool {
	demand := r.pool().demands.Named(theirs.Class)
	if demand != r.demand {
		return demand != nil && demand.Class.Priority > r.Class.Priority
	}
	if theirs.Oldest <= 0 {
		return false // they are not waiting for a request to end
	}
	starved := demand.StarvedFor(now)
	return theirs.Starved+age > starved+turnMargin ||
		starved < turnMargin && theirs.Oldest+age > r.pool().longestWait(demand, now)+turnMargin
}
