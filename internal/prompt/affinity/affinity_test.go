package affinity

import (
	"context"
	"log/slog"
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

type recordsByResponse map[string]meter.Record

func (r recordsByResponse) ByResponseID(_ context.Context, id string) (meter.Record, error) {
	record, ok := r[id]
	if !ok {
		return record, ledger.ErrNotFound
	}
	return record, nil
}

func TestAResponseIsFoundOnlyByItsFirstOwner(t *testing.T) {
	s := NewResponses(recordsByResponse{"old": {Team: "a", Backend: "one"}}, false, slog.New(slog.DiscardHandler))
	first, second := meter.Record{Team: "a", Backend: "one"}, meter.Record{Team: "b", Backend: "two"}
	s.Begin(&first, "new")
	s.Begin(&second, "new")
	s.Adopt(peers.Response{ID: "new", Team: "b", Replica: "two", Context: 99})
	if first.ResponseID != "new" || second.ResponseID != "" {
		t.Errorf("the records have the ids %q and %q", first.ResponseID, second.ResponseID)
	}
	for _, id := range []string{"new", "old"} {
		if found, err := s.Find(t.Context(), "a", id, "req"); err != nil || found.Replica != "one" || found.Context != 0 {
			t.Errorf("its owner finds %s as %+v, with the error %v", id, found, err)
		}
		if _, err := s.Find(t.Context(), "b", id, "req"); err == nil || err.Status != http.StatusNotFound {
			t.Errorf("another team looks for %s, and gets the error %v", id, err)
		}
	}
}

func TestABackendThatAcceptsASealBecomesItsMakerForThatTeam(t *testing.T) {
	var seals Seals
	follow := func(team string, hosted bool) (Replay, string) {
		r := wire.Request{Team: team}
		if err := r.Scan(wire.Messages, []byte(`{"model":"m","messages":[{"role":"assistant","content":[{"type":"thinking","signature":"x"}]}]}`)); err != nil {
			t.Fatal(err.Message)
		}
		return seals.Follow(&r, func() bool { return hosted })
	}
	if replay, _ := follow("a", false); replay.Sealed() {
		t.Error("a signature ties a request to an engine, which checks none")
	}
	replay, maker := follow("a", true)
	if !replay.Sealed() || maker != "" {
		t.Fatalf("at first the replay is %+v and the maker %q", replay, maker)
	}
	replay.MakerUnknown()
	seals.Remember(new(wire.Reply), &replay, "a", "one", true)
	_, own := follow("a", true)
	_, others := follow("b", true)
	if replay.Searching() || own != "one" || others != "" {
		t.Errorf("then the replay is %+v, and the maker is %q for its team and %q for another", replay, own, others)
	}
}
