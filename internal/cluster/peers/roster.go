package peers

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
)

const (
	// staleAfter is how long a gateway may be silent before its load is forgotten. Keeping that would hold requests back for nothing.
	staleAfter = 700 * time.Millisecond
	// goneAfter is how long it may be silent before it no longer counts, provided that Redis worked all that time.
	goneAfter = 3 * time.Second
)

// roster knows which gateways there are, which of them are in step, and what they
// have asked for. It does no I/O. It calls the host with its lock held.
//
// A gateway receives its own messages too. These echoes show that Redis works,
// which tells a silent peer from a silent Redis.
type roster struct {
	self   ID
	host   Host
	link   *redislink.Link
	wake   func()        // has the next message sent soon
	echoed chan struct{} // closed at the first echo

	mu         sync.Mutex
	peers      map[ID]*peer
	all, known int // the numbers last given to Host.Count

	echoFrom, lastEcho time.Time // echoes have come without a break between these times
	problem            error     // the last error from Redis, until the next echo
	inOutage           bool

	owesHello  bool
	owesWhole  bool
	lastWhole  time.Time
	askedCache bool     // a gateway asks for caches only once, when it starts
	owesCaches []string // the replicas whose Cache is still to be sent
}

type peer struct {
	name   string
	seq    uint64
	heard  time.Time
	inStep bool // no update has been missed since a whole one, so its load is known
}

// subscribed notes a new subscription. Messages may have been missed before it, so the next one says hello.
func (r *roster) subscribed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.owesHello = true
	r.wake()
}

func (r *roster) hear(m *message, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.From == r.self {
		r.echoLocked(now)
		return
	}
	p := r.peers[m.From]
	if p == nil {
		p = &peer{name: m.Name}
		r.peers[m.From] = p
	}
	if p.inStep && m.Seq != p.seq+1 {
		r.loseLocked(m.From, p)
	}
	r.host.Hear(m.From, &m.Update, p.inStep)
	p.seq, p.heard, p.inStep = m.Seq, now, p.inStep || m.Whole
	if m.Goodbye {
		r.loseLocked(m.From, p)
		delete(r.peers, m.From)
	}

	if m.Hello || slices.Contains(m.Wants, r.self) {
		r.owesWhole = true
		if m.Hello {
			r.lastWhole = time.Time{} // the sender is waiting to start, so it is answered at once
		}
		r.wake()
	}
	if m.WantsCache == r.self {
		r.owesCaches = r.host.Replicas()
		r.wake()
	}
	r.countLocked(now)
}

func (r *roster) echoLocked(now time.Time) {
	if r.lastEcho.IsZero() {
		close(r.echoed)
	}
	if !r.connectedLocked(now) {
		r.echoFrom = now
	}
	r.lastEcho, r.problem = now, nil
}

func (r *roster) connectedLocked(now time.Time) bool { return now.Sub(r.lastEcho) < staleAfter }

func (r *roster) loseLocked(id ID, p *peer) {
	p.inStep = false
	r.host.Lose(id)
}

// prepare adds to a message what this gateway asks of the others. It returns whether the
// update is to be whole, which happens at most once a heartbeat, and whose Cache it is to carry.
func (r *roster) prepare(m *message, now time.Time) (whole bool, cacheOf string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.Hello, r.owesHello = r.owesHello, false
	for id, p := range r.peers {
		if !p.inStep {
			m.Wants = append(m.Wants, id)
		} else if !r.askedCache {
			m.WantsCache, r.askedCache = id, true
		}
	}
	whole = m.Hello || r.owesWhole && now.Sub(r.lastWhole) >= heartbeat
	if whole {
		r.owesWhole, r.lastWhole = false, now
	}
	if len(r.owesCaches) > 0 {
		cacheOf, r.owesCaches = r.owesCaches[0], r.owesCaches[1:]
	}
	return whole, cacheOf
}

// dropSilent forgets the gateways that have gone silent. It reports whether an
// outage of Redis has begun or ended, and gives the reason for one that is under way.
func (r *roster) dropSilent(now time.Time) (changed bool, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, p := range r.peers {
		if p.inStep && now.Sub(p.heard) >= staleAfter {
			r.loseLocked(id, p)
		}
		if r.lastEcho.Sub(p.heard) >= goneAfter && r.lastEcho.Sub(r.echoFrom) >= goneAfter {
			delete(r.peers, id)
		}
	}
	r.countLocked(now)
	out := !r.connectedLocked(now) && (r.problem != nil || r.inOutage)
	changed, r.inOutage = out != r.inOutage, out
	if !out {
		return changed, nil
	}
	return changed, r.problem
}

func (r *roster) countLocked(now time.Time) {
	all, known := 1+len(r.peers), 1
	r.link.SetGateways(all)
	for _, p := range r.peers {
		if p.inStep {
			known++
		}
	}
	if !r.connectedLocked(now) {
		all = r.link.Gateways()
	}
	if all != r.all || known != r.known {
		r.all, r.known = all, known
		r.host.Count(all, known)
	}
}

func (r *roster) noteProblem(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problem = err
}

// Health is the state of a Bus.
type Health struct {
	Redis     string `json:"redis"`
	Connected bool   `json:"connected"`
	Problem   string `json:"problem,omitempty"`
	Peers     []Peer `json:"peers"`
}

// Peer is another gateway.
type Peer struct {
	Name string `json:"name"`
	// InStep says that its load is known.
	InStep bool `json:"in_step"`
}

func (r *roster) health(now time.Time) Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := Health{Redis: r.link.Settings.String(), Connected: r.connectedLocked(now), Peers: []Peer{}}
	switch {
	case h.Connected:
	case r.problem != nil:
		h.Problem = r.problem.Error()
	default:
		h.Problem = "it does not answer"
	}
	for _, p := range r.peers {
		h.Peers = append(h.Peers, Peer{p.name, p.inStep})
	}
	slices.SortFunc(h.Peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return h
}
