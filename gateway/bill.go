package gateway

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
)

func (x *exchange) estimator() *meter.Estimator {
	return x.model.Estimator(x.caller.Team.Name)
}

func (x *exchange) estimatePrompt() int64 { return x.prompt.Estimate(x.estimator()) }

// countTokens fills in the record's tokens, and notes what the reply has shown of its replica.
func (x *exchange) countTokens() {
	r, on := &x.record, &x.served
	dispatched := on.Start.Sub(r.Time)
	call := usage.Call{
		Prompt: &x.prompt.Prompt, Reply: &x.reply, Estimator: x.estimator(),
		Generates: x.api.Generates, Streamed: r.Stream, Answered: r.Result == meter.Answered,
		Took: max(cmp.Or(x.repliedAfter, r.Total)-dispatched, 0),
		Backend: usage.Backend{
			Hosted: on.Kind.Hosted, ReportsCache: on.ReportsCacheOn(x.backendDialect),
			ExpectedTokens: on.Tokens, ExpectedCached: on.Cached, ExpectedPrefill: on.Prefill,
		},
	}
	if x.timing.Started() {
		call.FirstToken = max(x.timing.First()-dispatched, time.Nanosecond)
	}
	if !usage.IsComplete(&x.reply, x.api.Generates) {
		// These cost a lock or a pass over the body, so only an estimate gets them.
		call.CutAt = x.hold.OutputAtCut()
		call.Backend.ContextLength = cmp.Or(on.ContextLength(), x.model.ContextLength)
		call.Backend.Stalled = x.repliedAfter == 0 && on.StoodStill()
		if x.backendDialect.Blocks && on.Kind.Hosted && x.request != nil {
			call.CacheMarks = new(x.request.Parsed().CacheMarks())
		}
	}
	call.Count(r)

	// Only a prompt that should have hit shows that an engine does not report its cache.
	const sureHit = 256
	if x.reply.Usage().Cached.N > 0 {
		x.g.monitor.NoteCacheHit(on.Replica, x.backendDialect)
	} else if r.CacheSource == meter.Unknown && call.Answered && on.Cached >= sureHit {
		x.g.monitor.NoteHiddenHit(on.Endpoint, x.backendDialect)
	}
	x.g.responses.Finish(r, x.prompt.Conversation)
}

// charge prices the record's tokens at the model that served them.
func (x *exchange) charge() {
	r, m := &x.record, x.model
	if m == nil {
		m = x.asked
	}
	switch {
	case m == nil:
		r.Cost = meter.Some(meter.Cost{}) // no model, and so no backend
	case m.Price == nil:
	case m == x.asked:
		r.Charge(m.Price, nil)
	default:
		r.Charge(m.Price, x.asked.Price)
	}
}
