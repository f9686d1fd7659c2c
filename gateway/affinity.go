package gateway

import (
	"errors"
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/dispatch/monitor"

	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// followResponse ties the request to the replica that keeps the response it continues.
func (x *exchange) followResponse(id string) *wire.Error {
	stored, err := x.g.responses.Find(x.client.Context(), x.caller.Team.Name, id, x.record.ID)
	switch {
	case err != nil && err.Status == http.StatusNotFound && len(x.cfg.Teams) == 0:
		return nil // it may be from before the gateway, and there is no other team to keep it from
	case err != nil:
		return err.About("previous_response_id")
	case !slices.ContainsFunc(x.asked.Endpoints(), func(m *dispatch.Endpoint) bool { return m.Name == stored.Replica }):
		return affinity.ErrOtherModel(stored, x.asked.Name)
	}
	x.ticket.Home, x.continuesHoldout, x.prompt.StoredContext = stored.Replica, stored.Holdout, stored.Context
	return nil
}

// followReasoning ties the request to the maker of its sealed reasoning, and to that backend's model.
func (x *exchange) followReasoning() {
	if !x.api.Converses() || len(x.asked.Backends)+len(x.asked.Smaller) < 2 {
		return
	}
	t := &x.ticket
	anyHosted := func() bool {
		return slices.ContainsFunc(x.asked.Endpoints(), func(m *dispatch.Endpoint) bool { return m.Kind.Hosted })
	}
	replay, maker := x.g.seals.Follow(x.request.Parsed(), anyHosted)
	if !replay.Sealed() {
		return
	}
	smaller := t.Fallbacks
	x.replay, t.Fallbacks = replay, nil
	isMaker := func(m *dispatch.Endpoint) bool { return m.Name == maker && m.TakesClass(x.class.Name) }
	if slices.ContainsFunc(x.asked.Endpoints(), isMaker) {
		t.Home = maker
	} else if i := slices.IndexFunc(smaller, func(m *dispatch.Model) bool { return slices.ContainsFunc(m.Endpoints(), isMaker) }); i >= 0 {
		// An earlier turn was downshifted, and the model that was asked for could not read its reasoning.
		t.Home, t.Fallbacks, t.Form.Model, t.MovedBy = maker, smaller[i:i+1], smaller[i], meter.ByOverload
	} else {
		x.replay.MakerUnknown()
	}
}

func (x *exchange) rememberSeals() {
	x.g.seals.Remember(&x.reply, &x.replay, x.caller.Team.Name, x.seat.Name, x.seat.Kind.Hosted)
}

// leavesMaker reports whether a request that got no replica is to try the other backends, as its reasoning's maker is down.
func (x *exchange) leavesMaker(cause error) bool {
	if !x.replay.Sealed() || x.ticket.Home == "" || !errors.Is(cause, dispatch.ErrNoReplica) {
		return false
	}
	if last := x.failures.last; last != nil && !isFailure(last) && last.Blame != wire.BlameCredentials {
		return false // it is up, and has given its answer
	}
	x.replay.MakerDown()
	x.ticket.Home, x.ticket.Fallbacks, x.ticket.Form.Model = "", nil, x.asked
	return true
}

// searchOn follows giveUp. It returns the client's error, or nil if another backend is to be offered the sealed reasoning.
func (x *exchange) searchOn(fault *wire.Fault, err *wire.Error) *wire.Error {
	if !x.replay.MayExplain(fault) || x.interrupted() != nil {
		return err
	}
	// The backend may rightly refuse what another accepts, so that is not held against it.
	x.failures.refusals, x.failures.doubted = nil, nil
	if x.g.dispatcher.CanServe(&x.ticket) {
		return nil
	}
	return x.replay.Exhausted(fault, monitor.CheckEvery)
}
