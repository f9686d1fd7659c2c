package quota

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// longestWait bounds the wait for a hold, in a class that would wait longer.
const longestWait = 30 * time.Second

// WaitReason is what the record says that a request waited for, if [Hold.Take] made it wait.
const WaitReason = "its team's other requests to end"

// Hold is what one request has set aside of its team's limits and budget. The request
// takes it before dispatch, grows it as a stream goes on, and settles it at the end.
//
// A Hold belongs to its request's goroutine, and is meant to be embedded by value. Until
// [Hold.Begin] gives it an account, it limits nothing and its methods do nothing.
type Hold struct {
	account *Account
	id      string
	// silence is how long the request can go without a chance to renew the hold. A hold lasts twice as long.
	silence time.Duration

	granted   policy.Hold // as the account last granted it
	renewed   time.Time
	basis     basis
	stream    streamProgress
	storeWait time.Duration // how long Redis took, when it was last asked
	waited    time.Duration // for the team's other requests, in all
	refusal   *wire.Error   // the latest

	cappedByBudget bool // if not, any cap comes from the limit on tokens
	capRefused     bool // an engine would not take a cap
	unpublished    bool // it has been settled, and Redis has not been told

	// These are the team's rate limits as they were last seen, for the reply's headers.
	requests, tokens policy.RateState
	digits           [32]byte
}

// basis is what a hold was worked out from.
type basis struct {
	model     *config.Model // nil unless the request has a hold
	trimmed   bool
	estimate  policy.Estimate
	pricing   pricing
	estimator *meter.Estimator
	// Settling learns the size of a picture from these.
	promptBytes, pictures int
}

// Begin gives the hold its team's account, which is nil for a team with no limits and no budget.
func (h *Hold) Begin(account *Account) { h.account = account }

func (h *Hold) taken() bool { return h.basis.model != nil }

// Covers reports whether the request can go to a model without a call to [Hold.Take].
func (h *Hold) Covers(model *config.Model, trimmed bool) bool {
	if h.account == nil {
		return true
	}
	return h.basis.model == model && h.basis.trimmed == trimmed && (!h.capRefused || h.granted.Cap == 0)
}

// Take sets aside what a request may use, in place of any hold that it has for another
// model. If what it needs is only held by the team's other requests, Take waits for them,
// and returns how long that took. After a refusal, any earlier hold still stands.
func (h *Hold) Take(ctx context.Context, r *Request) (waited time.Duration, _ *Refusal) {
	a := h.account
	if a == nil {
		return 0, nil
	}
	if r.Team.Budget != nil && !a.knowsSpending() {
		h.refusal = errSpendingUnknown(a.team)
		return 0, &Refusal{Err: h.refusal}
	}
	h.id, h.silence = r.ID, r.longestSilence()
	b := basis{model: r.Model, trimmed: r.Trimmed, estimator: r.Estimator, promptBytes: r.Prompt.Bytes, pictures: r.measurablePictures()}
	b.estimate, b.pricing = r.estimate(r.Body.Stream && a.service.modelHidesOutput(r.Model), h.capRefused)

	began := a.now()
	others := a.waiting.contention(began)
	decision := h.try(began, &b, others)
	if b.estimate.MayStartSoon(&decision, others.Waiting) {
		a.waiting.wait(ctx, min(r.Class.MaxWait, longestWait), func(others policy.Contention) bool {
			decision = h.try(a.now(), &b, others)
			a.waiting.noteSpent(decision.Budget.Spent)
			return !b.estimate.MayStartSoon(&decision, 0)
		})
		waited = a.now().Sub(began)
		h.waited += waited
	}
	if decision.Cause == policy.Granted {
		h.noteRates(&decision.State)
		return waited, nil
	}
	refusal := newRefusal(r, &b.estimate, &decision)
	h.refusal = refusal.Err
	return waited, refusal
}

// try asks once for the hold that the request needs before dispatch.
func (h *Hold) try(now time.Time, b *basis, others policy.Contention) policy.Decision {
	state := h.account.limits.State(now)
	wanted := b.estimate.FirstHold(&state, &h.granted, others)
	decision := h.ask(now, wanted)
	if decision.Cause == policy.TooManyTokens && !wanted.Overdraft {
		// Other requests were quicker. A smaller hold may fit, or else its refusal has a truer time to wait.
		state = decision.State
		decision = h.ask(now, b.estimate.FirstHold(&state, &h.granted, others))
	}
	if decision.Cause != policy.Granted {
		return decision
	}
	h.basis = *b
	if h.granted.Cap > 0 {
		h.cappedByBudget = b.estimate.ShortOfMoney(&state)
		h.account.waiting.noteCap(now)
	}
	return decision
}

// ask asks the account for a hold, and keeps it if it is granted.
func (h *Hold) ask(now time.Time, wanted policy.Hold) policy.Decision {
	wanted.ID, wanted.Expires = h.id, now.Add(2*h.silence)
	decision := h.account.limits.Take(now, wanted)
	h.storeWait = decision.StoreWait
	if decision.Cause == policy.Granted {
		h.granted, h.renewed = wanted, now
	}
	return decision
}

