package peers

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/policy"
)

// recordingHost is a Host that notes what it is told.
type recordingHost struct{ lines []string }

func (d *recordingHost) Tell(whole bool) Update { return Update{Whole: whole} }
func (d *recordingHost) Replicas() []string     { return []string{"r1", "r2"} }
func (d *recordingHost) Cache(r string) *Cache  { return &Cache{Replica: r} }
func (d *recordingHost) Hear(from ID, _ *Update, inStep bool) {
	d.lines = append(d.lines, fmt.Sprint("hear ", from, " ", inStep))
}
func (d *recordingHost) Lose(id ID) { d.lines = append(d.lines, fmt.Sprint("lose ", id)) }
func (d *recordingHost) Count(all, known int) {
	d.lines = append(d.lines, fmt.Sprint(known, " of ", all))
}

// testBus is a Bus whose messages and clock are moved by hand.
type testBus struct {
	*Bus
	recordingHost
	t   *testing.T
	now time.Time
}

func newTestBus(t *testing.T) *testBus {
	p := &testBus{t: t, now: time.Now(), Bus: New(&redislink.Link{Settings: &config.Redis{}}, "me", slog.New(slog.DiscardHandler))}
	p.host, p.roster.host = &p.recordingHost, &p.recordingHost
	p.roster.hear(&message{From: p.roster.self}, p.now)
	p.roster.hear(&message{From: "b", Seq: 7, Update: Update{Whole: true}}, p.now)
	p.want("hear b false", "2 of 2")
	return p
}

func (p *testBus) want(lines ...string) {
	p.t.Helper()
	if !slices.Equal(p.lines, lines) {
		p.t.Errorf("the host was told %q, want %q", p.lines, lines)
	}
	p.lines = nil
}

func (p *testBus) pass(length time.Duration, redisWorks bool) {
	for end := p.now.Add(length); p.now.Before(end); {
		p.now = p.now.Add(heartbeat)
		if redisWorks {
			p.roster.hear(&message{From: p.roster.self}, p.now)
		}
		_, _ = p.roster.dropSilent(p.now) // the results are only for the log
	}
}

func TestAMissedUpdateIsAskedForWhole(t *testing.T) {
	p := newTestBus(t)
	p.roster.hear(&message{From: "b", Seq: 8}, p.now)
	p.roster.hear(&message{From: "b", Seq: 10}, p.now)
	p.want("hear b true", "lose b", "hear b false", "1 of 2")
	if m := p.compose(p.now); !slices.Equal(m.Wants, []ID{"b"}) {
		t.Errorf("it wants %v", m.Wants)
	}
	p.roster.hear(&message{From: "b", Seq: 11, Update: Update{Whole: true}}, p.now)
	p.roster.hear(&message{From: "b", Seq: 12, Update: Update{Whole: true}}, p.now)
	p.want("hear b false", "2 of 2", "hear b true")
}

func TestASilentGatewayStopsCountingOnlyWhileRedisWorks(t *testing.T) {
	p := newTestBus(t)
	p.pass(time.Minute, false)
	p.want("lose b", "1 of 2")
	p.pass(goneAfter-heartbeat, true)
	p.want()
	p.pass(time.Second, true)
	p.want("1 of 1")
}

func TestANewGatewayIsSentEverything(t *testing.T) {
	p := newTestBus(t)
	p.roster.hear(&message{From: "b", Seq: 8, Hello: true, WantsCache: p.roster.self}, p.now)
	first, second, third := p.compose(p.now), p.compose(p.now), p.compose(p.now)
	if !first.Whole || second.Whole || first.Cache.Replica != "r1" || second.Cache.Replica != "r2" || third.Cache != nil {
		t.Errorf("it sent %+v\n%+v\n%+v", first, second, third)
	}
}

func TestBlocksUnpackUpToAnyDamage(t *testing.T) {
	blocks := []cache.Block{{Hash: 1 << 63, Tokens: 64}, {Hash: 2, Tokens: 64}, {Hash: 3, Tokens: 3_000_000}}
	packed := Pack(blocks)
	for end := range len(packed) + 1 {
		got := packed[:end].Unpack()
		if !slices.Equal(got, blocks[:len(got)]) || (len(got) == len(blocks)) != (end == len(packed)) {
			t.Errorf("the first %d bytes give %v", end, got)
		}
	}
}

func TestEachAnnouncementIsSentOnce(t *testing.T) {
	p := newTestBus(t)
	p.AnnounceControl(state.Set{Drains: []policy.Drain{{Backend: "r1"}}})
	p.AnnounceResponse(Response{ID: "resp_1"})
	p.AnnounceSeal(Seal{Hash: 1})
	for _, want := range []int{1, 0} {
		if m := p.compose(p.now); len(m.Control.Drains) != want || len(m.Responses) != want || len(m.Seals) != want {
			t.Errorf("it sent %+v, want %d of each", m, want)
		}
	}
}
