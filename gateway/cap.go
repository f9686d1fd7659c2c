package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// headerCutBy names the setting that cut an answer short.
const headerCutBy = "X-Sluice-Cut-By"

// capOutput limits the answer to what the request's hold pays for.
func (x *exchange) capOutput(out *wire.Outgoing, to *member) {
	if limit := x.hold.plan.Cap; limit > 0 {
		out.Cap(limit, isOpenAI(to.URL.Host))
	}
}

func isOpenAI(host string) bool {
	host, _, _ = strings.Cut(host, ":")
	return strings.HasSuffix(host, ".openai.com") || strings.HasSuffix(host, ".openai.azure.com") || strings.HasSuffix(host, ".cognitiveservices.azure.com")
}

// withdrawCap ends an attempt that an engine may have refused only for its cap,
// and reports whether it has. The request then waits for a hold that needs none.
func (x *exchange) withdrawCap(fault *wire.Fault) bool {
	if x.hold.plan.Cap == 0 || fault.Blame != wire.BlameRequest {
		return false
	}
	x.hold.capRefused = true
	x.g.dispatcher.retract(&x.seat, x.ticket.prompt)
	x.call.Close()
	x.leave(ending{})
	x.served = seat{}
	return true
}

// reachedCap reports whether a whole answer stopped at the gateway's cap, and not by itself.
func (x *exchange) reachedCap() bool {
	limit := x.hold.plan.Cap
	if limit == 0 {
		return false
	}
	output := x.reply.Usage().Output
	if x.reply.FinishReason == "length" {
		return !output.Known || output.N >= limit
	}
	// Some engines give a tool call as the reason even if it was cut.
	return x.reply.FinishReason != "stop" && output.N >= limit*x.hold.need.Choices
}

// noteCap tells the client and the record if an answer that is not streamed was cut by its cap.
// It must come before the answer is announced.
func (x *exchange) noteCap() {
	if !x.reachedCap() {
		return
	}
	setting := "tokens_per_minute"
	if x.hold.cappedByBudget {
		setting = "budget"
	}
	x.http.Response.Header.Set(headerCutBy, setting)
	if r := &x.record; !slices.Contains(r.Degraded, string(policy.Trim)) {
		r.Degraded = slices.Insert(r.Degraded, 0, string(policy.Trim))
	}
	x.ticket.trimmedBy = meter.ByBudget
}

// capError returns the error that ends a stream that was cut by its cap, or nil.
func (x *exchange) capError() *wire.Error {
	if !x.reachedCap() {
		return nil
	}
	return x.answerCut(x.hold.cappedByBudget)
}

// answerCut returns the error that ends a stream for which the team has no more room.
func (x *exchange) answerCut(byBudget bool) *wire.Error {
	team := x.caller.Team.Name
	if byBudget {
		return wire.Errorf(http.StatusTooManyRequests, wire.CodeBudgetSpent,
			"The answer was cut short, because team %s's budget is spent or held for its other requests. GET /v1/usage shows what is left.", team)
	}
	return wire.Errorf(http.StatusTooManyRequests, wire.CodeRateLimit,
		"The answer was cut short, because team %s has reached its limit of tokens a minute. Send fewer requests at once.", team)
}
