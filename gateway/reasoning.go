package gateway

import (
	"errors"
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/fairmap"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// A provider may encrypt or sign a model's reasoning, and refuse it from any other account. So a
// request that sends it back goes to the backend that made it. The maker is known from memory, or
// from another gateway. If it is not known, or is down, the other backends are asked in turn,
// since a refusal costs nothing and some providers do share their keys.

const (
	sealsInMemory = 100_000
	// sealsToLookUp is how many of a conversation's latest seals are tried.
	sealsToLookUp = 16
)

// sealMakers knows which backend made each team's recent seals.
type sealMakers struct {
	backends fairmap.Map[uint64, string]
}

func (s *sealMakers) note(made peers.Seal) {
	s.backends.Put(made.Team, made.Hash, made.Replica, 1, fairmap.Limits{Size: sealsInMemory})
}

// replay is what is known of the sealed reasoning that a request sends back. The zero replay is none.
type replay struct {
	latest wire.Seal
	// searching is set while any backend may be asked.
	searching bool
	makerDown bool
}

// followReasoning ties the request to the maker of its sealed reasoning, and to that backend's model.
func (x *exchange) followReasoning() {
	if !x.api.Converses() || len(x.asked.Backends)+len(x.asked.degradeTo) < 2 {
		return
	}
	seals := latestSeals(&x.draft.request)
	if len(seals) == 0 {
		return
	}
	d, t := &x.g.dispatcher, &x.ticket
	if !d.any(x.asked.pool, func(m *member) bool { return m.kind.Hosted }) {
		if seals = slices.DeleteFunc(seals, func(s wire.Seal) bool { return s.Signature }); len(seals) == 0 {
			return
		}
	}
	smaller := t.fallbacks
	x.replay, t.fallbacks = replay{latest: seals[0]}, nil
	maker := x.makerOf(seals)
	isMaker := func(m *member) bool { return m.Name == maker && m.serves(x.class.Name) }
	if d.any(x.asked.pool, isMaker) {
		t.home = maker
	} else if i := slices.IndexFunc(smaller, func(m *model) bool { return d.any(m.pool, isMaker) }); i >= 0 {
		// An earlier turn was downshifted, and the model that was asked for could not read its reasoning.
		t.home, t.fallbacks, t.form.model, t.movedBy = maker, smaller[i:i+1], smaller[i], meter.ByOverload
	} else {
		x.replay.searching = true
	}
}

// latestSeals returns some of the request's seals, from its last message back.
func latestSeals(r *wire.Request) (seals []wire.Seal) {
	for i := len(r.Prompt.Messages) - 1; i >= 0 && len(seals) < sealsToLookUp; i-- {
		seals = r.AppendSeals(seals, &r.Prompt.Messages[i])
	}
	return seals
}

// makerOf returns the backend that made the first seal whose maker is known, or "".
func (x *exchange) makerOf(seals []wire.Seal) string {
	for _, seal := range seals {
		if backend, known := x.g.sealMakers.backends.Get(x.caller.Team.Name, seal.Hash); known {
			return backend
		}
	}
	return ""
}

// rememberSeals notes the seals that the reply has given so far. It must come before the client has them.
// A backend that has accepted a seal from an unknown maker counts as its maker.
func (x *exchange) rememberSeals() {
	seals := x.reply.Seals
	if x.replay.searching {
		seals, x.replay.searching = append(seals, x.replay.latest), false
	}
	for _, seal := range seals {
		if !seal.Signature || x.seat.kind.Hosted {
			made := peers.Seal{Team: x.caller.Team.Name, Hash: seal.Hash, Replica: x.seat.Name}
			x.g.sealMakers.note(made)
			x.g.desk.announceSeal(made)
		}
	}
	x.reply.Seals = seals[:0]
}

// leavesMaker reports whether a request that got no seat is to try the other backends, as its reasoning's maker is down.
func (x *exchange) leavesMaker(cause error) bool {
	if x.replay == (replay{}) || x.ticket.home == "" || !errors.Is(cause, errNoReplica) {
		return false
	}
	if last := x.failures.last; last != nil && !isFailure(last) && last.Blame != wire.BlameCredentials {
		return false // it is up, and has given its answer
	}
	x.replay.searching, x.replay.makerDown = true, true
	x.ticket.home, x.ticket.fallbacks, x.ticket.form.model = "", nil, x.asked
	return true
}

// searchOn follows giveUp. It returns the client's error, or nil if another backend is to be asked.
func (x *exchange) searchOn(fault *wire.Fault, err *wire.Error) *wire.Error {
	if !x.replay.searching || fault.Blame != wire.BlameRequest || fault.TooLong || x.interrupted() != nil {
		return err
	}
	// The backend may rightly refuse what another accepts, so that is not held against it.
	x.failures.refusals, x.failures.doubted = nil, nil
	t := &x.ticket
	switch {
	case x.g.dispatcher.any(t.pool(), func(m *member) bool { return m.replica.load.Usable() && t.accepts(m) }):
		return nil
	case x.replay.makerDown:
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
			"The backend that made this conversation's encrypted reasoning is not healthy, or is drained, and the others refuse it. "+
				"Try again shortly, or leave the reasoning out.").After(lookEvery)
	}
	return fault.ClientError()
}
