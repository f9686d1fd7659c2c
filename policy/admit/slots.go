package admit

import (
	"cmp"
	"time"
)

const (
	// A first token is late once it has taken lateFactor times its forecast, plus lateMargin.
	lateFactor = 2
	lateMargin = 150 * time.Millisecond
	// smallestChunk is the fewest prompt tokens that an engine is taken to compute in a step.
	smallestChunk = 512
	// presumeAfter is how long after its first token was due an unstreamed request is taken to be running.
	presumeAfter = 600 * time.Millisecond
	// peakMemory is how long a peak in running requests counts as proof that the engine runs so many.
	peakMemory = 30 * time.Second

	// fewestToJudge is how many requests must be running before a late stream holds up even the highest class.
	fewestToJudge = 4

	// These are the rates at which slots.growth is earned.
	growthPerSecond, growthPerEnd = 1, 0.5

	// A learned limit is tested again after a rest, which grows each time that the limit holds.
	shortestRest = time.Second
	longestRest  = 5 * time.Minute
	restGrowth   = 4
)

// slots learns how many sequences an engine runs at once. Any more would wait in
// the engine's own queue, where nothing can overtake them.
//
// Each first token proves that so many requests run together. The limit shows when
// a request enters above the most ever proved, waits far too long, and begins only
// once another has ended. Until then there is no limit, except that a class which
// yields to a higher one may add only a little to what is known to be running.
type slots struct {
	// Fixed is an operator's limit, which replaces all this. It is 0 if there is none.
	Fixed int

	stated, learned      int // the limit that the engine gives, and the one that was observed; 0 for none
	running, unconfirmed int // how many requests are in the states running and waiting

	peak, lastPeak int // the most running at once, in this period and in the one before
	peakFrom       time.Time

	// The quickest first tokens so far. A wait no longer than these is not put down to a lack of slots.
	quickest, quickestPerToken time.Duration
	lastEnd                    time.Time

	// growth is how many requests beyond the proved number a yielding class may add. It is
	// earned mostly as requests end, so that slots are already coming free when the limit is met.
	growth float64
	grown  time.Time

	rest    time.Duration
	probeAt time.Time // when the learned limit is next tested
}

// Slots returns the most requests that the replica is given at once, or 0 for no limit.
func (s *slots) Slots() int { return cmp.Or(s.Fixed, s.stated, s.learned) }

// Probing reports whether the replica is due to be tried beyond its learned limit.
func (s *slots) Probing(now time.Time) bool {
	return s.Fixed == 0 && s.stated == 0 && s.learned > 0 && !now.Before(s.probeAt)
}

// checkSlots returns why the replica has no slot for another request, or "" if it has one.
func (g *Gate) checkSlots(now time.Time, m Margin) Reason {
	limit := g.Slots()
	if g.Probing(now) {
		limit += g.probeSize()
	}
	switch {
	case limit > 0 && len(g.inFlight) >= limit:
		return NoSlot
	case limit > 0 && g.learned == 0:
		return ""
	case g.holdsOneBack(now) && (m.Yields || g.seemsFull()):
		return Unproven // the engine would hold back a new request too
	case !m.Yields || limit > 0 || len(g.inFlight) < g.proved():
		return ""
	case g.unconfirmed >= max(2, (len(g.inFlight)-g.unconfirmed)/4) || m.Contested && g.earn(now, 0) < 1:
		return Unproven
	}
	return ""
}

// seemsFull reports whether nearly all the proved slots are running. A few may have
// just changed hands, and still be in prefill.
func (g *Gate) seemsFull() bool {
	return len(g.inFlight) > g.proved() && g.running >= max(g.proved()*3/4, fewestToJudge)
}

// holdsOneBack reports whether a stream is late though none after it has begun.
// It also marks overdue unstreamed requests as presumed to be running.
func (g *Gate) holdsOneBack(now time.Time) (late bool) {
	if g.unconfirmed == 0 {
		return false
	}
	g.count(now)
	for _, p := range g.inFlight {
		switch waited := now.Sub(p.entered); {
		case p.work.Streamed:
			late = p.state == waiting && (late || waited > g.lateAfter(p) || g.passedOver(p))
		case p.state == waiting && waited > p.due+presumeAfter && !late:
			p.state = presumedRunning
			g.unconfirmed--
		}
	}
	return late
}

// earn adds to the growth, and returns it.
func (s *slots) earn(now time.Time, more float64) float64 {
	s.growth = min(s.growth+more+now.Sub(s.grown).Seconds()*growthPerSecond, max(2, float64(s.proved())/8))
	s.grown = now
	return s.growth
}

func (s *slots) probeSize() int { return max(1, s.learned/8) }

