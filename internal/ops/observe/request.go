package observe

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/meter"
)

// Request follows one request, and belongs to its goroutine. Begin comes first
// and End last. Between them, each try is Wait, Attempt and, unless it is the
// one that ends the request, perhaps AttemptFailed.
type Request struct {
	observer *Observer
	caller   traceparent // without a span, if the trace begins here
	sampled  bool
	attempt  attempt // the latest
	open     bool    // it has not ended

	// These are kept only if it is sampled.
	tracestate string
	waitsSince time.Time
	ended      []attempt
}

// Target is where an attempt goes.
type Target struct {
	Model, Backend, Engine string
	URL                    config.URL
}

type attempt struct {
	Target
	span               trace.SpanID
	queued, start, end time.Time
	result             meter.Result
	errorType          string
}

// Begin takes in the caller's trace headers. A request that is not metered will have no End, and so has no spans.
func (r *Request) Begin(o *Observer, traceparent, tracestate []byte, metered bool) {
	r.observer, r.caller = o, parseTraceparent(traceparent)
	if o.tracer == nil || !metered {
		return
	}
	if !r.caller.trace.IsValid() {
		r.caller.trace, tracestate = newTraceID(), nil
	}
	if r.sampled = o.sampler.samples(r.caller); r.sampled {
		r.tracestate = string(tracestate)
	}
}

// TraceID returns the id for the record, or "" if there is no trace to look up.
func (r *Request) TraceID() string {
	if r.sampled || r.caller.span.IsValid() {
		return r.caller.trace.String()
	}
	return ""
}

// BeganTrace reports whether the trace is the gateway's own, to which no tracestate of the caller's belongs.
func (r *Request) BeganTrace() bool { return r.caller.trace.IsValid() && !r.caller.span.IsValid() }

// Wait notes that the request asks for a seat. Asking again keeps the first time.
func (r *Request) Wait() {
	if r.sampled && r.waitsSince.IsZero() {
		r.waitsSince = time.Now()
	}
}

// Attempt notes that the request has had a seat since a time, and is about to be sent.
func (r *Request) Attempt(to Target, since time.Time) {
	r.attempt, r.open = attempt{Target: to, span: newSpanID(), queued: r.waitsSince, start: since}, true
	r.waitsSince = time.Time{}
}

// AppendTraceparent appends the header for the attempt's engine, or nothing if the caller's should pass as it is.
func (r *Request) AppendTraceparent(b []byte) []byte {
	if !r.sampled && !r.BeganTrace() {
		return b
	}
	return traceparent{r.caller.trace, r.attempt.span, r.caller.flags.WithSampled(r.sampled)}.appendTo(b)
}

// AttemptFailed ends the attempt, with what the client would be told if no other followed.
func (r *Request) AttemptFailed(result meter.Result, code string) {
	r.endAttempt(result, errorType(code), time.Now())
}

func (r *Request) endAttempt(result meter.Result, errorType string, now time.Time) {
	a := &r.attempt
	a.result, a.errorType, a.end, r.open = result, errorType, now, false
	r.observer.traffic.addAttempt(a)
	if r.sampled {
		r.ended = append(r.ended, *a)
	}
}

// End counts the request, and hands its spans and its record to the exporters.
// Asked is the configured name of the model that it asked for, if there is one.
func (r *Request) End(record *meter.Record, asked string) {
	o := r.observer
	end := ending{Record: record, at: record.Time.Add(record.Total), asked: asked, errorType: errorType(record.Error), onEngine: r.open}
	if r.open {
		r.endAttempt(record.Result, end.errorType, end.at)
	}
	if record.Model == r.attempt.Model {
		end.engine = r.attempt.Engine
	}
	o.traffic.add(&end)
	within := r.caller
	if r.sampled {
		within = r.emitSpans(end)
	}
	if o.costLog != nil {
		o.logCost(end, within)
	}
}

// ending is a record, with what else is known of its request.
type ending struct {
	*meter.Record
	at                       time.Time
	asked, engine, errorType string
	onEngine                 bool // its last attempt lasted to its end
}
