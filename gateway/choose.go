package gateway

import (
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// findModel looks up the model that the request names, and makes out its ticket.
func (x *exchange) findModel() *wire.Error {
	request := &x.draft.request
	var err *wire.Error
	if x.asked, err = x.modelNamed(request.Model); err != nil {
		return err
	}
	x.record.Model = x.asked.Name
	x.ticket = ticket{
		place:        policy.Place{Priority: x.class.Priority, Arrival: x.record.Time, Bytes: request.Size()},
		deadline:     x.record.Time.Add(x.class.MaxWait),
		prompt:       &x.fingerprint,
		conversation: cache.ConversationOf(request, x.caller.Team.Name, x.record.Task),
		streamed:     request.Stream,
		movable: len(x.asked.degradeTo) > 0 && x.class.Degrade && x.caller.Team.Degrade &&
			x.api.Generates && !request.Stored() && !request.Continues() && !x.optedOut(headerDegrade),
	}
	if id := request.PreviousResponse(); id != "" {
		return x.followResponse(id)
	}
	return nil
}

func (x *exchange) modelNamed(name string) (*model, *wire.Error) {
	m := x.cfg.models[name]
	switch {
	case len(x.cfg.models) == 0:
		return nil, wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"No backend has listed its models yet. Try again shortly.").After(lookEvery)
	case m == nil:
		return nil, wire.Errorf(http.StatusNotFound, wire.CodeModelNotFound,
			"There is no model %.100q. GET /v1/models lists those that you can use.", name).About("model")
	case !x.caller.MayUseModel(m.Name):
		return nil, wire.Errorf(http.StatusForbidden, wire.CodeModelNotAllowed,
			"Team %s may not use the model %q. GET /v1/models lists those that it can.", x.caller.Team.Name, name).About("model")
	}
	return m, nil
}

// chooseModel returns the model that the client named, unless an operator has
// ordered a downshift or none of its replicas works, and a smaller one can take
// the request now.
func (x *exchange) chooseModel(past *failures) *model {
	x.ticket.standBy = x.ticket.standBy[:0]
	if !x.ticket.movable {
		return x.asked
	}
	d := &x.g.dispatcher
	ordered := x.g.switchboard.InForce(x.asked.Name, time.Now()).Level == policy.Downshift
	if !ordered && d.any(x.asked.pool, func(m *member) bool {
		return m.replica.load.Usable() && (x.ticket.accepts(m) || !past.blamesBackend())
	}) {
		return x.asked
	}
	request := &x.draft.request
	bytes, media := request.Prompt.Size()
	for _, smaller := range x.asked.degradeTo {
		if !x.caller.MayUseModel(smaller.Name) {
			continue
		}
		tokens := int(float64(bytes)*smaller.pool.estimator.PromptTokensPerByte()) + media*meter.TokensPerMedia + int(request.MaxTokens)
		fits := func(m *member) bool {
			return x.ticket.accepts(m) && (m.contextLocked() == 0 || tokens <= m.contextLocked())
		}
		if d.any(smaller.pool, func(m *member) bool { return m.replica.load.HasRoom() && fits(m) }) {
			return smaller
		}
		if d.any(smaller.pool, fits) {
			x.ticket.standBy = append(x.ticket.standBy, smaller.pool)
		}
	}
	return x.asked
}
