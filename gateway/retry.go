package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/dispatch/monitor"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	// busyPause is the pause for a busy replica that does not name one.
	busyPause = time.Second
	// shortestRetry keeps refused clients from coming straight back.
	shortestRetry = 500 * time.Millisecond
	// credentialsPause keeps requests off a replica that refuses their key, while there are others.
	credentialsPause = 5 * time.Second
)

// failures is what has gone wrong with a request so far.
type failures struct {
	last       *wire.Fault
	deliveries int  // attempts that an engine may have worked on
	turnedAway bool // a backend has refused it, and not for being busy
	rescued    bool

	// These count against their replicas if another one answers.
	errors, refusals []dispatch.Failure
	// doubted is a refusal that is being checked. It stands unless another replica answers.
	doubted *wire.Fault
}

// failed reports whether the last attempt ended by a backend's own fault.
func (f *failures) failed() bool { return f.last != nil && isFailure(f.last) }

func isFailure(fault *wire.Fault) bool {
	return fault.Blame == wire.BlameBackend || fault.Blame == wire.BlameTimeout || fault.Blame == wire.BlameUnreachable
}

// giveUp ends an attempt that failed. It returns the client's error, or nil if
// another replica should be tried.
func (x *exchange) giveUp(fault *wire.Fault) *wire.Error {
	if err := x.interrupted(); err != nil {
		x.noteAbandoned()
		return err
	}
	if errors.Is(fault.Cause, errNoReplyMemory) {
		return bodymem.ErrExhausted()
	}
	t, failed, past := &x.ticket, x.seat, &x.failures
	x.replyMemory.Free()
	x.repliedAfter = 0
	x.seat.Retract(x.ticket.Prompt)
	if fault.RefusesPriority() && (past.last == nil || !past.last.RefusesPriority() || !failed.Replica.RefusesPriority()) {
		failed.Replica.NotePriorityRefused(time.Now())
		x.call.Close()
		x.leave(dispatch.Result{})
		x.served, past.last = dispatch.Assignment{}, fault
		return nil // it goes again without the field
	}
	if fault.TooLong && x.surelyFits(failed.Endpoint) {
		fault.TooLong = false // so it is checked as any other refusal is
	}
	past.turnedAway = past.turnedAway || fault.Blame == wire.BlameCredentials || fault.Blame == wire.BlameUnsupported
	trimRefused := fault.Blame == wire.BlameRequest && x.request.Trimmed() && !fault.TooLong
	if trimRefused {
		t.Trimmable = false // the engine may not take what the trim has set
	} else {
		t.Exclude(failed.Endpoint)
	}
	if fault.Blame == wire.BlameBackend || fault.Blame == wire.BlameTimeout || fault.TooLong {
		past.deliveries++
	}
	if isFailure(fault) {
		past.errors = append(past.errors, x.noteFailure(fault))
	}
	if fault.Blame == wire.BlameTimeout && !x.record.Stream && !failed.Replica.Hung() {
		// It would take as long anywhere. It keeps its seat until the engine's work has been counted.
		past.errors[len(past.errors)-1].NotRetried()
		x.logFailure(fault)
		return fault.ClientError()
	}
	// The time that a replica has wasted must not use up the wait that the request may have for the next.
	t.Arrival = t.Arrival.Add(time.Since(failed.Start))
	x.leaveAfter(fault)
	x.served, past.last = dispatch.Assignment{}, fault
	switch {
	case fault.TooLong && failed.RefusedAsTooLong(t, fault.ContextLimit()) && past.deliveries < dispatch.MostDeliveries:
	case trimRefused:
	case fault.Blame == wire.BlameRequest && x.model != x.asked:
		// The smaller model can't take what the one that was asked for might.
		t.Fallbacks, t.Form = nil, dispatch.Form{Model: x.asked}
	case fault.Blame == wire.BlameUnsupported && x.model == x.asked:
		t.Fallbacks = nil // that is no overload or outage
	case fault.Blame == wire.BlameRequest && !fault.TooLong && x.doubtsRefusal(&failed):
		t.Fallbacks, past.doubted = nil, fault
	case fault.Blame == wire.BlameRequest:
		return fault.ClientError()
	case past.deliveries >= dispatch.MostDeliveries:
		return cmp.Or(past.doubted, fault).ClientError()
	}
	return nil
}

// surelyFits reports whether the request is well within the context that a member lists. No token is shorter than a byte.
func (x *exchange) surelyFits(m *dispatch.Endpoint) bool {
	const templateRoom = 1024
	return x.prompt.AllText && x.request.Parsed().Size()+int(x.prompt.MaxTokens)+templateRoom < m.Served.ContextLen
}

func (x *exchange) noteFailure(fault *wire.Fault) dispatch.Failure {
	return x.seat.Failed(x.backendDialect, fault.Blame)
}

