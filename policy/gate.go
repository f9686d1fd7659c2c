package policy

import (
	"slices"
	"sync/atomic"
	"time"
)

// Gate decides whether one replica can take a request now, by the request's
// shape and not by a count. It lets a request in while all of these last:
//
//   - seats: the sequences that the engine runs at once (seats.go);
//   - prefill: a short backlog, so that what comes next starts soon;
//   - pace: the answers under way can bear the stall of its prefill (pace.go);
//   - memory: its tokens fit in the engine's KV cache.
//
// An idle replica takes anything. The zero Gate is ready. It is not safe for
// concurrent use.
type Gate struct {
	passes []*Pass // in the order of their entry
	seats
	pace

	kvTokens int     // 0 if not known
	kvHeld   int     // by our own count
	kvScale  float64 // the engine's count over ours; 0 until it has given one
}

// Work is a request as a Gate sees it.
type Work struct {
	Priority int
	TBT      time.Duration // its objective, or 0
	Streamed bool
	Yields   bool // a higher class is in use
	Unseen   bool // it is another gateway's, which tells only of its first token and its end
	// Output is the length that most such answers reach.
	Tokens, Cached, Output int
}

func (w *Work) showsTokens() bool { return w.Streamed && !w.Unseen }

// kv counts little of what is cached, since sequences share most of that.
func (w *Work) kv() int { return w.Tokens - w.Cached*3/4 + w.Output }

// Forecast is what the replica is expected to do with a request.
type Forecast struct {
	Backlog time.Duration // the prefill ahead of it
	Prefill time.Duration // its own
	Step    time.Duration // between tokens, with it in the batch and no prefill
	Learned bool          // these are from the replica's own timings
}

// Margin is the room that a request must leave for those that may come after it.
type Margin struct {
	// Backlog is the most prefill that may stand ahead of it. If Total is not 0,
	// that and its own must come to no more, unless it would be alone.
	Backlog, Total time.Duration
	// TBT is the objective of an answer that may come, and Output its length.
	TBT    time.Duration
	Output int
	// Yields is set when what may come is of a higher class, and Contested when that class is in use.
	Yields, Contested bool
	// Spare is the prefill of the higher class's that must still be bearable after it.
	Spare time.Duration
	// Exclusive keeps it for an idle replica.
	Exclusive bool
}

// Hold is why a Gate is shut. The zero Hold is an open gate.
type Hold struct {
	Reason Reason
	For    time.Duration // by estimate; 0 if it takes a request's end
	// UntilIdle is set when nothing short of an idle replica will do.
	UntilIdle bool
}

// Reason is what a replica is short of.
type Reason string

// The reasons for a Hold.
const (
	NoSeat    Reason = "seats"
	Unproven  Reason = "a sign that the engine runs more at once"
	NoPrefill Reason = "prefill"
	NoPace    Reason = "decoding speed"
	NoMemory  Reason = "KV memory"
)

// Check says whether the replica can take the work now.
func (g *Gate) Check(now time.Time, w *Work, f Forecast, m Margin) Hold {
	if len(g.passes) == 0 {
		return Hold{}
	}
	if reason := g.checkSeats(now, m); reason != "" {
		return Hold{Reason: reason}
	}
	if g.Fixed > 0 && !f.Learned {
		return Hold{} // an operator's limit is better than a guess
	}
	if m.Exclusive {
		return Hold{Reason: NoPrefill, UntilIdle: true}
	}
	f.Backlog = max(f.Backlog, g.queuedPrefill())
	// So little backlog only keeps the engine from running dry.
	allowed, alone := m.Backlog, 2*f.Step
	if m.Total > 0 {
		allowed = min(allowed, m.Total-f.Prefill)
	}
	if allowed = max(allowed, alone); f.Backlog > allowed {
		return Hold{Reason: NoPrefill, For: f.Backlog - allowed}
	}
	if wait := g.checkPace(now, w, f, m); wait > 0 {
		return Hold{Reason: NoPace, For: wait}
	}
	if g.kvTokens > 0 && g.kvShare(w.kv()) > kvLimit(m.Yields) {
		return Hold{Reason: NoMemory}
	}
	return Hold{}
}

