package peers

import (
	"cmp"
	"slices"
	"time"
)

const (
	// After staleAfter of silence a gateway's load is dropped, since it would hold requests back for nothing.
	staleAfter = 700 * time.Millisecond
	// After goneAfter it no longer counts, provided that Redis worked all that time.
	goneAfter = 3 * time.Second
)

// roster is who has been heard, and what is owed to them.
type roster struct {
	peers map[ID]*peer

	// The gateway has heard itself without a break from echoFrom to lastEcho.
	echoFrom, lastEcho time.Time
	problem            error // the last, until the next echo
	outageLogged       bool
	all, known         int // as the host was last told

	greet      bool
	owesWhole  bool
	lastWhole  time.Time
	askedCache bool
	owesCaches []string // by replica
}

type peer struct {
	name   string
	seq    uint64
	heard  time.Time
	inStep bool
}

func (b *Bus) hear(m *message, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.From == b.id {
		b.echoLocked(now)
		return
	}
	p := b.peers[m.From]
	if p == nil {
		p = &peer{name: m.Name}
		b.peers[m.From] = p
	}
	if p.inStep && m.Seq != p.seq+1 {
		b.loseLocked(m.From, p)
	}
	b.host.Hear(m.From, &m.News, p.inStep)
	p.seq, p.heard, p.inStep = m.Seq, now, p.inStep || m.Whole
	if m.Goodbye {
		b.loseLocked(m.From, p)
		delete(b.peers, m.From)
	}

	if m.Hello || slices.Contains(m.Wants, b.id) {
		b.owesWhole = true
		if m.Hello {
			b.lastWhole = time.Time{} // it is waiting to start
		}
		b.Soon()
	}
	if m.WantsCache == b.id {
		b.owesCaches = b.host.Replicas()
		b.Soon()
	}
	b.countLocked(now)
}

func (b *Bus) echoLocked(now time.Time) {
	if b.lastEcho.IsZero() {
		close(b.echoed)
	}
	if !b.connectedLocked(now) {
		b.echoFrom = now
	}
	b.lastEcho, b.problem = now, nil
}

func (r *roster) connectedLocked(now time.Time) bool { return now.Sub(r.lastEcho) < staleAfter }

func (b *Bus) loseLocked(id ID, p *peer) {
	p.inStep = false
	b.host.Lose(id)
}

// fillIn adds the gateway's requests to a message, and says what it is to carry.
func (b *Bus) fillIn(m *message, now time.Time) (whole bool, cacheOf string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.roster
	m.Hello, r.greet = r.greet, false
	for id, p := range r.peers {
		if !p.inStep {
			m.Wants = append(m.Wants, id)
		} else if !r.askedCache {
			m.WantsCache, r.askedCache = id, true
		}
	}
	if whole = m.Hello || r.owesWhole && now.Sub(r.lastWhole) >= heartbeat; whole {
		r.owesWhole, r.lastWhole = false, now
	}
	if len(r.owesCaches) > 0 {
		cacheOf, r.owesCaches = r.owesCaches[0], r.owesCaches[1:]
	}
	return whole, cacheOf
}

func (b *Bus) review(now time.Time) {
	switch changed, problem := b.dropSilent(now); {
	case changed && problem != nil:
		b.log.Warn("can't hear the other gateways through Redis, so this one goes by its own load", "redis", b.link.Settings.String(), "error", problem)
	case changed:
		b.log.Info("Redis carries the gateways' news again")
	}
}

// dropSilent forgets the gateways that are not heard. It reports whether an outage has begun, and why, or has ended.
func (b *Bus) dropSilent(now time.Time) (changed bool, problem error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, p := range b.peers {
		if p.inStep && now.Sub(p.heard) >= staleAfter {
			b.loseLocked(id, p)
		}
		if b.lastEcho.Sub(p.heard) >= goneAfter && b.lastEcho.Sub(b.echoFrom) >= goneAfter {
			delete(b.peers, id)
		}
	}
	b.countLocked(now)
	out := !b.connectedLocked(now) && (b.problem != nil || b.outageLogged)
	changed, b.outageLogged = out != b.outageLogged, out
	if !out {
		return changed, nil
	}
	return changed, b.problem
}

func (b *Bus) countLocked(now time.Time) {
	all, known := 1+len(b.peers), 1
	b.link.SetGateways(all)
	for _, p := range b.peers {
		if p.inStep {
			known++
		}
	}
	if !b.connectedLocked(now) {
		all = b.link.Gateways()
	}
	if all != b.all || known != b.known {
		b.all, b.known = all, known
		b.host.Count(all, known)
	}
}

func (b *Bus) noteProblem(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.problem = err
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

// Health describes the Bus.
func (b *Bus) Health() Health {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := Health{Redis: b.link.Settings.String(), Connected: b.connectedLocked(time.Now()), Peers: []Peer{}}
	if !h.Connected {
		if h.Problem = "it does not answer"; b.problem != nil {
			h.Problem = b.problem.Error()
		}
	}
	for _, p := range b.peers {
		h.Peers = append(h.Peers, Peer{p.name, p.inStep})
	}
	slices.SortFunc(h.Peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return h
}