func (x *exchange) doubtsRefusal(refused *dispatch.Assignment) bool {
	past := &x.failures
	past.refusals = append(past.refusals, refused.Failed(x.backendDialect, wire.BlameRequest))
	return x.g.dispatcher.DoubtsRefusal(&x.ticket, past.refusals)
}

// noteAnswer follows the first output of an answer.
func (x *exchange) noteAnswer() {
	if past := &x.failures; len(past.errors)+len(past.refusals) > 0 {
		x.seat.AnsweredAfter(slices.Concat(past.errors, past.refusals))
	}
}

// noteAbandoned follows a client that has left before any output.
func (x *exchange) noteAbandoned() {
	if x.call.Sent() && x.g.life.Err() == nil {
		x.inquiry = x.seat.Abandoned(x.backendDialect)
	}
}

// servedByHungReplica reports whether the request got nothing from a replica that
// was doing no work. It waits for any inquiry into that, as the client has gone.
func (x *exchange) servedByHungReplica() bool {
	if x.inquiry != nil {
		select {
		case <-x.inquiry:
		case <-x.g.life.Done():
		}
	}
	return x.served.Endpoint != nil && !x.timing.Started() && !x.reply.Finished() && x.served.Replica.Hung()
}

// leaveAfter gives up the seat on a replica that has failed.
func (x *exchange) leaveAfter(fault *wire.Fault) {
	x.call.Close()
	var pause time.Duration
	switch fault.Blame {
	case wire.BlameBusy:
		pause = cmp.Or(fault.RetryAfter, busyPause)
	case wire.BlameCredentials:
		pause = credentialsPause
	}
	if isFailure(fault) || fault.Blame == wire.BlameCredentials {
		x.logFailure(fault)
	}
	if isFailure(fault) || fault.Blame == wire.BlameUnsupported {
		x.seat.Replica.AskForHealthCheck()
	}
	x.leave(dispatch.Result{Pause: pause})
}

func (x *exchange) logFailure(fault *wire.Fault) {
	x.g.log.Warn("backend failed", "id", x.record.ID, "backend", x.seat.Name, "fault", fault.What, "status", fault.Status, "cause", fault.Cause)
}

// leave gives up the seat, if there is one.
func (x *exchange) leave(end dispatch.Result) {
	if x.seat.Endpoint != nil {
		defer func() { x.seat = dispatch.Assignment{} }() // even after a panic, or it would be released twice
		x.seat.Release(end)
	}
}

// refusal returns the client's error for a request that got no seat.
func (x *exchange) refusal(cause error) *wire.Error {
	if err := x.interrupted(); err != nil {
		return err
	}
	past := &x.failures
	if past.doubted != nil {
		return past.doubted.ClientError()
	}
	if refused, ok := errors.AsType[*dispatch.Overload](cause); ok {
		x.ticket.ShedBy = cmp.Or(x.ticket.ShedBy, meter.ByOverload)
		// The SDKs do not retry after a longer wait than a minute.
		wait := min(max(refused.Wait, shortestRetry), time.Minute)
		if refused.Wait <= 0 {
			wait = dispatch.UnknownWait
		}
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeOverloaded,
			"The model %q is overloaded: %s. Try again after the time in Retry-After.", x.model.Name, refused.Why).After(wait)
	}
	switch {
	case errors.Is(cause, dispatch.ErrBarred) && !past.failed():
		return x.hold.LastRefusal()
	case past.last != nil:
		return past.last.ClientError()
	case x.ticket.Home != "":
		return affinity.ErrBackendDown(monitor.CheckEvery)
	case !slices.ContainsFunc(x.model.Entries(), func(b *config.Backend) bool { return b.Serves(x.class.Name) }) && x.g.snapshot.Load() == x.cfg:
		return wire.Errorf(http.StatusForbidden, wire.CodeClassNotAllowed,
			"No backend of the model %q takes the class %s. Set x-sluice-class to another.", x.model.Name, x.class.Name)
	}
	return x.errNoBackend()
}

// withdrawAttempt ends an attempt as if it had not been made, with no blame for its replica.
func (x *exchange) withdrawAttempt() {
	x.seat.Retract(x.ticket.Prompt)
	x.call.Close()
	x.leave(dispatch.Result{})
	x.served = dispatch.Assignment{}
}

// errNoBackend is the error for a model that has no replica to serve it.
func (x *exchange) errNoBackend() *wire.Error {
	if x.g.dispatcher.AwaitsModel(x.model) {
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"No healthy backend has loaded the model %q. Ask the operator to look at `sluice status`.", x.model.Name).After(monitor.CheckEvery)
	}
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
		"No backend of the model %q is healthy. Try again shortly.", x.model.Name).After(monitor.CheckEvery)
}