// LastRefusal returns the error of the latest refusal. A request that then went to
// look for a cheaper model is told this if it finds none.
func (h *Hold) LastRefusal() *wire.Error { return h.refusal }

// ExtendObjective adds to a latency objective the time that the request waited for
// its own team's other requests. An objective of 0 is not set, and stays so.
func (h *Hold) ExtendObjective(objective time.Duration) time.Duration {
	if objective == 0 {
		return 0
	}
	return objective + h.waited
}

// Renew keeps the hold of a request that is still alive from expiring.
func (h *Hold) Renew() {
	if !h.taken() {
		return
	}
	if now := h.account.now(); now.Sub(h.renewed) > h.silence/2 {
		h.renewed = now
		h.account.limits.Renew(h.id, now.Add(2*h.silence))
	}
}

// Attempts is what became of a request's calls to engines, beyond what its record says.
type Attempts struct {
	Delivered  bool // an engine may have worked on a call that failed
	TurnedAway bool // a backend refused a call, and not for being busy
	// PromptTokens is an estimate, for a call that was delivered but never counted.
	PromptTokens int64
}

// Settle replaces the hold with what the record says was used. It must come before the record is appended.
func (h *Hold) Settle(r *meter.Record, reply *wire.Reply, attempts Attempts) {
	a := h.account
	if a == nil {
		return
	}
	var state policy.State
	if h.taken() {
		state = a.limits.Settle(a.now(), h.usage(r, attempts))
		a.waiting.noteSettled()
		h.learn(r, reply)
		h.basis.model, h.unpublished = nil, true
	} else {
		state = a.state()
	}
	h.noteRates(&state)
	if state.Budget.AlertDue {
		a.raiseAlerts()
	}
}

func (h *Hold) usage(r *meter.Record, attempts Attempts) policy.Usage {
	u := policy.Usage{
		ID: r.ID, Arrival: r.Time, Prompt: r.Tokens.Prompt, Output: r.Tokens.Output,
		Choices: h.basis.estimate.Choices, Cost: r.Cost.Value.Total(),
		// A request counts if an engine worked for it, or found fault with it.
		Counts: attempts.Delivered || attempts.TurnedAway || r.UsageSource != "" || r.Result == meter.Invalid && r.Attempts > 0,
	}
	// A call that failed is not billed, but it uses up the rate, or a team could repeat it without end.
	if attempts.Delivered && r.UsageSource == "" && r.Result == meter.Failed {
		u.Prompt = attempts.PromptTokens
	}
	return u
}

// learn improves later holds from an engine's own count: whether the model's
// streams show all that is billed, and how many tokens the team's pictures take.
func (h *Hold) learn(r *meter.Record, reply *wire.Reply) {
	if r.UsageSource != meter.Reported {
		return
	}
	const unseenMarkup = 256 // tokens that any answer may have without showing them
	b, shown := &h.basis, int64(max(reply.TokenEvents, reply.OutputBytes/4))
	if b.estimate.Watched && r.Tokens.Output > 2*shown+unseenMarkup {
		h.account.service.hidesOutput.Store(b.model.Name, struct{}{})
	}
	if b.pictures > 0 {
		b.estimator.LearnPicture((r.Tokens.Prompt - b.estimator.Prompt(b.promptBytes, 0)) / int64(b.pictures))
	}
}

// Publish tells other gateways what was settled. It must come after the record is appended.
func (h *Hold) Publish() {
	if h.unpublished && h.account.inRedis != nil {
		h.unpublished = false
		h.account.inRedis.Flush(h.storeWait)
		h.ReadRates()
	}
}

// ReadRates brings what [Hold.SetHeaders] says up to date.
func (h *Hold) ReadRates() {
	if h.account != nil {
		state := h.account.state()
		h.noteRates(&state)
	}
}

func (h *Hold) noteRates(s *policy.State) { h.requests, h.tokens = s.Requests, s.Tokens }

// Header is the header of a reply. It must copy the values that it is given.
type Header interface{ SetCanonical(name, value []byte) }

// SetHeaders sets the x-ratelimit headers, to what the team had left when the hold was last taken or settled.
func (h *Hold) SetHeaders(header Header) {
	requestHeaders.set(header, &h.requests, h.digits[:0])
	tokenHeaders.set(header, &h.tokens, h.digits[:0])
}

// rateHeaders has the names of one rate limit's headers.
type rateHeaders struct{ limit, remaining, reset []byte }

var requestHeaders, tokenHeaders = rateHeadersOf("Requests"), rateHeadersOf("Tokens")

func rateHeadersOf(unit string) rateHeaders {
	return rateHeaders{[]byte("X-Ratelimit-Limit-" + unit), []byte("X-Ratelimit-Remaining-" + unit), []byte("X-Ratelimit-Reset-" + unit)}
}

func (names *rateHeaders) set(header Header, rate *policy.RateState, scratch []byte) {
	if rate.Limit > 0 {
		header.SetCanonical(names.limit, strconv.AppendInt(scratch, rate.Limit, 10))
		header.SetCanonical(names.remaining, strconv.AppendInt(scratch, rate.Remaining, 10))
		header.SetCanonical(names.reset, append(scratch, rate.Reset.String()...))
	}
}
