package gateway

import (
	"errors"
	"net/http"
	"slices"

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
	case !x.g.dispatcher.any(x.asked.pool, func(m *member) bool { return m.Name == stored.Replica }):
		return affinity.ErrOtherModel(stored, x.asked.Name)
	}
	x.ticket.home, x.continuesHoldout, x.prompt.StoredContext = stored.Replica, stored.Holdout, stored.Context
	return nil
}

// followReasoning ties the request to the maker of its sealed reasoning, and to that backend's model.
func (x *exchange) followReasoning() {
	if !x.api.Converses() || len(x.asked.Backends)+len(x.asked.degradeTo) < 2 {
		return
	}
	d, t := &x.g.dispatcher, &x.ticket
	anyHosted := func() bool { return d.any(x.asked.pool, func(m *member) bool { return m.kind.Hosted }) }
	replay, maker := x.g.seals.Follow(x.request.Parsed(), anyHosted)
	if !replay.Sealed() {
		return
	}
	smaller := t.fallbacks
	x.replay, t.fallbacks = replay, nil
	isMaker := func(m *member) bool { return m.Name == maker && m.serves(x.class.Name) }
	if d.any(x.asked.pool, isMaker) {
		t.home = maker
	} else if i := slices.IndexFunc(smaller, func(m *model) bool { return d.any(m.pool, isMaker) }); i >= 0 {
		// An earlier turn was downshifted, and the model that was asked for could not read its reasoning.
		t.home, t.fallbacks, t.form.model, t.movedBy = maker, smaller[i:i+1], smaller[i], meter.ByOverload
	} else {
		x.replay.MakerUnknown()
	}
}

func (x *exchange) rememberSeals() {
	x.g.seals.Remember(&x.reply, &x.replay, x.caller.Team.Name, x.seat.Name, x.seat.kind.Hosted)
}

// leavesMaker reports whether a request that got no replica is to try the other backends, as its reasoning's maker is down.
func (x *exchange) leavesMaker(cause error) bool {
	if !x.replay.Sealed() || x.ticket.home == "" || !errors.Is(cause, errNoReplica) {
		return false
	}
	if last := x.failures.last; last != nil && !isFailure(last) && last.Blame != wire.BlameCredentials {
		return false // it is up, and has given its answer
	}
	x.replay.MakerDown()
	x.ticket.home, x.ticket.fallbacks, x.ticket.form.model = "", nil, x.asked
	return true
}

// searchOn follows giveUp. It returns the client's error, or nil if another backend is to be offered the sealed reasoning.
func (x *exchange) searchOn(fault *wire.Fault, err *wire.Error) *wire.Error {
	if !x.replay.MayExplain(fault) || x.interrupted() != nil {
		return err
	}
	// The backend may rightly refuse what another accepts, so that is not held against it.
	x.failures.refusals, x.failures.doubted = nil, nil
	t := &x.ticket
	if x.g.dispatcher.any(t.pool(), func(m *member) bool { return m.replica.load.Usable() && t.accepts(m) }) {
		return nil
	}
	return x.replay.Exhausted(fault, lookEvery)
}
