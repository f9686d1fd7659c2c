package gateway

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
)

func (x *exchange) estimator() *meter.Estimator {
	return x.model.pool.estimators.Of(x.caller.Team.Name)
}

func (x *exchange) estimatePrompt() int64 { return x.prompt.Estimate(x.estimator()) }

// countTokens fills in the record's tokens, and notes what the reply has shown of its replica.
func (x *exchange) countTokens() {
	r, on := &x.record, &x.served
	dispatched := on.taken.Sub(r.Time)
	call := usage.Call{
		Prompt: &x.prompt.Prompt, Reply: &x.reply, Estimator: x.estimator(),
		Generates: x.api.Generates, Streamed: r.Stream, Answered: r.Result == meter.Answered,
		Took: max(cmp.Or(x.repliedAfter, r.Total)-dispatched, 0),
		Backend: usage.Backend{
			Hosted: on.kind.Hosted, ReportsCache: on.reportsCache(x.backendDialect),
			ExpectedTokens: on.tokens, ExpectedCached: on.cached, ExpectedPrefill: on.prefill,
		},
	}
	if x.timing.Started() {
		call.FirstToken = max(x.timing.First()-dispatched, time.Nanosecond)
	}
	if !usage.IsComplete(&x.reply, x.api.Generates) {
		// These cost a lock or a pass over the body, so only an estimate gets them.
		call.CutAt = x.hold.OutputAtCut()
		call.Backend.ContextLength = cmp.Or(x.g.dispatcher.contextOf(on.member), x.model.ContextLength)
		call.Backend.Stalled = x.repliedAfter == 0 && x.g.dispatcher.stoodStillSince(on.replica, on.taken)
		if x.backendDialect.Blocks && on.kind.Hosted && x.request != nil {
			call.CacheMarks = new(x.request.Parsed().CacheMarks())
		}
	}
	call.Count(r)

	// Only a prompt that should have hit shows that an engine does not report its cache.
	const sureHit = 256
	if x.reply.Usage().Cached.N > 0 {
		x.g.noteHit(on.replica, x.backendDialect)
	} else if r.CacheSource == meter.Unknown && call.Answered && on.cached >= sureHit {
		x.g.noteSilence(on.member, x.backendDialect)
	}
	x.g.responses.Finish(r, x.prompt.Conversation)
}

// contextOf returns the most tokens that a member takes, or 0 if that is not known.
func (d *dispatcher) contextOf(m *member) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return m.contextLocked()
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
