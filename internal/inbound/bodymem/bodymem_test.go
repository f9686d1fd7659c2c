package bodymem_test

import (
	"testing"

	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
)

const limit = 1 << 30

func TestOneTeamsSmallBodiesLeaveRoomForAnothersLargeOne(t *testing.T) {
	var pool bodymem.Pool
	for full := false; !full; {
		upload := pool.Allocation("a", limit)
		full = !upload.Grow(bodymem.Small)
	}
	if prompt := pool.Allocation("b", limit); !prompt.Grow(1 << 20) {
		t.Errorf("no room for 1 MiB beside %d MiB of another team's", pool.Used()>>20)
	}
}

func TestATeamsRepliesTakeTurnsAndWaitForItsEarlierOnes(t *testing.T) {
	var pool bodymem.Pool
	first, second, others := pool.Reply("a", limit), pool.Reply("a", limit), pool.Reply("b", limit)
	if !first.TakeTurn() || second.TakeTurn() || !others.TakeTurn() {
		t.Fatal("want one turn for each team")
	}
	if !first.Resize(limit / 4) {
		t.Fatal("a quarter of the memory did not fit")
	}
	first.EndTurn()
	if second.TakeTurn() {
		t.Error("a reply began while the team's unread replies held a quarter of the memory")
	}
	first.Free()
	if !second.TakeTurn() || pool.Used() != 0 {
		t.Errorf("after the first reply was read, the second had no turn, or %d bytes were still counted", pool.Used())
	}
}
