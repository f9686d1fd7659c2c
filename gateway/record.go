package gateway

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/quota/flood"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// finish frees the seat and writes the record, once. A nil err is an answer. It
// must come before the client is given the end of its reply.
func (x *exchange) finish(err *wire.Error) {
	if x.finished {
		return
	}
	x.conclude(err)
	if x.finished = true; !x.metered() {
		return
	}
	r := &x.record
	x.settleAndRecord()
	x.observeEnd()
	if x.g.floods.Count(r) {
		x.releaseBody()
		clock.Sleep(x.client.Context(), flood.Delay)
	}
	if x.g.log.Enabled(context.Background(), slog.LevelDebug) {
		x.g.log.Debug("request", "id", r.ID, "team", r.Team, "model", r.Model, "backend", r.Backend,
			"result", r.Result, "status", r.Status, "error", r.Error, "took", r.Total)
	}
}

func (x *exchange) metered() bool { return x.caller != nil && x.api != nil && x.api.Metered }

// conclude frees the seat and fills in the record. It may be called again, if a
// client then fails to take its answer: the result changes, and the bill stands.
func (x *exchange) conclude(err *wire.Error) {
	if err != nil {
		x.call.Close()
	}
	if !x.metered() {
		x.leave(dispatch.Result{}) // counting tokens shows nothing of an engine's speed
		return
	}
	r := &x.record
	r.Result, r.Status = resultOf(err), x.http.Response.StatusCode()
	if err != nil {
		r.Error = err.Code
		if !x.streaming && !x.headersSent {
			r.Status = err.Status
		}
	}
	x.explain(err)
	// If measuring panics, the request is finished again without it, and so still has a record and frees its hold.
	if !x.measured {
		x.measured, r.Total = true, x.elapsed()
		x.leave(x.measure())
		if x.servedByHungReplica() {
			r.Tokens, r.UsageSource, r.CacheSource = meter.Tokens{}, "", ""
		}
	}
	x.charge()
	if x.class != nil {
		r.JudgeSLO(x.hold.ExtendObjective(x.class.SLO.TTFT), x.class.SLO.TBT, x.hold.ExtendObjective(x.class.SLO.Total))
	}
}

// measure fills in the record's tokens and times, and says how its seat ends. The result must be set.
func (x *exchange) measure() dispatch.Result {
	r := &x.record
	end := dispatch.Result{Answered: r.Result == meter.Answered, API: x.api}
	if !end.Answered && x.seat.Endpoint != nil && r.Stream && !x.streaming {
		x.seat.Retract(x.ticket.Prompt) // the client left during prefill, or before it
	}
	// An engine has worked for the request if it answered, began to, or was still at it.
	if x.served.Endpoint != nil && x.call.Sent() {
		r.FinishReason = x.reply.FinishReason
		x.countTokens()
		x.diagnose()
		x.timing.Fill(r)
	}
	if end.Uncached, end.Output = int(r.Tokens.Uncached()), int(r.Tokens.Output); r.CacheSource == meter.Unknown {
		end.Uncached -= end.Uncached * x.served.Cached / max(x.served.Tokens, 1)
	}
	return end
}

func resultOf(err *wire.Error) meter.Result {
	switch {
	case err == nil:
		return meter.Answered
	case err.Status == wire.StatusClientLeft:
		return meter.Cancelled
	case err.Code == wire.CodeOverloaded || err.Status == http.StatusTooManyRequests:
		return meter.Rejected
	case err.Status < http.StatusInternalServerError:
		return meter.Invalid
	}
	return meter.Failed
}

// explain puts in the record why the request waited, and why it was degraded or shed.
func (x *exchange) explain(err *wire.Error) {
	r, t := &x.record, &x.ticket
	r.WaitedFor = string(t.WaitedFor)
	switch {
	case t.ShedBy != "":
		r.DegradeCause = t.ShedBy
	case len(r.Degraded) > 0 && x.model != x.asked:
		r.DegradeCause = t.MovedBy
	case len(r.Degraded) > 0:
		r.DegradeCause = t.TrimmedBy
	case err != nil && err.Code == wire.CodeOverloaded && r.Attempts > 0:
		r.DegradeCause = meter.ByNoReplica
	}
}
