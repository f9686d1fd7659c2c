package gateway

import (
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/dispatch/monitor"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// findModel looks up the model that the request names, and makes out its ticket.
func (x *exchange) findModel() *wire.Error {
	request := x.request.Parsed()
	var err *wire.Error
	if x.asked, err = x.modelNamed(request.Model); err != nil {
		return err
	}
	x.record.Model = x.asked.Name
	if err := x.request.CheckAdapterFields(x.asked.Model); err != nil {
		return err
	}
	team, messages := x.caller.Team, request.Prompt.Messages
	x.ticket = dispatch.Request{
		Team: team.Name, Weight: team.Weight, Arrival: x.record.Time, Size: request.Size(),
		Class: x.class, Asked: x.asked, Form: dispatch.Form{Model: x.asked}, Prompt: &x.prompt.Fingerprint, Streamed: request.Stream,
		Conversation: cache.ConversationOf(request, team.Name, x.record.Task),
		Ongoing:      x.record.Task != "" || slices.ContainsFunc(messages, func(m wire.Message) bool { return m.Role == wire.RoleAssistant }),
	}
	if x.class.Degrade && team.Degrade && x.api.Generates && !request.Stored() && !request.Continues() && !x.optedOut(headerDegrade) {
		x.ticket.Trimmable, x.ticket.Fallbacks = true, x.fallbacks()
	}
	if id := request.PreviousResponse(); id != "" {
		return x.followResponse(id)
	}
	x.followReasoning()
	return nil
}

func (x *exchange) modelNamed(name string) (*dispatch.Model, *wire.Error) {
	m := x.cfg.models[name]
	switch {
	case len(x.cfg.models) == 0:
		return nil, wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"No backend has listed its models yet. Try again shortly.").After(monitor.CheckEvery)
	case m == nil:
		return nil, wire.Errorf(http.StatusNotFound, wire.CodeModelNotFound,
			"There is no model %.100q. GET /v1/models lists those that you can use.", name).About("model")
	case !x.caller.MayUseModel(m.Name):
		return nil, wire.Errorf(http.StatusForbidden, wire.CodeModelNotAllowed,
			"Team %s may not use the model %q. GET /v1/models lists those that it can.", x.caller.Team.Name, name).About("model")
	}
	return m, nil
}

// fallbacks returns the smaller models that the team may use, that are good enough for its class, and that take what the request has.
func (x *exchange) fallbacks() (models []*dispatch.Model) {
	if len(x.asked.Smaller) == 0 {
		return nil
	}
	prompt := &x.request.Parsed().Prompt
	_, media := prompt.Size()
	for _, smaller := range x.asked.Smaller {
		if x.g.quality.bars(smaller.Name, x.class.Name) {
			continue
		}
		if x.caller.MayUseModel(smaller.Name) && (smaller.TakesTools || len(prompt.Tools) == 0) && (smaller.TakesImages || media == 0) {
			models = append(models, smaller)
		}
	}
	return models
}
