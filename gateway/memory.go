package gateway

import (
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// smallBody is the most that a request can hold and still use the memory that is kept from large ones.
const smallBody = 128 << 10

// bodyMemory counts the bytes that requests' bodies and large replies hold, in all and by team.
//
// A team may hold only a multiple of what is still free, as a switch shares its
// buffer between ports (Choudhury and Hahne, "Dynamic queue length thresholds").
// So one team can use most of an idle gateway, and never all of it.
type bodyMemory struct {
	held  atomic.Int64
	teams atomic.Pointer[map[string]*teamMemory] // replaced, never changed
}

// teamMemory is one team's part of the bodyMemory.
type teamMemory struct {
	held    atomic.Int64
	replies atomic.Int64 // of those bytes
	reading atomic.Bool  // see replyTurn
}

// lease is what one request holds of the bodyMemory.
type lease struct {
	all   *atomic.Int64
	team  *teamMemory
	bytes int
}

func (m *bodyMemory) leaseFor(team string) lease { return lease{all: &m.held, team: m.of(team)} }

func (m *bodyMemory) of(team string) *teamMemory {
	for {
		known := m.teams.Load()
		var teams map[string]*teamMemory
		if known != nil {
			teams = *known
		}
		if held := teams[team]; held != nil {
			return held
		}
		more := map[string]*teamMemory{team: new(teamMemory)}
		maps.Copy(more, teams)
		m.teams.CompareAndSwap(known, &more)
	}
}

// grow takes n bytes more, if the limit leaves the team room for them.
func (l *lease) grow(n, limit int) bool {
	all, team := l.add(n)
	free := int64(limit) - all
	fits := team <= 15*free
	if l.bytes > smallBody {
		// The last eighth is kept for small bodies, but not from a team that holds next to nothing.
		fits = team <= 3*free && (free >= int64(limit)/8 || team <= int64(limit)/32)
	}
	if !fits {
		l.add(-n)
	}
	return fits
}

// add counts n bytes whether or not they fit.
func (l *lease) add(n int) (all, team int64) {
	l.bytes += n
	return l.all.Add(int64(n)), l.team.held.Add(int64(n))
}

func (l *lease) end() {
	if l.bytes != 0 {
		l.add(-l.bytes)
	}
}

func errNoMemory() *wire.Error {
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded,
		"The gateway has no memory to spare for this request or its reply. Try again after the time in Retry-After, "+
			"or ask the operator to raise limits.body_memory.").After(2 * time.Second)
}

// BodyBytes returns how much of limits.body_memory is in use.
func (g *Gateway) BodyBytes() int64 { return g.bodies.held.Load() }
