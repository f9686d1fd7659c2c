package gateway

import (
	"github.com/sluice-gateway/sluice/internal/ops/observe"
	"github.com/sluice-gateway/sluice/internal/wire"
)

func (x *exchange) beginObserving() {
	x.observed.Begin(x.g.observer, x.header(headerTraceparent), x.header(headerTracestate), x.api.Metered)
	x.record.TraceID = x.observed.TraceID()
}

// observeAttempt makes the attempt's span the engine's parent. The call must have been prepared.
func (x *exchange) observeAttempt() {
	to := x.seat.Endpoint
	x.observed.Attempt(observe.Target{Model: x.model.Name, Backend: to.Name, Engine: to.Kind.Name, URL: to.URL}, x.seat.Start)
	if parent := x.observed.AppendTraceparent(x.traceparent[:0]); len(parent) > 0 {
		x.call.Header.SetBytesV(headerTraceparent, parent)
	}
	if x.observed.BeganTrace() {
		x.call.Header.Del(headerTracestate)
	}
}

// observeFault ends an attempt, unless it was cut short, in which case it ends with its request.
func (x *exchange) observeFault(fault *wire.Fault) {
	if x.api.Metered && x.interrupted() == nil {
		err := fault.ClientError()
		x.observed.AttemptFailed(resultOf(err), err.Code)
	}
}

func (x *exchange) observeEnd() {
	var asked string
	if x.asked != nil {
		asked = x.asked.Name
	}
	x.observed.End(&x.record, asked)
}
