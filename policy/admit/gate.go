package admit

import (
	"slices"
	"sync/atomic"
	"time"
)

// Gate decides whether one replica can take a request now. It goes by the
// request's size, and lets it in while the replica has enough of all of these:
//
//   - slots: the engine runs only so many sequences at once (slots.go);
//   - prefill: the backlog of prompts is short, so that the next request starts soon;
//   - pace: the answers under way can bear the stall that its prefill causes (pace.go);
//   - memory: its tokens fit in the engine's KV cache.
//
// An idle replica takes anything. The zero Gate is ready to use.
type Gate struct {
	inFlight []*InFlight // in the order that they entered
	slots
	pace

	kvTokens int     // the size of the KV cache, or 0 if it is not known
	kvHeld   int     // the tokens in it, by the gate's own count
	kvScale  float64 // the engine's count divided by kvHeld, or 0 until it has given one
}

// Work is a request as a Gate sees it.
type Work struct {
	Priority int
	TBT      time.Duration // its objective for the time between tokens, or 0
	Streamed bool
	Yields   bool // a higher class is using the same model
	// Mirrored marks another gateway's request. Only its first token and its end are seen.
	Mirrored bool

	Tokens int // the length of the prompt
	Cached int // how much of the prompt the replica should hold
	Output int // a length that most such answers reach
}

func (w *Work) showsTokens() bool { return w.Streamed && !w.Mirrored }

// kv returns the KV cache that the work takes. Cached tokens count for little,
// because most of them are shared with other sequences.
func (w *Work) kv() int { return w.Tokens - w.Cached*3/4 + w.Output }

// Forecast is what the replica is expected to do with a request.
type Forecast struct {
	Backlog time.Duration // the prefill of the prompts ahead of it
	Prefill time.Duration // its own prefill
	Step    time.Duration // the time between tokens once it is in the batch, while nothing is prefilled
	Learned bool          // the figures come from the replica's own timings, and are not assumed
}

// Shortage says why a replica can't take a request now. The zero Shortage means that it can.
type Shortage struct {
	Reason Reason
	// For is how long it should last. It is 0 if it lasts until some request ends.
	For time.Duration
	// UntilIdle is set when only an idle replica can take the request.
	UntilIdle bool
}

// Reason is what a replica is short of. Users see the values, in records and in the status.
type Reason string

// The reasons for a Shortage.
const (
	NoSlot    Reason = "seats" // the word that records and the API use
	Unproven  Reason = "a sign that the engine runs more at once"
	NoPrefill Reason = "prefill"
	NoPace    Reason = "decoding speed"
	NoMemory  Reason = "KV memory"
)

// Check says whether the replica can take the work now.
func (g *Gate) Check(now time.Time, w *Work, f Forecast, m Margin) Shortage {
	if len(g.inFlight) == 0 {
		return Shortage{}
	}
	if reason := g.checkSlots(now, m); reason != "" {
		return Shortage{Reason: reason}
	}
	if g.Fixed > 0 && !f.Learned {
		return Shortage{} // an operator's limit is better than a guess
	}
	if m.Exclusive {
		return Shortage{Reason: NoPrefill, UntilIdle: true}
	}
	f.Backlog = max(f.Backlog, g.queuedPrefill())
	allowed := m.Backlog
	if m.Total > 0 {
		allowed = min(allowed, m.Total-f.Prefill)
	}
	// A backlog of two steps is always allowed, or the engine would run dry.
	allowed = max(allowed, 2*f.Step)
	if f.Backlog > allowed {
		return Shortage{Reason: NoPrefill, For: f.Backlog - allowed}
	}
	if wait := g.checkPace(now, w, f, m); wait > 0 {
		return Shortage{Reason: NoPace, For: wait}
	}
	if g.kvTokens > 0 && g.kvShare(w.kv()) > kvLimit(m.Yields) {
		return Shortage{Reason: NoMemory}
	}
	return Shortage{}
}

// queuedPrefill returns the prefill that is certainly still to come, whatever was
// forecast. That is the prefill of all the requests behind a stream which has not begun.
func (g *Gate) queuedPrefill() (certain time.Duration) {
	var behind time.Duration
	for _, p := range slices.Backward(g.inFlight) {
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

// InFlight is a request that has entered a Gate. It must leave exactly once.
type InFlight struct {
	// Tokens counts a stream's output so far. The request's own goroutine adds to it, with no lock.
	Tokens atomic.Int32

	work     Work
	entered  time.Time
	due      time.Duration // how long its first token should take
	prefill  time.Duration
	ahead    int // the tokens to prefill before its first token, its own included
	position int // how many were in flight once it had entered
	shown    int // pace.shown when it entered

	state      flightState
	began      time.Time // when its first token came, or should have if it is not streamed
	beganAt    float64   // pace.steps at that time
	seenTokens int32     // Tokens at the last count
}

// flightState is what is known of a request's progress inside the engine.
type flightState uint8

const (
	waiting         flightState = iota // nothing shows yet that the engine has begun on it
	presumedRunning                    // it is not streamed, and has had time to begin
	running
)

// Enter counts a request in. Ahead is the tokens that the replica has to prefill before its own.
func (g *Gate) Enter(now time.Time, w *Work, f Forecast, ahead int) *InFlight {
	if len(g.inFlight) == 0 {
		g.idleStep = f.Step
	}
	g.step = f.Step
	g.count(now)
	p := &InFlight{
		work: *w, entered: now, due: f.Backlog + f.Prefill + f.Step, prefill: f.Prefill,
		ahead: ahead + w.Tokens - w.Cached, position: len(g.inFlight) + 1, shown: g.shown,
	}
	g.inFlight = append(g.inFlight, p)
	g.kvHeld += w.kv()
	g.bearable -= f.Prefill
	g.entered(now, w.Yields)
	return p
}

// FirstToken notes that a stream has begun. It reports whether the request had
// to wait for a slot, in which case its timing says nothing of the replica's speed.
func (g *Gate) FirstToken(now time.Time, p *InFlight) (waitedForSlot bool) {
	g.count(now)
	p.began, p.beganAt = now, g.steps
	return g.started(now, p)
}

// Leave counts a request out.
func (g *Gate) Leave(now time.Time, p *InFlight, answered bool) {
	g.count(now)
	at := slices.Index(g.inFlight, p)
	if answered {
		g.confirm(now, g.inFlight[:at+1])
	}
	g.left(now, p)
	g.inFlight = slices.Delete(g.inFlight, at, at+1)
	g.kvHeld -= p.work.kv()
}

// Reading is what an engine's metrics said at one moment.
type Reading struct {
	At               time.Time
	Running, Waiting int
	Slots            int // the most that it runs at once, or 0 if it does not say
	KVTokens         int
	KVUsage          float64
}

// Correct takes in an engine's own account of its load.
func (g *Gate) Correct(now time.Time, r Reading) {
	g.kvTokens = r.KVTokens
	// While the cache is nearly empty, the engine's figure is too coarse to go by.
	if used := r.KVUsage * float64(r.KVTokens); g.kvHeld > r.KVTokens/4 && r.Running > 0 {
		g.kvScale = min(max(used/float64(g.kvHeld), 0.02), 4)
	}
	g.correctSlots(now, r)
}

// Forget drops what has been learned of an engine that has gone.
func (g *Gate) Forget() {
	g.slots = slots{Fixed: g.Fixed, running: g.running, unconfirmed: g.unconfirmed}
	g.kvTokens, g.kvScale = 0, 0
}
