package observe

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/meter"
)

// Request observes one request, and is used only by that request's goroutine. Call Begin first and End last. For
// each try between them, call Wait and then Attempt, and then AttemptFailed if the try fails.
type Request struct {
	observer *Observer
	caller   traceparent // has no span if the trace begins here
	sampled  bool
	attempt  attempt // the latest
	open     bool    // the latest attempt has not ended

	// These are kept only for a sampled request.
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

// Begin reads the caller's trace headers. A request that is not metered gets no call of End, and so has no spans.
func (r *Request) Begin(o *Observer, traceparent, tracestate []byte, metered bool) {
	r.observer, r.caller = o, parseTraceparent(traceparent)
	if o.tracer == nil || !metered {
		return
	}
	if !r.caller.trace.IsValid() {
		r.caller.trace, tracestate = newTraceID(), nil
	}
	r.sampled = o.sampler.samples(r.caller)
	if r.sampled {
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

// BeganTrace reports whether the gateway started the trace. If so, the caller's tracestate must not be passed on.
func (r *Request) BeganTrace() bool { return r.caller.trace.IsValid() && !r.caller.span.IsValid() }

// Wait notes that the request asks for a replica. Asking again keeps the first time.
func (r *Request) Wait() {
	if r.sampled && r.waitsSince.IsZero() {
		r.waitsSince = r.observer.clock.Now()
	}
}

// Attempt notes that the request is about to be sent to a replica, which it was assigned at since.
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

// AttemptFailed ends the attempt. The result and code are what the client would get if there were no retry.
func (r *Request) AttemptFailed(result meter.Result, code string) {
	r.endAttempt(result, errorType(code), r.observer.clock.Now())
}

func (r *Request) endAttempt(result meter.Result, errorType string, now time.Time) {
	a := &r.attempt
	a.result, a.errorType, a.end, r.open = result, errorType, now, false
	r.observer.traffic.addAttempt(a)
	if r.sampled {
		r.ended = append(r.ended, *a)
	}
}

// End counts the request, and hands its spans and its record to the exporters. The argument asked is the
// configured name of the model that the client asked for, or empty if there is no such model.
func (r *Request) End(record *meter.Record, asked string) {
	o := r.observer
	end := finished{Record: record, at: record.Time.Add(record.Total), asked: asked, errorType: errorType(record.Error), onEngine: r.open}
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
		logCost(o.costLog, end, within)
	}
}

// finished is a request that has ended: its record, and what the record does not hold.
type finished struct {
	*meter.Record
	at                       time.Time
	asked, engine, errorType string
	onEngine                 bool // the request ended during its last attempt, and not in the queue
}

// logCost exports a record. Its body is the journal's JSON, which keeps the dollars exact.
func logCost(to log.Logger, end finished, within traceparent) {
	var entry log.Record
	entry.SetEventName("sluice.cost_record")
	entry.SetTimestamp(end.at)
	entry.SetSeverity(log.SeverityInfo)
	entry.SetBody(attribute.StringValue(string(end.AppendJSON(make([]byte, 0, 2048)))))
	entry.AddAttributes(withoutEmpty([]attribute.KeyValue{
		keyRequestID.String(end.ID), keyTeam.String(end.Team), keyClass.String(end.Class), keyModel.String(end.Model), keyResult.String(string(end.Result)),
	})...)
	ctx := context.Background()
	if within.span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: within.trace, SpanID: within.span, TraceFlags: within.flags}))
	}
	to.Emit(ctx, entry)
}
