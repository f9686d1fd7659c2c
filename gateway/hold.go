package gateway

import (
	"cmp"
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// longestHoldWait bounds the wait for a hold, in a class that would wait longer.
	longestHoldWait = 30 * time.Second
	// longestToken is more bytes than the tokens of any real answer average.
	longestToken = 8
)

// hold is a request's claim on its team's limits and budget. The zero hold is none.
type hold struct {
	form     form // that it is sized for; its model is nil until there is a hold
	need     policy.Need
	plan     policy.Plan
	pricing  pricing
	pictures int // in the prompt, if its count will show how many tokens they take

	renewed  time.Time
	waited   time.Duration // for Redis, when it was last asked
	inLine   time.Duration // how long it has waited for its team's other requests
	barredBy *wire.Error   // what the client is told if no smaller model will do

	cappedByBudget bool // and not by the limit on tokens
	capRefused     bool // an engine would not take a cap

	// A stream's hold is looked at again when its output reaches any of these.
	checkBytes, checkEvents, checkDense int
	promptKnown                         bool
	stalled                             time.Duration
	cutAt                               int64 // the output that it had made when its hold could not grow
}

// excuse extends an objective, if it is set, by the time that the team's own limits cost the request.
func (h *hold) excuse(objective time.Duration) time.Duration {
	if objective == 0 {
		return 0
	}
	return objective + h.inLine
}

// ask puts a claim to the team's account, and keeps it if it is granted.
func (x *exchange) ask(now time.Time, plan policy.Plan) policy.Verdict {
	h := &x.hold
	plan.ID, plan.Expires = x.record.ID, now.Add(2*x.longestSilence())
	verdict := x.account().Hold(now, plan.Claim)
	if h.waited = verdict.Waited; verdict.Cause == policy.Granted {
		h.plan, h.renewed = plan, now
	}
	return verdict
}

// takeHold asks for the hold that the request needs before dispatch. While that
// is only held by the team's other requests, it waits in the team's line.
func (x *exchange) takeHold() policy.Verdict {
	account, need := x.account(), x.need()
	line, began := account.Line(), time.Now()
	crowd := line.Crowd(began)
	verdict := x.tryHold(began, &need, crowd)
	if need.MayStartSoon(&verdict, crowd.Waiting) {
		line.Wait(x.client.Context(), min(x.class.MaxWait, longestHoldWait), func(crowd policy.Crowd) bool {
			verdict = x.tryHold(time.Now(), &need, crowd)
			line.NoteSpent(verdict.Budget.Spent)
			return !need.MayStartSoon(&verdict, 0)
		})
		// The wait was the team's own doing, so it must not look like an overload of the model.
		waited := time.Since(began)
		x.ticket.place.Arrival, x.hold.inLine = x.ticket.place.Arrival.Add(waited), x.hold.inLine+waited
		x.ticket.waitedFor = policy.TeamQuota
	}
	if verdict.Cause == policy.OverdraftTaken {
		if verdict.Cause = policy.TooManyTokens; need.ShortOfMoney(&verdict.Standing) {
			verdict.Cause = policy.BudgetHeld
		}
	}
	return verdict
}

func (x *exchange) tryHold(now time.Time, need *policy.Need, crowd policy.Crowd) policy.Verdict {
	h, account := &x.hold, x.account()
	standing := account.Standing(now)
	plan := need.First(&standing, &h.plan, crowd)
	verdict := x.ask(now, plan)
	if verdict.Cause == policy.TooManyTokens && !plan.Overdraft {
		// Others were quicker. A smaller claim may fit, or else has the truer wait.
		standing = verdict.Standing
		verdict = x.ask(now, need.First(&standing, &h.plan, crowd))
	}
	if verdict.Cause != policy.Granted {
		return verdict
	}
	h.form, h.need = x.ticket.form, *need
	if x.prompt.MaxTokens = x.draft.request.MaxTokens; h.plan.Cap > 0 {
		x.prompt.MaxTokens = h.plan.Cap // an abandoned answer's estimate stays within it
		h.cappedByBudget = need.ShortOfMoney(&standing)
		account.Line().NoteCap(now)
	}
	return verdict
}

// holdIsDue reports whether a stream may be about to outgrow its hold. It is asked after every event.
func (x *exchange) holdIsDue() bool {
	return x.reply.OutputBytes >= x.hold.checkBytes || x.reply.TokenEvents >= x.hold.checkEvents || x.reply.DenseOutput >= x.hold.checkDense
}

