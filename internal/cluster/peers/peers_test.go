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
)

// diary is a Host that notes what it is told.
type diary struct{ lines []string }

func (d *diary) Tell(whole bool) News  { return News{Whole: whole} }
func (d *diary) Replicas() []string    { return []string{"r1", "r2"} }
func (d *diary) Cache(r string) *Cache { return &Cache{Replica: r} }
func (d *diary) Hear(from ID, _ *News, inStep bool) {
	d.lines = append(d.lines, fmt.Sprint("hear ", from, " ", inStep))
}
func (d *diary) Lose(id ID)           { d.lines = append(d.lines, fmt.Sprint("lose ", id)) }
func (d *diary) Count(all, known int) { d.lines = append(d.lines, fmt.Sprint(known, " of ", all)) }

// post is a Bus whose messages and clock are moved by hand.
type post struct {
	*Bus
	diary
	t   *testing.T
	now time.Time
}

func newPost(t *testing.T) *post {
	p := &post{t: t, now: time.Now(), Bus: New(&redislink.Link{Settings: &config.Redis{}}, "me", slog.New(slog.DiscardHandler))}
	p.host = &p.diary
	p.hear(&message{From: p.id}, p.now)
	p.hear(&message{From: "b", Seq: 7, News: News{Whole: true}}, p.now)
	p.want("hear b false", "2 of 2")
	return p
}

func (p *post) want(lines ...string) {
	p.t.Helper()
	if !slices.Equal(p.lines, lines) {
		p.t.Errorf("the host was told %q, want %q", p.lines, lines)
	}
	p.lines = nil
}

func (p *post) pass(length time.Duration, redisWorks bool) {
	for end := p.now.Add(length); p.now.Before(end); p.review(p.now) {
		if p.now = p.now.Add(heartbeat); redisWorks {
			p.hear(&message{From: p.id}, p.now)
		}
	}
}

func TestAMissedBatchIsAskedForWhole(t *testing.T) {
	p := newPost(t)
	p.hear(&message{From: "b", Seq: 8}, p.now)
	p.hear(&message{From: "b", Seq: 10}, p.now)
	p.want("hear b true", "lose b", "hear b false", "1 of 2")
	if m := p.compose(p.now); !slices.Equal(m.Wants, []ID{"b"}) {
		t.Errorf("it wants %v", m.Wants)
	}
	p.hear(&message{From: "b", Seq: 11, News: News{Whole: true}}, p.now)
	p.hear(&message{From: "b", Seq: 12, News: News{Whole: true}}, p.now)
	p.want("hear b false", "2 of 2", "hear b true")
}

func TestASilentGatewayStopsCountingOnlyWhileRedisWorks(t *testing.T) {
	p := newPost(t)
	p.pass(time.Minute, false)
	p.want("lose b", "1 of 2")
	p.pass(goneAfter-heartbeat, true)
	p.want()
	p.pass(time.Second, true)
	p.want("1 of 1")
}

func TestANewGatewayIsSentEverything(t *testing.T) {
	p := newPost(t)
	p.hear(&message{From: "b", Seq: 8, Hello: true, WantsCache: p.id}, p.now)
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
