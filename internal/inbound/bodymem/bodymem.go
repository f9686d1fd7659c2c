// Package bodymem bounds the memory that request bodies and large replies hold,
// in all and for each team.
//
// A team may hold only a multiple of what is still free, as a network switch shares
// its buffer between ports (Choudhury and Hahne, "Dynamic queue length thresholds").
// So one team can use most of an idle gateway, but never all of it.
package bodymem

import (
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// Small is the size up to which a body may use the memory that is kept back from large ones.
const Small = 128 << 10

// Pool counts the bytes in use. The zero Pool is ready to use.
type Pool struct {
	used  atomic.Int64
	teams atomic.Pointer[map[string]*teamUse] // copied on write
}

// teamUse is one team's part of a Pool.
type teamUse struct {
	used    atomic.Int64
	replies atomic.Int64 // how much of that is replies
	reading atomic.Bool  // one of its requests has the turn to read a large reply
}

// Used returns the bytes that all allocations hold.
func (p *Pool) Used() int64 { return p.used.Load() }

// Allocation returns an empty allocation for a team. The limit is on the whole pool.
func (p *Pool) Allocation(team string, limit int) Allocation {
	return Allocation{pool: p, team: p.useOf(team), limit: int64(limit)}
}

func (p *Pool) useOf(team string) *teamUse {
	for {
		known := p.teams.Load()
		var teams map[string]*teamUse
		if known != nil {
			teams = *known
		}
		if use := teams[team]; use != nil {
			return use
		}
		more := map[string]*teamUse{team: new(teamUse)}
		maps.Copy(more, teams)
		p.teams.CompareAndSwap(known, &more)
	}
}

// Allocation is the memory that one request holds. It belongs to the request's goroutine.
type Allocation struct {
	pool  *Pool
	team  *teamUse
	limit int64
	bytes int
}

// Bytes returns the allocation's size.
func (a *Allocation) Bytes() int { return a.bytes }

// Grow takes n more bytes, and reports false if the team may not have them.
func (a *Allocation) Grow(n int) bool {
	all, team := a.add(n)
	free := a.limit - all
	fits := team <= 15*free
	if a.bytes > Small {
		// The last eighth is kept for small bodies, except from a team that holds almost nothing.
		fits = team <= 3*free && (free >= a.limit/8 || team <= a.limit/32)
	}
	if !fits {
		a.add(-n)
	}
	return fits
}

// Add counts n more bytes whether or not they fit. A negative n gives bytes back.
func (a *Allocation) Add(n int) { a.add(n) }

func (a *Allocation) add(n int) (all, team int64) {
	a.bytes += n
	return a.pool.used.Add(int64(n)), a.team.used.Add(int64(n))
}

// Free gives back everything.
func (a *Allocation) Free() {
	if a.bytes != 0 {
		a.add(-a.bytes)
	}
}

// ErrExhausted returns the client's error for a request or reply that found no memory.
func ErrExhausted() *wire.Error {
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded,
		"The gateway has no memory to spare for this request or its reply. Try again after the time in Retry-After, "+
			"or ask the operator to raise limits.body_memory.").After(2 * time.Second)
}
