package router

import (
	"math"
	"time"
)

const (
	// youthSteps is the number of tokens over which an answer's exposure fades.
	// One that has lived longer is likely to be long enough to absorb a stall.
	youthSteps = 8
	// churnMemory is how long tokens written to a cache count against it.
	churnMemory = time.Minute
)

// load is what a replica has been given.
type load struct {
	inFlight int
	context  int // prompt tokens in flight
	leased   int // uncached tokens, ever

	waiting    int       // requests without a first token
	pending    int       // their uncached tokens
	workFrom   time.Time // when the replica should have begun on those
	unstreamed []*Lease  // by the time that their prefill should end

	// These run up to the time asOf.
	asOf           time.Time
	steps          float64 // estimated
	young          float64 // answers under way, each fading from 1 as it grows
	churn          float64 // uncached tokens, fading
	contextSeconds float64
	requestSeconds float64
	worked         time.Duration // with any request in flight
}

// advance brings the load up to now.
func (r *Replica) advance(now time.Time) {
	if passed := now.Sub(r.asOf).Seconds(); r.asOf.IsZero() {
		r.asOf = now
	} else if passed > 0 {
		steps := r.stepsIn(passed)
		if r.inFlight > 0 {
			r.worked += now.Sub(r.asOf)
			r.requestSeconds += passed * float64(r.inFlight)
		}
		r.asOf = now
		r.steps += steps
		r.young *= math.Exp(-steps / youthSteps)
		r.churn *= math.Exp(-passed / churnMemory.Seconds())
		r.speed.evidence *= math.Exp(-passed / evidenceMemory.Seconds())
		r.contextSeconds += passed * float64(r.context)
	}
	for len(r.unstreamed) > 0 && (!r.unstreamed[0].waiting || !now.Before(r.unstreamed[0].prefilledBy)) {
		r.prefilled(r.unstreamed[0].prefilledBy, r.unstreamed[0])
		r.unstreamed[0], r.unstreamed = nil, r.unstreamed[1:]
	}
}

func (r *Replica) stepsIn(seconds float64) float64 {
	return seconds / r.speed.stepWith(float64(r.context))
}

func (r *Replica) add(now time.Time, l *Lease) {
	if r.waiting == 0 {
		r.workFrom = now
	}
	l.waiting = true
	r.inFlight++
	r.waiting++
	r.context += l.tokens
	r.pending += l.uncached
	r.leased += l.uncached
	r.churn += float64(l.uncached)
	if !l.streamed {
		// No first token will be seen, so go by when it should have come.
		l.prefilledBy = now.Add(seconds(l.ahead * r.speed.prefill))
		r.unstreamed = append(r.unstreamed, l)
	}
}

// prefilled ends a request's wait for its first token, if it has not ended.
func (r *Replica) prefilled(at time.Time, l *Lease) {
	if !l.waiting {
		return
	}
	// Only a stream shows when the next prompt's turn really came.
	if r.workFrom = r.workFrom.Add(seconds(float64(l.uncached) * r.speed.prefill)); l.streamed || at.Before(r.workFrom) {
		r.workFrom = at
	}
	r.waiting--
	r.pending -= l.uncached
	l.waiting, l.firstStep = false, r.steps-r.stepsIn(max(0, r.asOf.Sub(at).Seconds()))
	r.young += r.youthOf(l)
}

func (r *Replica) remove(now time.Time, l *Lease) {
	r.advance(now)
	r.prefilled(now, l)
	r.inFlight--
	r.context -= l.tokens
	r.young = max(0, r.young-r.youthOf(l))
	if r.inFlight == 0 {
		r.young = 0 // exactly, so that idle replicas tie
	}
}

func (r *Replica) youthOf(l *Lease) float64 {
	return math.Exp((l.firstStep - r.steps) / youthSteps)
}

// backlog estimates the pending tokens that are still to be computed.
func (r *Replica) backlog(now time.Time) float64 {
	pending := float64(r.pending)
	done := max(0, now.Sub(r.workFrom).Seconds()) / r.speed.prefill
	// Work that is overdue is taken to need as long again, or a stalled replica would look idle.
	return min(math.Abs(pending-done), pending)
}

// Pending returns the uncached tokens of the requests that have no first token yet.
func (r *Replica) Pending(now time.Time) int {
	r.advance(now)
	return r.pending
}

// odometer is a reading of all that a replica has done.
type odometer struct {
	at                        time.Time
	prefilled, contextSeconds float64
}

func (r *Replica) read(now time.Time) odometer {
	r.advance(now)
	return odometer{now, float64(r.leased) - r.backlog(now), r.contextSeconds}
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
