package quota

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// longestToken is more bytes than the tokens of any real answer average.
const longestToken = 8

// streamProgress is how far a hold has followed its stream.
type streamProgress struct {
	// The hold is checked again when the output reaches any of these. That keeps
	// the cost of each event to three comparisons.
	dueBytes, dueEvents, dueDense int

	promptCounted bool          // the hold has been revised to the engine's count of the prompt
	stalled       time.Duration // how long it has waited for its hold to grow, in all
	outputAtCut   int64
}

// Due reports whether a stream may be about to outgrow its hold, so that [Hold.Grow]
// must be called before its next event is read.
func (h *Hold) Due(reply *wire.Reply) bool {
	s := &h.stream
	return reply.OutputBytes >= s.dueBytes || reply.TokenEvents >= s.dueEvents || reply.DenseOutput >= s.dueDense
}

// Grow keeps a stream's hold ahead of its answer. If the team has too little left,
// it returns the error that the stream must end with. It calls flush before it may wait.
func (h *Hold) Grow(ctx context.Context, reply *wire.Reply, flush func()) *wire.Error {
	s := &h.stream
	if !h.taken() || h.basis.estimate.Choices == 0 || reply.Finished() {
		s.dueBytes, s.dueEvents, s.dueDense = math.MaxInt, math.MaxInt, math.MaxInt
		return nil
	}
	h.reviseForPrompt(reply, flush)
	if h.engineStopsInTime(reply) {
		s.dueBytes, s.dueEvents, s.dueDense = int(longestToken*h.granted.Output)+1, int(h.granted.Output)+1, math.MaxInt
		return nil
	}
	reply.WatchDensity = true

	// This is what the stream would be billed for if it were cut now.
	made := max(h.basis.estimator.Output(reply.OutputBytes, reply.TokenEvents), int64(reply.DenseOutput), reply.Usage().Output.N)
	// An event is paid for before it is read, and it may carry many tokens.
	nextEvent := made/int64(max(reply.TokenEvents, 1)) + 1
	if made+nextEvent > h.granted.Output {
		flush()
		if err := h.extend(ctx, made, 2*nextEvent); err != nil {
			return err
		}
	}
	// The estimate of the output grows no faster than the bytes and the events do.
	safeOutput := h.granted.Output - nextEvent
	scale := float64(safeOutput) / float64(max(made, 1))
	s.dueBytes = max(int(scale*float64(reply.OutputBytes)), reply.OutputBytes+1)
	s.dueEvents = max(int(scale*float64(reply.TokenEvents)), reply.TokenEvents+1)
	s.dueDense = max(int(safeOutput), reply.DenseOutput+1)
	return nil
}

// engineStopsInTime reports whether the engine's own limit on output is within the hold. An
// estimate that runs high must not then cut the answer. An engine that plainly ignores its limit is not trusted.
func (h *Hold) engineStopsInTime(reply *wire.Reply) bool {
	e := &h.basis.estimate
	limit := e.Choices * cmp.Or(h.granted.Cap, e.MaxOutput)
	return h.granted.Output >= limit && int64(reply.TokenEvents) <= limit && int64(reply.OutputBytes) <= longestToken*limit
}

// reviseForPrompt replaces the upper bound on the prompt with the engine's count, if the stream began with one.
func (h *Hold) reviseForPrompt(reply *wire.Reply, flush func()) {
	e := &h.basis.estimate
	if h.stream.promptCounted || h.granted.Ample || e.Prompt.Cost == 0 {
		return
	}
	if tokens := reply.Usage().Prompt.N; tokens > 0 {
		h.stream.promptCounted = true
		h.basis.pricing.apply(e, tokens)
		e.LikelyCost = e.Prompt.Cost
		flush()
		h.ask(h.account.now(), e.RevisedHold(&h.granted)) // if this is larger and is refused, the next step asks again
	}
}

// extend asks for a hold on at least so much more output than has been made.
func (h *Hold) extend(ctx context.Context, made, more int64) *wire.Error {
	a, e := h.account, &h.basis.estimate
	var decision policy.Decision
	try := func() (done bool) {
		now := a.now()
		state := a.limits.State(now)
		decision = h.ask(now, e.NextHold(&state, &h.granted, made, more))
		return decision.Cause == policy.Granted || !e.MayGrowSoon(&decision)
	}
	try()
	if decision.Cause != policy.Granted {
		// All of the present hold has been used, so other streams must not wait for any of it to come back.
		used := h.granted
		used.Slack = policy.Amount{}
		h.ask(a.now(), used)
		if !try() { // this try goes by the state that the account has just learned
			h.stream.stalled = a.waiting.stall(ctx, h.stream.stalled, try)
		}
	}
	if decision.Cause == policy.Granted {
		return nil
	}
	h.stream.outputAtCut = made
	return errAnswerCut(a.team, decision.Cause == policy.BudgetSpent || e.ShortOfMoney(&decision.State))
}

// OutputAtCut returns the tokens that a stream had made when its hold could not grow, or 0 if it was not cut.
func (h *Hold) OutputAtCut() int64 { return h.stream.outputAtCut }