// queuedPrefill returns the prefill that is certainly still to come, whatever was
// forecast: that of all the requests behind a stream which has not begun.
func (g *Gate) queuedPrefill() (certain time.Duration) {
	var behind time.Duration
	for _, p := range slices.Backward(g.passes) {
		if p.state == running {
			break
		}
		if p.work.Streamed {
			certain = behind
		}
		behind += p.prefill
	}
	return certain
}

func kvLimit(yields bool) float64 {
	if yields {
		return 0.8
	}
	return 0.95
}

// kvShare returns how full the KV cache would be with so many tokens more.
func (g *Gate) kvShare(more int) float64 {
	held := float64(g.kvHeld)
	if g.kvScale > 0 {
		held *= g.kvScale
	}
	return (held + float64(more)) / float64(g.kvTokens)
}

// Pass is one request inside a Gate. It must leave exactly once.
type Pass struct {
	// Tokens counts a stream's output so far. Its own goroutine adds to it, with no lock.
	Tokens atomic.Int32

	work     Work
	entered  time.Time
	due      time.Duration // for its first token, by the forecast
	prefill  time.Duration
	ahead    int // the tokens to prefill before that, its own included
	position int // among those in flight, when it entered
	shown    int // the gate's count of the steps that streams showed, then

	state      passState
	began      time.Time // when its first token came or, unstreamed, should have
	beganAt    float64   // the gate's steps then
	seenTokens int32
}

type passState uint8

const (
	waiting  passState = iota // nothing shows that the engine has begun on it
	presumed                  // nothing can, and nothing says otherwise
	running
)

// Enter counts a request in. Ahead is the tokens that the replica has to prefill before its own.
func (g *Gate) Enter(now time.Time, w *Work, f Forecast, ahead int) *Pass {
	if len(g.passes) == 0 {
		g.idleStep = f.Step
	}
	g.step = f.Step
	g.count(now)
	p := &Pass{
		work: *w, entered: now, due: f.Backlog + f.Prefill + f.Step, prefill: f.Prefill,
		ahead: ahead + w.Tokens - w.Cached, position: len(g.passes) + 1, shown: g.shown,
	}
	g.passes = append(g.passes, p)
	g.kvHeld += w.kv()
	g.room -= f.Prefill
	g.entered(now, w.Yields)
	return p
}

// FirstToken notes that a stream has begun. It reports whether the wait for that
// was for a seat, and so says nothing of the replica's speed.
func (g *Gate) FirstToken(now time.Time, p *Pass) (waitedForSeat bool) {
	g.count(now)
	p.began, p.beganAt = now, g.steps
	return g.started(now, p)
}

// Leave counts a request out.
func (g *Gate) Leave(now time.Time, p *Pass, answered bool) {
	g.count(now)
	at := slices.Index(g.passes, p)
	if answered {
		g.confirm(now, g.passes[:at+1])
	}
	g.left(now, p)
	g.passes = slices.Delete(g.passes, at, at+1)
	g.kvHeld -= p.work.kv()
}

// Reading is what an engine's metrics said at one moment.
type Reading struct {
	At               time.Time
	Running, Waiting int
	Slots            int // the most that it runs at once, if it says
	KVTokens         int
	KVUsage          float64
}

// Correct takes in an engine's own account of its load.
func (g *Gate) Correct(now time.Time, r Reading) {
	g.kvTokens = r.KVTokens
	// At low use the engine's share is too coarse to go by.
	if used := r.KVUsage * float64(r.KVTokens); g.kvHeld > r.KVTokens/4 && r.Running > 0 {
		g.kvScale = min(max(used/float64(g.kvHeld), 0.02), 4)
	}
	g.correctSeats(now, r)
}

// Forget drops what has been learned of an engine that has gone.
func (g *Gate) Forget() {
	g.seats = seats{Fixed: g.Fixed, running: g.running, unconfirmed: g.unconfirmed}
	g.kvTokens, g.kvScale = 0, 0
}
