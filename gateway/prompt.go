package gateway

import (
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/prompt"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
	"github.com/sluice-gateway/sluice/policy"
)

// readRequest reads and parses the body.
func (x *exchange) readRequest() *wire.Error {
	if err := x.readBody(); err != nil {
		return err
	}
	x.request = x.g.prompts.NewRequest(x.caller.Team.Name, &x.body.Memory, &x.prompt)
	err := x.request.Parse(x.api, x.body.Bytes())
	parsed := x.request.Parsed()
	x.record.ModelRequested, x.record.Stream = label(parsed.Model), parsed.Stream
	if err != nil {
		return err
	}
	x.record.User = label(parsed.User())
	return x.chooseClass(parsed.Value(wire.FieldServiceTier).Bytes())
}

func (x *exchange) readBody() *wire.Error {
	memory := x.g.bodies.Allocation(x.caller.Team.Name, x.cfg.Limits.BodyMemory)
	return x.body.Read(x.http, memory, inbound.BodyLimits{Size: x.cfg.Limits.Body, Idle: x.cfg.Timeouts.Idle})
}

// releaseBody lets go of the body, so that a long stream does not hold its prompt.
func (x *exchange) releaseBody() {
	if x.request != nil {
		x.request.Release()
		x.request = nil
	}
	x.body.Release()
}

func (x *exchange) renderTemplate() (err *wire.Error) {
	x.record.Template, err = x.request.RenderTemplate(x.cfg.Templates, x.cfg.Limits.Body)
	selfHosted := func(m *dispatch.Endpoint) bool { return !m.Kind.Hosted }
	if err != nil && err.Code == wire.CodeTemplateNotFound && x.api.Stores && !slices.ContainsFunc(x.asked.Endpoints(), selfHosted) {
		x.ticket.Fallbacks = nil // the template may be one that the provider keeps
		return nil
	}
	return err
}

// prepare makes the prompt ready for the model that the dispatcher has chosen, unless it is already.
func (x *exchange) prepare() {
	m, trim, r := x.ticket.Form.Model, x.ticket.Form.Trim, &x.record
	if m == x.model && trim == x.trimmed {
		return
	}
	x.model, x.trimmed = m, trim
	x.request.Prepare(&prompt.Options{
		Model: m.Model, Trim: trim, TeamSettings: &x.caller.Team.Standardize, OptedOut: x.optedOut(headerStandardize),
		TokensPerByte: x.estimator().PromptTokensPerByte(), Conversation: x.ticket.Conversation,
		EarlierHoldout: meter.Opt[bool]{Value: x.continuesHoldout, Known: x.ticket.Home != "" && x.request.Parsed().Continues()},
	})
	if id := x.prompt.Conversation; id != "" {
		x.prompt.StoredContext = x.g.responses.ConversationTokens(r.Team, id)
	}

	r.Model, r.Standardized, r.Holdout, r.Degraded = m.Name, x.request.Steps(), x.request.Holdout(), nil
	if x.request.Trimmed() {
		r.Degraded = append(r.Degraded, string(policy.Trim))
	}
	if m != x.asked {
		r.Degraded = append(r.Degraded, string(policy.Downshift))
	}

	x.ticket.PromptBytes, x.ticket.Media, x.ticket.MaxTokens = x.prompt.Bytes, x.prompt.Media, int(x.prompt.MaxTokens)
	x.ticket.Prompt = &x.prompt.Fingerprint
	if x.plainlyTooLong() {
		x.ticket.Prompt = &noPrefill
	}
}

// noPrefill stands for a prompt that an engine will refuse before it does any work. Nothing may change it.
var noPrefill cache.Fingerprint

// plainlyTooLong reports whether the prompt is far beyond every replica's context. It is
// still sent, since an estimate refuses nothing, but other requests must not wait for its prefill.
func (x *exchange) plainlyTooLong() bool {
	const shortestContext, margin = 2048, 2
	each := x.prompt.Fingerprint.Tokens() / int(max(x.prompt.Texts, 1))
	return each > margin*shortestContext && !slices.ContainsFunc(x.model.Endpoints(), func(m *dispatch.Endpoint) bool {
		return each <= margin*cmp.Or(m.ContextLength(), x.model.ContextLength, usage.LongestUsualContext)
	})
}

// outgoingBody returns the body for this attempt's replica.
func (x *exchange) outgoingBody() [][]byte {
	to := x.seat.Endpoint
	attempt := prompt.Attempt{
		Backend: to.Backend, Kind: to.Kind, Dialect: x.backendDialect, Model: to.Served.ID, QuotedModel: to.QuotedModel,
		Salting: to.Replica.Salting(x.backendDialect), OutputCap: x.hold.Cap(),
		TierChoseClass: x.class.Name == "interactive" && len(x.header(headerClass)) == 0,
	}
	if x.cfg.Admits {
		attempt.Priority = meter.Some(x.class.Priority - x.cfg.Classes[config.UsualClass].Priority)
		attempt.RefusesPriority = to.Replica.RefusesPriority()
	}
	body := x.request.BodyFor(&attempt)
	x.record.Standardized = x.request.Steps()
	return body
}

// diagnose says why the prompt missed the cache, if it did, and corrects the
// replica's index. The tokens must have been counted.
func (x *exchange) diagnose() {
	r, on := &x.record, &x.served
	switch {
	case !x.prompt.Observed || r.CacheSource == meter.Estimated:
	case r.CacheSource == meter.Unknown:
		r.MissCause = string(diagnose.Unknown)
	default:
		report := diagnose.Report{
			Prompt: int(r.Tokens.Prompt), Cached: int(r.Tokens.Cached),
			Block: on.CacheBlock, Shortest: on.CacheShortest, Elsewhere: on.CachedElsewhere,
		}
		miss := x.g.prompts.Diagnose(&x.prompt, report)
		r.MissCause, r.MissLine, r.LostTokens = string(miss.Cause), miss.Line, int64(miss.Lost)
		on.Correct(report.Cached*x.prompt.Fingerprint.Tokens()/max(report.Prompt, 1), miss.Cause == diagnose.Evicted)
	}
}