// proved returns the most requests that have recently been seen to run at once.
func (s *slots) proved() int { return max(s.peak, s.lastPeak) }

// lateAfter returns the wait after which a request's first token is late.
func (s *slots) lateAfter(p *InFlight) time.Duration {
	return lateFactor*max(p.due, s.quickest, s.quickestPerToken*time.Duration(p.ahead)) + lateMargin
}

// passedOver reports whether the engine has made many more steps than a request's
// prefill needs. That reveals a wait for a slot much sooner than elapsed time does,
// because a long wait may also be a slow prefill.
func (g *Gate) passedOver(p *InFlight) bool {
	spare := g.shown - p.shown - p.ahead/smallestChunk
	return time.Duration(spare)*g.step > max(g.quickest, lateMargin)
}

func (g *Gate) entered(now time.Time, yields bool) {
	g.unconfirmed++
	if yields && len(g.inFlight) > g.proved() {
		g.growth = max(g.earn(now, -1), 0)
	}
	if g.Probing(now) && len(g.inFlight) >= g.learned+g.probeSize() {
		g.probeAt = now.Add(g.rest)
	}
}

// confirm marks the unstreamed requests among some as running. Engines start requests
// in order, so the progress of a later request shows that these have begun.
func (g *Gate) confirm(now time.Time, inFlight []*InFlight) {
	for _, p := range inFlight {
		if !p.work.Streamed {
			g.run(p)
		}
	}
	g.notePeak(now)
}

func (s *slots) run(p *InFlight) {
	if p.state == waiting {
		s.unconfirmed--
	}
	if p.state != running {
		p.state = running
		s.running++
	}
}

func (s *slots) notePeak(now time.Time) {
	if now.Sub(s.peakFrom) > peakMemory {
		s.peak, s.lastPeak, s.peakFrom = 0, s.peak, now
	}
	s.peak = max(s.peak, s.running)
	if s.learned > 0 && s.running > s.learned {
		s.learned, s.rest = 0, 0
	}
}

// started takes in a first token, and learns the limit if the request had to wait for a slot.
func (g *Gate) started(now time.Time, p *InFlight) (waitedForSlot bool) {
	wait := now.Sub(p.entered)
	if !p.work.Mirrored { // a peer may report a request's start and its first token together
		g.noteQuickest(wait, p.ahead)
	}

	g.run(p)
	for i, earlier := range g.inFlight {
		if earlier == p {
			g.confirm(now, g.inFlight[:i])
			break
		}
	}
	untilEnd := g.lastEnd.Sub(p.entered)
	late := untilEnd >= g.lateAfter(p) || untilEnd > wait/2 && g.passedOver(p)
	if !late || p.position <= max(g.proved(), g.learned) {
		return false
	}
	g.learnLimit(now, max(g.proved(), g.learned))
	return true
}

func (s *slots) noteQuickest(wait time.Duration, ahead int) {
	perToken := wait / time.Duration(max(ahead, 1))
	// Each record creeps up, or one lucky request would stand for ever.
	const creep = 64
	s.quickest = min(cmp.Or(s.quickest+s.quickest/creep, wait), wait)
	s.quickestPerToken = min(cmp.Or(s.quickestPerToken+s.quickestPerToken/creep, perToken), perToken)
}

func (s *slots) learnLimit(now time.Time, limit int) {
	// The rest grows once for a probe, however many requests find the limit.
	if s.learned == 0 || s.probeAt.Sub(now) < s.rest {
		s.rest = min(max(restGrowth*s.rest, shortestRest), longestRest)
	}
	s.learned, s.probeAt = limit, now.Add(s.rest)
}

func (s *slots) left(now time.Time, p *InFlight) {
	switch p.state {
	case waiting:
		s.unconfirmed--
	case running:
		s.running--
	}
	s.lastEnd = now
	s.earn(now, growthPerEnd)
}

// correctSlots takes in the engine's own counts. If they show it holding back one of
// our requests for too long, the number that it runs is its limit.
func (g *Gate) correctSlots(now time.Time, r Reading) {
	g.stated = r.Slots
	sent := 0 // the requests that were sent before the reading
	for sent < len(g.inFlight) && g.inFlight[sent].entered.Before(r.At) {
		sent++
	}
	begun := min(r.Running, sent)
	g.confirm(now, g.inFlight[:begun])
	if r.Waiting == 0 || begun == 0 || begun == sent || begun < g.proved() || g.learned > 0 {
		return
	}
	if next := g.inFlight[begun]; next.state != running && (r.At.Sub(next.entered) > g.lateAfter(next) || g.passedOver(next)) {
		g.learnLimit(now, begun)
	}
}
