package router

import (
	"math"
	"time"
)

const (
	// youthSteps is the number of tokens over which an answer stops counting as young.
	// One that has lived longer is likely to be long enough to absorb a stall.
	youthSteps = 8
	// churnMemory is how long tokens written to a cache count against it.
	churnMemory = time.Minute
)

// load is the work that a replica has been given, and how fast it gets through it.
type load struct {
	speed speed

	inFlight      int
	context       int // prompt tokens in flight
	totalUncached int // the uncached tokens of all requests so far

	waiting    int         // requests without a first token
	pending    int         // their uncached tokens
	workFrom   time.Time   // when the replica should have begun on those
	unstreamed []*InFlight // in the order that their prefill should end

	// advance brings these up to the time asOf.
	asOf           time.Time
	steps          float64 // the engine's steps, by estimate
	young          float64 // answers under way, each fading from 1 as it grows
	churn          float64 // the tokens recently written to its cache, as a fading sum
	contextSeconds float64
	requestSeconds float64
	worked         time.Duration // the time for which any request was in flight
}

// advance brings the load up to now.
func (l *load) advance(now time.Time) {
	if passed := now.Sub(l.asOf).Seconds(); l.asOf.IsZero() {
		l.asOf = now
	} else if passed > 0 {
		steps := l.stepsIn(passed)
		if l.inFlight > 0 {
			l.worked += now.Sub(l.asOf)
			l.requestSeconds += passed * float64(l.inFlight)
		}
		l.asOf = now
		l.steps += steps
		l.young *= math.Exp(-steps / youthSteps)
		l.churn *= math.Exp(-passed / churnMemory.Seconds())
		l.speed.evidence *= math.Exp(-passed / evidenceMemory.Seconds())
		l.contextSeconds += passed * float64(l.context)
	}
	for len(l.unstreamed) > 0 && (!l.unstreamed[0].waiting || !now.Before(l.unstreamed[0].prefilledBy)) {
		l.prefilled(l.unstreamed[0].prefilledBy, l.unstreamed[0])
		l.unstreamed[0], l.unstreamed = nil, l.unstreamed[1:]
	}
}

func (l *load) stepsIn(seconds float64) float64 {
	return seconds / l.speed.stepWith(float64(l.context))
}

func (l *load) add(now time.Time, f *InFlight) {
	if l.waiting == 0 {
		l.workFrom = now
	}
	f.waiting = true
	l.inFlight++
	l.waiting++
	l.context += f.tokens
	l.pending += f.uncached
	l.totalUncached += f.uncached
	l.churn += float64(f.uncached)
	if !f.streamed {
		// No first token will be seen, so go by when it should have come.
		f.prefilledBy = now.Add(seconds(f.ahead * l.speed.prefill))
		l.unstreamed = append(l.unstreamed, f)
	}
}

// prefilled ends a request's wait for its first token, if it has not ended.
func (l *load) prefilled(at time.Time, f *InFlight) {
	if !f.waiting {
		return
	}
	// Only a stream shows when the next prompt's turn really came.
	l.workFrom = l.workFrom.Add(seconds(float64(f.uncached) * l.speed.prefill))
	if f.streamed || at.Before(l.workFrom) {
		l.workFrom = at
	}
	l.waiting--
	l.pending -= f.uncached
	f.waiting, f.firstStep = false, l.steps-l.stepsIn(max(0, l.asOf.Sub(at).Seconds()))
	l.young += l.youthOf(f)
}

func (l *load) remove(now time.Time, f *InFlight) {
	l.advance(now)
	l.prefilled(now, f)
	l.inFlight--
	l.context -= f.tokens
	l.young = max(0, l.young-l.youthOf(f))
	if l.inFlight == 0 {
		l.young = 0 // exactly, so that idle replicas tie
	}
}

func (l *load) youthOf(f *InFlight) float64 {
	return math.Exp((f.firstStep - l.steps) / youthSteps)
}

// backlog estimates the pending tokens that are still to be computed.
func (l *load) backlog(now time.Time) float64 {
	pending := float64(l.pending)
	done := max(0, now.Sub(l.workFrom).Seconds()) / l.speed.prefill
	// Work that is overdue is taken to need as long again, or a stalled replica would look idle.
	return min(math.Abs(pending-done), pending)
}

// Pending returns the uncached tokens of the requests that have no first token yet.
func (l *load) Pending(now time.Time) int {
	l.advance(now)
	return l.pending
}

// odometer is a reading of all that a replica has done.
type odometer struct {
	at                        time.Time
	prefilled, contextSeconds float64
}

func (l *load) read(now time.Time) odometer {
	l.advance(now)
	return odometer{now, float64(l.totalUncached) - l.backlog(now), l.contextSeconds}
}

// since returns the work between two readings, in which an answer grew by so many tokens.
func (o odometer) since(earlier odometer, steps int) work {
	w := work{prefill: max(0, o.prefilled-earlier.prefilled), steps: float64(steps)}
	if passed := o.at.Sub(earlier.at).Seconds(); passed > 0 {
		w.context = w.steps * (o.contextSeconds - earlier.contextSeconds) / passed
	}
	return w
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
