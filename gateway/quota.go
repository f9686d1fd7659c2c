package gateway

import (
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// holdQuota holds what the request may use on the model that it is prepared for. A
// spent budget may instead bar that model, which sends the request to a cheaper one.
func (x *exchange) holdQuota() *wire.Error {
	if !x.api.Metered || x.hold.Covers(x.model.Model, x.trimmed) {
		x.hold.Renew()
		return nil
	}
	t := &x.ticket
	waited, refusal := x.hold.Take(x.client.Context(), &quota.Request{
		ID: x.record.ID, Arrival: x.record.Time, Team: x.caller.Team, Class: x.class, Timeouts: &x.cfg.Timeouts, NeverCut: x.optedOut(headerDegrade),
		Asked: x.asked.Model, Model: x.model.Model, Replicas: replicasOf(x.model), Estimator: x.estimator(),
		Body: x.request.Parsed(), Trimmed: x.trimmed, Prompt: &x.prompt.Prompt,
	})
	if waited > 0 { // the wait was the team's own doing, so it must not look like an overload of the model
		t.Arrival, t.WaitedFor = t.Arrival.Add(waited), quota.WaitReason
	}
	switch {
	case refusal == nil:
		t.Barred = t.Barred && x.model != x.asked
		x.prompt.MaxTokens = cmp.Or(x.hold.Cap(), x.request.Parsed().MaxTokens) // an abandoned answer's estimate stays within it
		if x.record.Stream {                                                    // its headers leave before it is settled
			x.hold.SetHeaders(&x.http.Response.Header)
		}
		return nil
	case x.client.Context().Err() != nil:
		return x.interrupted()
	case refusal.Downshift:
		t.Fallbacks = slices.DeleteFunc(t.Fallbacks, func(m *dispatch.Model) bool { return !refusal.Allows(m.Model) })
		if len(t.Fallbacks) > 0 {
			t.Barred = true
			return nil
		}
		if t.Barred && x.failures.failed() {
			return x.failures.last.ClientError() // a cheaper model failed, and may not next time
		}
	}
	return refusal.Err
}

// replicasOf sums up a model's replicas, for a hold that must do for any of them.
func replicasOf(m *dispatch.Model) (r quota.Replicas) {
	unknown := false
	for _, e := range m.Endpoints() {
		if context := int64(e.ContextLength()); context > 0 {
			r.LongestContext, r.ShortestContext = max(r.LongestContext, context), min(cmp.Or(r.ShortestContext, context), context)
		} else {
			unknown = true
		}
		r.Hosted = r.Hosted || e.Kind.Hosted
	}
	if unknown {
		r.LongestContext = 0
	}
	return r
}

// settleAndRecord settles the hold and appends the record, in the order that package quota requires.
func (x *exchange) settleAndRecord() {
	x.hold.Settle(&x.record, &x.reply, quota.Attempts{
		Delivered: x.failures.deliveries > 0, TurnedAway: x.failures.turnedAway, PromptTokens: int64(x.prompt.Fingerprint.Tokens()),
	})
	x.g.store.Append(&x.record)
	x.g.quotas.NoteRecord(&x.record)
	x.hold.Publish()
	if !x.streaming {
		x.hold.SetHeaders(&x.http.Response.Header)
	}
}

// noteCap tells the client and the record if an answer that is not streamed was cut by its cap.
// It must come before the answer is announced.
func (x *exchange) noteCap() {
	if setting := x.hold.CutBy(&x.reply); setting != "" {
		x.http.Response.Header.Set("X-Sluice-Cut-By", setting)
		if r := &x.record; !slices.Contains(r.Degraded, string(policy.Trim)) {
			r.Degraded = slices.Insert(r.Degraded, 0, string(policy.Trim))
		}
		x.ticket.TrimmedBy = meter.ByBudget
	}
}

// showUsage answers GET /v1/usage, for the caller's own team.
func (x *exchange) showUsage() *wire.Error {
	x.http.Response.Header.Set("Cache-Control", "no-store")
	x.sendJSON(x.g.quotas.Usage(x.caller.Team))
	return nil
}
