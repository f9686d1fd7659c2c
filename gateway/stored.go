package gateway

import (
	"errors"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// relayStored reads or deletes a stored response on the replica that has it. That is
// no work for an engine, so it is not queued and leaves no record.
func relayStored(x *exchange, id, query string) *wire.Error {
	stored, err := x.g.Responses.Find(x.conn.Context(), x.caller.Team.Name, id, x.id)
	if err != nil {
		return err
	}
	var to *dispatch.Endpoint
	model := x.cfg.models[stored.Model]
	if model != nil {
		to = endpointNamed(model, stored.Replica)
	}
	if to == nil {
		return affinity.ErrBackendGone(id)
	}

	path := to.URL.API + "/responses/" + id
	if query != "" {
		path += "?" + query
	}
	call := &x.attempt.call
	call.prepare(to, nil, string(x.http.Method()), path)
	if err := call.send(nil, x.elapsed()+x.cfg.Timeouts.Unstreamed); err != nil {
		return x.attempt.transportFault(err).ClientError()
	}
	if !call.succeeded() {
		fault := call.readFault()
		fault.Conceal(to.APIKey)
		return fault.ClientError()
	}
	body, readErr := call.readWhole(nil, nil)
	if errors.Is(readErr, errNoReplyMemory) {
		return bodymem.ErrExhausted()
	} else if readErr != nil {
		return x.attempt.transportFault(readErr).ClientError()
	}
	x.response.announce(model.Name, nil)
	x.http.SetStatusCode(call.Reply().StatusCode())
	x.http.SetContentTypeBytes(call.Reply().ContentType())
	sendWhole(x, withModelName(body, wire.ModelSpan(body), model))
	return nil
}
