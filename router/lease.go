package router

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// Verdict is what a request showed of its replica's health.
type Verdict uint8

// The verdicts.
const (
	NoVerdict Verdict = iota // the client left or was at fault, or the replica was busy
	Worked
	Failed
)

var (
	errNoVerdict = errors.New("no verdict")
	errFailed    = errors.New("failed")

	breakerResults = [...]error{NoVerdict: errNoVerdict, Worked: nil, Failed: errFailed}
)

// Lease is one request's claim on a replica. It must be released exactly once.
type Lease struct {
	replica     *Replica
	report      func(error) // to the breaker; nil once that is done
	probes      int         // that it has outlasted, as a trial
	started     time.Time
	pending     int
	ahead       int // tokens to get through before the first token, its own included
	prefilledBy time.Time
}

// Lease counts a request with so many uncached tokens against the replica,
// which must have room.
func (r *Replica) Lease(now time.Time, uncached int, streamed bool) *Lease {
	l := &Lease{replica: r, started: now, pending: uncached, ahead: r.Pending(now) + uncached}
	l.report, _ = r.breaker.Allow() // HasRoom has ruled out a refusal
	if r.state == gobreaker.StateHalfOpen {
		r.trial = l
	}
	r.inFlight++
	r.pending += uncached
	if !streamed {
		// No first token will be seen, so go by when it should have come.
		l.prefilledBy = now.Add(time.Duration(float64(l.ahead) / r.prefillRate * float64(time.Second)))
		r.unstreamed = append(r.unstreamed, l)
	}
	return l
}

// FirstToken notes that a stream's prefill is over.
func (l *Lease) FirstToken(now time.Time) {
	r := l.replica
	l.prefilled()
	r.silent = 0
	// A trial ends here, so that a long answer does not keep the replica shut.
	// Other requests report at their end, so that cut streams count.
	if r.trial == l {
		l.judge(Worked)
	}
	// The wait for a short prompt is mostly not prefill.
	const telling, weight = 1024, 0.1
	if wait := now.Sub(l.started).Seconds(); l.ahead >= telling && wait > 0 {
		secondsPerToken := (1-weight)/r.prefillRate + weight*wait/float64(l.ahead)
		r.prefillRate = 1 / secondsPerToken
	}
}

// Release ends the request.
func (l *Lease) Release(verdict Verdict) {
	l.prefilled()
	l.replica.inFlight--
	if verdict == Worked {
		l.replica.silent = 0
	}
	l.judge(verdict)
}

func (l *Lease) prefilled() {
	l.replica.pending -= l.pending
	l.pending = 0
}

func (l *Lease) judge(verdict Verdict) {
	if l.report != nil {
		l.report(breakerResults[verdict])
		l.report = nil
	}
	if l.replica.trial == l {
		l.replica.trial = nil
	}
}
