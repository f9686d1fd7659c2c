package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/router"
)

const (
	// mostDeliveries bounds how many engines one request can bring down.
	mostDeliveries = 3
	// busyPause is the pause for a busy replica that does not name one.
	busyPause = time.Second
	// credentialsPause keeps requests off a replica that refuses their key, while there are others.
	credentialsPause = 5 * time.Second
)

// failures is what has gone wrong with a request so far.
type failures struct {
	last       *wire.Fault
	deliveries int // attempts that an engine may have worked on
}

// blamesBackend reports whether the last failure was a replica's own.
func (f *failures) blamesBackend() bool {
	return f.last != nil && (verdictOn(f.last) == router.Failed || f.last.Blame == wire.BlameCredentials)
}

func verdictOn(fault *wire.Fault) router.Verdict {
	switch fault.Blame {
	case wire.BlameBackend, wire.BlameTimeout, wire.BlameUnreachable:
		return router.Failed
	}
	return router.NoVerdict
}

// giveUp ends an attempt that failed. It returns the client's error, or nil if
// another replica should be tried.
func (x *exchange) giveUp(fault *wire.Fault, past *failures) *wire.Error {
	if err := x.interrupted(); err != nil {
		return err
	}
	failed := x.seat
	x.ticket.tried = append(x.ticket.tried, failed.member)
	x.g.dispatcher.retract(failed, &x.fingerprint)
	x.leaveAfter(fault)
	x.served, past.last = seat{}, fault
	if fault.Blame == wire.BlameBackend || fault.Blame == wire.BlameTimeout || fault.TooLong {
		past.deliveries++
	}
	switch {
	case fault.TooLong && x.g.dispatcher.refusedAsTooLong(&x.ticket, failed.member, fault.ContextLimit()) && past.deliveries < mostDeliveries:
	case fault.Blame == wire.BlameRequest && x.model != x.asked:
		// The smaller model can't take what the one that was asked for might.
		x.ticket.movable = false
	case fault.Blame == wire.BlameRequest,
		fault.Blame == wire.BlameTimeout && !x.record.Stream, // it would take as long anywhere
		past.deliveries >= mostDeliveries:
		return fault.ClientError()
	}
	return nil
}

// leaveAfter gives up the seat on a replica that has failed.
func (x *exchange) leaveAfter(fault *wire.Fault) {
	x.call.Close()
	verdict, pause := verdictOn(fault), time.Duration(0)
	switch fault.Blame {
	case wire.BlameBusy:
		pause = cmp.Or(fault.RetryAfter, busyPause)
	case wire.BlameCredentials:
		pause = credentialsPause
	}
	if verdict == router.Failed || fault.Blame == wire.BlameCredentials {
		x.g.log.Warn("backend failed", "id", x.record.ID, "backend", x.seat.Name, "fault", fault.What, "status", fault.Status, "cause", fault.Cause)
	}
	if verdict == router.Failed || fault.Blame == wire.BlameUnsupported {
		x.seat.replica.askForLook()
	}
	x.leave(verdict, pause)
}

// leave gives up the seat, if there is one.
func (x *exchange) leave(verdict router.Verdict, pause time.Duration) {
	if held := x.seat; held.member != nil {
		x.seat = seat{}
		x.g.dispatcher.release(held, verdict, pause)
	}
}

// refusal returns the client's error for a request that got no seat.
func (x *exchange) refusal(cause error, past *failures) *wire.Error {
	if err := x.interrupted(); err != nil {
		return err
	}
	if errors.Is(cause, errNoReplica) {
		switch {
		case past.last != nil:
			return past.last.ClientError()
		case x.ticket.home != "":
			return errHomeDown()
		}
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"No backend of the model %q is healthy. Try again shortly.", x.model.Name).After(lookEvery)
	}
	why := "its queue is full"
	if errors.Is(cause, errWaitedOut) {
		why = "no replica came free within " + x.class.MaxWait.String()
	}
	wait := min(max(x.g.dispatcher.expectedWait(x.model.pool), time.Second), time.Minute)
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded,
		"The model %q is overloaded: %s. Try again after the time in Retry-After.", x.model.Name, why).After(wait)
}
