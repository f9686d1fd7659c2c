package affinity

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/fairmap"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	sealsInMemory = 100_000
	// sealsToLookUp is how many of a conversation's latest seals are tried.
	sealsToLookUp = 16
)

// Seals knows which backend made each team's recent encrypted or signed reasoning.
// The zero value is ready, and safe for concurrent use.
//
// A request that sends such reasoning back goes to its maker. If the maker is not
// known, or is down, the other backends are asked in turn, since a refusal costs
// nothing and some providers do share their keys.
type Seals struct {
	// Announce, if set before the first request, is given each seal that peers should know of.
	Announce func(peers.Seal)

	makers fairmap.Map[uint64, string]
}

// Adopt takes in a seal and its maker.
func (s *Seals) Adopt(seal peers.Seal) {
	s.makers.Put(seal.Team, seal.Hash, seal.Replica, 1, fairmap.Limits{Size: sealsInMemory})
}

// Follow finds the sealed reasoning that a request sends back, and the backend that
// made it, or "" if that is not known. Only providers check signatures, so those
// count only if anyHosted reports true. It is not called for a request with no seals.
func (s *Seals) Follow(r *wire.Request, anyHosted func() bool) (replay Replay, maker string) {
	var seals []wire.Seal // from the last message back
	for i := len(r.Prompt.Messages) - 1; i >= 0 && len(seals) < sealsToLookUp; i-- {
		seals = r.Prompt.Messages[i].AppendSeals(seals)
	}
	if len(seals) > 0 && !anyHosted() {
		seals = slices.DeleteFunc(seals, func(seal wire.Seal) bool { return seal.Signature })
	}
	if len(seals) == 0 {
		return Replay{}, ""
	}
	for _, seal := range seals {
		if backend, known := s.makers.Get(r.Team, seal.Hash); known {
			maker = backend
			break
		}
	}
	return Replay{sealed: true, latest: seals[0]}, maker
}

// Remember notes a backend as the maker of the seals in its reply so far, and
// empties the reply's list. It must come before the client has them. A backend
// that has accepted a seal during a search counts as that seal's maker too.
func (s *Seals) Remember(reply *wire.Reply, replay *Replay, team, backend string, hosted bool) {
	seals := reply.Seals
	if replay.searching {
		seals, replay.searching = append(seals, replay.latest), false
	}
	for _, seal := range seals {
		if seal.Signature && !hosted {
			continue
		}
		made := peers.Seal{Team: team, Hash: seal.Hash, Replica: backend}
		s.Adopt(made)
		if s.Announce != nil {
			s.Announce(made)
		}
	}
	reply.Seals = seals[:0]
}

// Replay is one request's search for a backend that accepts its sealed reasoning.
// The zero value stands for a request that has none.
type Replay struct {
	latest    wire.Seal
	sealed    bool
	searching bool
	makerDown bool
}

// Sealed reports whether the request sends sealed reasoning back.
func (r *Replay) Sealed() bool { return r.sealed }

// MakerUnknown starts a search, as no backend in service is known to have made the reasoning.
func (r *Replay) MakerUnknown() { r.searching = true }

// MakerDown starts a search, as the maker can't take the request.
func (r *Replay) MakerDown() { r.searching, r.makerDown = true, true }

// Searching reports whether any backend may be asked.
func (r *Replay) Searching() bool { return r.searching }

// MayExplain reports whether a fault could be a searched backend's refusal of the seal.
func (r *Replay) MayExplain(fault *wire.Fault) bool {
	return r.searching && fault.Blame == wire.BlameRequest && !fault.TooLong
}

// Exhausted returns the client's error once the last backend has refused.
func (r *Replay) Exhausted(last *wire.Fault, retryAfter time.Duration) *wire.Error {
	if !r.makerDown {
		return last.ClientError()
	}
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
		"The backend that made this conversation's encrypted reasoning is not healthy, or is drained, and the others refuse it. "+
			"Try again shortly, or leave the reasoning out.").After(retryAfter)
}
