package prompt

import (
	"strings"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// BackendDialect chooses the dialect in which an attempt speaks to an engine. That
// decides the call's path and headers, and how its reply is read. Nothing is
// translated, so it is always the client's.
func BackendDialect(client *wire.Dialect, _ *engine.Kind) *wire.Dialect { return client }

// Attempt describes one call to a backend.
type Attempt struct {
	Backend *config.Backend
	Kind    *engine.Kind
	Dialect *wire.Dialect // from BackendDialect
	// Model is the backend's name for the model, and QuotedModel the same as JSON.
	Model       string
	QuotedModel jsonscan.Value
	// Salting is what the engine has been seen to do with cache_salt in this dialect.
	Salting engine.Salting
	// SystemInPlace is set if the engine has been seen to keep a later system message in place.
	SystemInPlace bool

	// Priority is how far the request's class is above the usual one. It is unknown where classes are not in use.
	Priority meter.Opt[int]
	// RefusesPriority is set if the engine has lately refused a request for having one.
	RefusesPriority bool
	// TierChoseClass is set if a premium service tier in the request has only
	// chosen its class here. That tier is then not bought from a provider too.
	TierChoseClass bool
	// OutputCap limits each answer to so many tokens. 0 leaves the request's own limit.
	OutputCap int64
}

// BodyFor returns the body to send on an attempt, in pieces that are valid until
// the next call of a method. Prepare must have been called.
func (r *Request) BodyFor(a *Attempt) [][]byte {
	r.sentAt = r.service.diagnoser.Now()
	// A provider gets the billing line and an engine does not. If no step changed
	// anything for an engine, there was no such line.
	otherHosting := r.plan.Hosted != a.Kind.Hosted && (r.plan.Hosted || len(r.steps) > 0)
	// The model's layout does not speak for a replica that has joined or restarted since it was read.
	mayLoseText := r.plan.Layout.SystemInPlace && !a.SystemInPlace && len(r.steps) > 0
	if otherHosting || mayLoseText {
		r.plan.Hosted = a.Kind.Hosted
		r.plan.Layout.SystemInPlace = r.plan.Layout.SystemInPlace && a.SystemInPlace
		r.rescan()
		r.standardize()
	}

	out := &r.outgoing
	out.begin(&r.parsed)
	if r.parsed.Model != a.Model {
		out.Set(wire.FieldModel, a.QuotedModel)
	}
	out.DropInternals(a.Backend.PassFields)
	if r.model.IsolateCache != config.Shared {
		// A holdout is only a comparison, and must not give up its team's privacy.
		mayMark := r.plan.Mode != config.StandardizeOff || r.holdout
		out.isolate(a, &r.service.salts, mayMark)
	}
	out.prioritize(a)
	r.summary.SentTier = out.chooseTier(a)
	if a.OutputCap > 0 {
		out.Cap(a.OutputCap, isOpenAI(a.Backend.URL.Host))
	}
	a.Kind.Adapt(&out.Outgoing)
	out.pieces = out.AppendPieces(out.pieces[:0])
	return out.pieces
}

// outgoing is the edits that only one attempt gets.
type outgoing struct {
	wire.Outgoing
	marked bool // the team's marker opens the prompt
	pieces [][]byte
}

func (o *outgoing) begin(r *wire.Request) {
	o.Begin(r)
	o.marked = false
}

func (o *outgoing) reset() {
	o.Reset()
	o.marked = false
	clear(o.pieces[:cap(o.pieces)])
}

// prioritize gives the engine the priority of the request's class.
func (o *outgoing) prioritize(a *Attempt) {
	if !a.Priority.Known {
		return
	}
	setting := a.Backend.Priority
	if a.RefusesPriority || !a.Dialect.Metered {
		setting = meter.Some(false)
	}
	a.Kind.Prioritize(&o.Outgoing, a.Priority.Value, setting)
}

// chooseTier returns the service tier that the backend is asked for.
func (o *outgoing) chooseTier(a *Attempt) string {
	tier := wire.ServiceTier(o.Request().Value(wire.FieldServiceTier).Bytes())
	if a.TierChoseClass && (tier == meter.PriorityTier || tier == meter.FastTier) {
		o.Remove(wire.FieldServiceTier)
		return ""
	}
	return tier
}

func isOpenAI(host string) bool {
	host, _, _ = strings.Cut(host, ":")
	return strings.HasSuffix(host, ".openai.com") || strings.HasSuffix(host, ".openai.azure.com") || strings.HasSuffix(host, ".cognitiveservices.azure.com")
}