// followAnswer keeps a stream's hold ahead of its answer. It returns the error
// that the stream ends with if it can't. Flush is called before any wait.
func (x *exchange) followAnswer(flush func()) *wire.Error {
	h, reply := &x.hold, &x.reply
	if h.form.model == nil || h.need.Choices == 0 || reply.Finished() {
		h.checkBytes, h.checkEvents, h.checkDense = math.MaxInt, math.MaxInt, math.MaxInt
		return nil
	}
	x.tightenHold(flush)

	if h.withinLimit(reply) {
		h.checkBytes, h.checkEvents, h.checkDense = int(longestToken*h.plan.Output)+1, int(h.plan.Output)+1, math.MaxInt
		return nil
	}

	reply.WatchDensity = true

	// An event is paid for before it is read, and it may carry many tokens.
	made := x.outputSoFar()
	nextEvent := made/int64(max(reply.TokenEvents, 1)) + 1
	if made+nextEvent > h.plan.Output {
		flush()
		if err := x.growHold(made, 2*nextEvent); err != nil {
			return err
		}
	}
	// The estimate grows no faster than the bytes and the events do.
	scale := float64(h.plan.Output-nextEvent) / float64(max(made, 1))
	h.checkBytes = max(int(scale*float64(reply.OutputBytes)), reply.OutputBytes+1)
	h.checkEvents = max(int(scale*float64(reply.TokenEvents)), reply.TokenEvents+1)
	h.checkDense = max(int(h.plan.Output-nextEvent), reply.DenseOutput+1)
	return nil
}

// withinLimit reports whether the engine itself will stop within the hold. Then an estimate
// that runs high must not cut the answer. An engine that plainly ignores its limit is followed.
func (h *hold) withinLimit(reply *wire.Reply) bool {
	limit := h.need.Choices * cmp.Or(h.plan.Cap, h.need.MaxOutput)
	return h.plan.Output >= limit && int64(reply.TokenEvents) <= limit && int64(reply.OutputBytes) <= longestToken*limit
}

// outputSoFar returns the tokens that the stream would be billed for if it were cut now.
func (x *exchange) outputSoFar() int64 {
	reply := &x.reply
	return max(x.estimator().Output(reply.OutputBytes, reply.TokenEvents), int64(reply.DenseOutput), reply.Usage().Output.N)
}

// tightenHold replaces the bound on the prompt with its count, if the stream has opened with one.
func (x *exchange) tightenHold(flush func()) {
	h := &x.hold
	if h.promptKnown || h.plan.Ample || h.need.Prompt.Cost == 0 {
		return
	}
	if tokens := x.reply.Usage().Prompt.N; tokens > 0 {
		h.promptKnown = true
		h.pricing.apply(&h.need, tokens)
		h.need.LikelyCost = h.need.Prompt.Cost
		flush()
		x.ask(time.Now(), h.need.Tightened(&h.plan)) // if that is more and is refused, the next step asks again
	}
}

// growHold asks for a hold on at least so much more output than has been made.
func (x *exchange) growHold(made, more int64) *wire.Error {
	h, account := &x.hold, x.account()
	var verdict policy.Verdict
	try := func() (done bool) {
		now := time.Now()
		standing := account.Standing(now)
		verdict = x.ask(now, h.need.Next(&standing, &h.plan, made, more))
		return verdict.Cause == policy.Granted || !h.need.MayGrowSoon(&verdict)
	}
	if try(); verdict.Cause != policy.Granted {
		// Nothing of this hold will come back, so other streams must not wait for it.
		exhausted := h.plan
		exhausted.Slack = policy.Amount{}
		x.ask(time.Now(), exhausted)
		if !try() { // which goes by what the account has just said
			h.stalled = account.Line().Stall(x.client.Context(), h.stalled, try)
		}
	}
	if verdict.Cause == policy.Granted {
		return nil
	}
	h.cutAt = made
	return cmp.Or(x.interrupted(), x.answerCut(verdict.Cause == policy.BudgetSpent || h.need.ShortOfMoney(&verdict.Standing)))
}

// noteHiddenOutput learns from a settled stream whether its model's streams can be followed.
func (x *exchange) noteHiddenOutput() {
	const unseenMarkup = 256
	shown := int64(max(x.reply.TokenEvents, x.reply.OutputBytes/4))
	if x.hold.need.Watched && x.record.UsageSource == meter.Reported && x.record.Tokens.Output > 2*shown+unseenMarkup {
		x.model.pool.hidesOutput.Store(true)
	}
}
