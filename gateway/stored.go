package gateway

import (
	"errors"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// ledgerWait bounds the few reads of the ledger that anything waits for.
const ledgerWait = time.Second

// serveStored reads or deletes a stored response. That is no work for an engine,
// so it is not queued and leaves no record.
func (x *exchange) serveStored(id, query string) *wire.Error {
	stored, err := x.g.responses.Find(x.client.Context(), x.caller.Team.Name, id, x.record.ID)
	if err != nil {
		return err
	}
	var keeper *dispatch.Endpoint
	if x.model = x.cfg.models[stored.Model]; x.model == nil || !slices.ContainsFunc(x.model.Endpoints(), func(m *dispatch.Endpoint) bool {
		keeper = m
		return m.Name == stored.Replica
	}) {
		return affinity.ErrBackendGone(id)
	}

	path := keeper.URL.API + "/responses/" + id
	if query != "" {
		path += "?" + query
	}
	x.prepareCall(keeper, string(x.http.Method()), path)
	timeouts := &x.cfg.Timeouts
	if err := x.call.Send(x.client.Tether(), nil, timeouts.Connect, time.Now().Add(timeouts.Unstreamed)); err != nil {
		return x.transportFault(err).ClientError()
	}
	if x.call.Reply().StatusCode()/100 != 2 {
		fault := x.readFault()
		fault.Conceal(keeper.APIKey)
		return fault.ClientError()
	}
	body, readErr := x.readWhole(nil)
	if errors.Is(readErr, errNoReplyMemory) {
		return bodymem.ErrExhausted()
	} else if readErr != nil {
		return x.transportFault(readErr).ClientError()
	}
	x.announce()
	x.http.SetStatusCode(x.call.Reply().StatusCode())
	x.http.SetContentTypeBytes(x.call.Reply().ContentType())
	x.sendWhole(renamed(body, wire.ModelSpan(body), x.model))
	return nil
}
