package gateway

import (
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// outgoingBody makes the edits that this replica's engine needs.
func (x *exchange) outgoingBody() [][]byte {
	d, to := x.draft, x.seat.member
	x.forgetMarker()
	if x.plan.Hosted != to.kind.Hosted && (x.plan.Hosted || len(x.record.Standardized) > 0) {
		x.plan.Hosted = to.kind.Hosted
		x.rescan()
		x.standardize()
	}
	d.out.Begin(&d.request)
	if d.request.Model != to.model.ID {
		d.out.Set(wire.FieldModel, to.quotedModel)
	}
	d.out.DropInternals(to.PassFields)
	x.isolate(&d.out, to)
	x.prioritize(&d.out, to)
	x.sendTier(&d.out)
	x.capOutput(&d.out, to)
	to.kind.Adapt(&d.out)
	d.pieces = d.out.AppendPieces(d.pieces[:0])
	return d.pieces
}

// prioritize gives the engine the priority of the request's class, where classes are in use.
func (x *exchange) prioritize(out *wire.Outgoing, to *member) {
	if !x.cfg.Admits {
		return
	}
	setting := to.Priority
	if to.replica.refusesPriority() || !x.api.Metered {
		setting = meter.Some(false)
	}
	to.kind.Prioritize(out, x.class.Priority-x.cfg.Classes[config.UsualClass].Priority, setting)
}

// capOutput limits the answer to what the request's hold pays for.
func (x *exchange) capOutput(out *wire.Outgoing, to *member) {
	if limit := x.hold.Cap(); limit > 0 {
		out.Cap(limit, isOpenAI(to.URL.Host))
	}
}

func isOpenAI(host string) bool {
	host, _, _ = strings.Cut(host, ":")
	return strings.HasSuffix(host, ".openai.com") || strings.HasSuffix(host, ".openai.azure.com") || strings.HasSuffix(host, ".cognitiveservices.azure.com")
}
