package gateway

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

// renderTemplate puts the template that the request names, if any, into its body.
// From then on that counts as the body that the client sent.
func (x *exchange) renderTemplate() *wire.Error {
	d := x.draft
	if !d.request.NamesTemplate() {
		return nil
	}
	template, err := cache.FindTemplate(&d.request, x.cfg.Templates, x.caller.Team.Name, x.cfg.Limits.Body)
	if x.record.Template = template.Name; err == nil {
		return d.render(&template)
	}
	selfHosted := func(m *member) bool { return !m.kind.Hosted }
	if err.Code == wire.CodeTemplateNotFound && x.api.Stores && !x.g.dispatcher.any(x.asked.pool, selfHosted) {
		x.ticket.fallbacks = nil // it may be one that the provider keeps
		return nil
	}
	return err
}

// prepare makes the request ready in its ticket's form, starting from the body as the client sent it.
func (x *exchange) prepare() {
	m, trim, d := x.ticket.form.model, x.ticket.form.trim, x.draft
	if m == x.model && trim == x.trimmed {
		return
	}
	if d.setTrimmed(nil); x.model != nil {
		x.rescan()
	}
	x.model, x.trimmed = m, trim
	x.record.Model, x.record.Degraded = m.Name, nil
	if trim {
		if d.trim(m.Trim); d.trimmed != nil {
			x.record.Degraded = append(x.record.Degraded, string(policy.Trim))
			x.rescan()
		}
	}
	if m != x.asked {
		x.record.Degraded = append(x.record.Degraded, string(policy.Downshift))
	}
	x.makePlan()
	x.standardize()

	request, scope := &x.draft.request, cache.Scope{Model: m.Name}
	if m.IsolateCache != config.Shared {
		scope.Team = x.caller.Team.Name
	}
	x.fingerprint.Take(request, scope, cache.TokenRates{PerByte: x.estimator().PromptTokensPerByte(), PerMedia: meter.TokensPerMedia})
	stored := x.prompt.StoredContext
	x.prompt = usage.PromptOf(request)
	x.prompt.StoredContext = stored
	if !x.api.Metered {
		x.fingerprint.Blocks = x.fingerprint.Blocks[:0] // counting tokens computes and caches none
	}
	x.ticket.bytes, x.ticket.media, x.ticket.maxTokens = x.prompt.Bytes, x.prompt.Media, int(request.MaxTokens)
	x.recallConversation()
	if x.ticket.prompt = &x.fingerprint; x.plainlyTooLong() {
		x.ticket.prompt = &noPrefill
	}
}

// noPrefill stands for a prompt that an engine will refuse before it does any work. Nothing may change it.
var noPrefill cache.Fingerprint

// plainlyTooLong reports whether the prompt is far beyond every replica's context. It is
// still sent, since an estimate refuses nothing, but other requests must not wait for its prefill.
func (x *exchange) plainlyTooLong() bool {
	const shortestContext, margin = 2048, 2
	each := x.fingerprint.Tokens() / int(max(x.prompt.Texts, 1))
	return each > margin*shortestContext && !x.g.dispatcher.any(x.model.pool, func(m *member) bool {
		return each <= margin*cmp.Or(m.contextLocked(), x.model.ContextLength, usage.LongestUsualContext)
	})
}

// makePlan decides how far the prompt is standardised.
func (x *exchange) makePlan() {
	team := x.caller.Team
	x.plan, x.record.Holdout = cache.Plan{Standardize: x.model.Standardize.With(team.Standardize), Context: x.draft.context, Memory: x.draft}, false
	switch {
	case x.plan.Mode == config.StandardizeOff || !x.api.Converses() || x.optedOut(headerStandardize):
		x.plan.Mode = config.StandardizeOff
	case x.heldOut(x.plan.Holdout.Value):
		x.plan.HoldOut()
		x.record.Holdout = true
	case x.plan.Mode == config.StandardizeAuto:
		x.plan.Learned = x.g.learner.Moved(team.Name)
	}
}

func (x *exchange) heldOut(share float64) bool {
	if x.ticket.home != "" && x.draft.request.Continues() {
		return share > 0 && x.continuesHoldout // its first user message is no longer in sight
	}
	return x.ticket.conversation.Within(share)
}

// rescan undoes the standardising.
func (x *exchange) rescan() {
	body := x.draft.body
	if x.draft.trimmed != nil {
		body = x.draft.trimmed
	}
	_ = x.draft.request.Scan(x.api, body) // it has scanned before, or is made from one that has
}

func (x *exchange) standardize() {
	x.record.Standardized = x.g.standardizer.Standardize(&x.draft.request, &x.plan)
	x.draft.countEdits()
}

// observePrompt compares the prompt with the team's earlier ones, once a replica
// has begun to answer it. One that was refused is in no cache.
func (x *exchange) observePrompt() {
	if x.promptObserved = x.api.Generates; x.promptObserved {
		x.observation = x.g.diagnoser.Observe(cache.Sent{
			Request: &x.draft.request, Fingerprint: &x.fingerprint, Plan: &x.plan,
			Team: x.caller.Team.Name, Replica: x.seat.replica.number, At: x.dispatched, Time: x.record.Time.UTC().Truncate(time.Second),
		})
	}
}

// diagnose corrects the index, and says why the prompt missed the cache if it did. The tokens must have been counted.
func (x *exchange) diagnose() {
	r, on := &x.record, &x.served
	switch {
	case !x.promptObserved || r.CacheSource == meter.Estimated:
	case r.CacheSource == meter.Unknown:
		r.MissCause = string(cache.Unknown)
	default:
		outcome := on.outcome
		outcome.Prompt, outcome.Cached = int(r.Tokens.Prompt), int(r.Tokens.Cached)
		miss := x.g.diagnoser.Diagnose(&x.observation, outcome)
		r.MissCause, r.MissLine, r.LostTokens = string(miss.Cause), miss.Line, int64(miss.Lost)
		x.g.dispatcher.correct(on, outcome.Cached*x.fingerprint.Tokens()/max(outcome.Prompt, 1), miss.Cause == cache.Evicted)
	}
}
