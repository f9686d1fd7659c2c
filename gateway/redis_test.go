//go:build unix

package gateway_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/meter"
)

// sharing starts three gateways on one Redis, each with its own ledger.
func sharing(t *testing.T, url, options, team string) (all []rig) {
	for range 3 {
		g, _ := inFrontOf(t, answering, teamWith(team), "redis: {url: '"+url+"', gateways: 3, "+options+"}")
		all = append(all, g)
	}
	return all
}

func agreeOn(all []rig, answers int) {
	for _, g := range all {
		g.await("the budget is shared and exact", func() bool {
			team := g.team()
			return team.Sharing == status.Shared && team.Budget.Held == 0 && team.Budget.Spent == meter.USD(answers*0.0011e9)
		})
	}
}

func TestABurstOverThreeGatewaysKeepsToALimit(t *testing.T) {
	t.Parallel()
	for team, want := range map[string]int{"limits: {requests_per_minute: 2}": 2, "budget: {usd: 0.002, per: month}": 2} {
		all := sharing(t, redistest.Start(t).URL(), "timeout: 5s", team)
		var answers atomic.Int32
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				if all[i%3].ask("m").Status == 200 {
					answers.Add(1)
				}
			})
		}
		callers.Wait()
		if got := int(answers.Load()); got == 0 || got > want {
			t.Errorf("%s: %d answers, want up to %d", team, got, want)
		}
	}
}

func TestBudgetsOutlastRedisFaults(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T) (url string, harm, mend func()){
		"killed": func(t *testing.T) (string, func(), func()) {
			s := redistest.Start(t)
			return s.URL(), s.Kill, s.Restart
		},
		"frozen": func(t *testing.T) (string, func(), func()) { s := redistest.Start(t); return s.URL(), s.Freeze, s.Thaw },
		"flushed": func(t *testing.T) (string, func(), func()) {
			s := redistest.Start(t)
			return s.URL(), s.FlushAll, s.FlushAll
		},
		"sentinel": func(t *testing.T) (string, func(), func()) {
			s := redistest.StartSentinel(t)
			return s.URL(), s.Master.Kill, func() {}
		},
		"cluster": func(t *testing.T) (string, func(), func()) {
			c := redistest.StartCluster(t)
			master := c.MasterOf("a")
			return c.URL(), master.Kill, func() { c.AwaitSuccessor(master) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, harm, mend := setUp(t)
			all := sharing(t, url, "when_down: share", "limits: {concurrency: 3}, budget: {usd: 100, per: month}")
			askEach := func() {
				for _, g := range all {
					answered(t, g.ask("m"))
				}
			}
			askEach()
			harm()
			askEach()
			all[0] = all[0].restart()
			askEach()
			mend()
			agreeOn(all, 9)
		})
	}
}

func TestRefusingWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	g, _ := inFrontOf(t, answering, teamWith("limits: {concurrency: 1}"), "redis: {url: '"+server.URL()+"', when_down: refuse}")
	server.Kill()
	refused(t, g.ask("m"), 503, "limits_unavailable")
	equal(t, "sharing", g.team().Sharing, status.Refusing)
	answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", otherKey))
	server.Restart()
	g.await("the team is answered", func() bool { return g.ask("m").Status == 200 })
}

func TestAGatewayKeepsToItsShareWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	for _, team := range []string{"limits: {requests_per_minute: 6}", "budget: {usd: 0.0066, per: month}"} {
		server := redistest.Start(t)
		g, _ := inFrontOf(t, answering, teamWith(team), "redis: {url: '"+server.URL()+"', gateways: 3}")
		server.Kill()
		answered(t, g.ask("m"))
		answered(t, g.ask("m"))
		refused(t, g.ask("m"), 429, "rate_limit_exceeded")
		equal(t, "sharing", g.team().Sharing, status.Alone)
		server.Restart()
		g.await("the rest is allowed", func() bool { return g.ask("m").Status == 200 })
	}
}

func TestConcurrencyIsBackBeforeTheClientHasItsAnswer(t *testing.T) {
	t.Parallel()
	all := sharing(t, redistest.Start(t).URL(), "timeout: 5s", "limits: {concurrency: 1}")
	for i := range 30 {
		answered(t, all[i%3].ask("m"))
		answered(t, all[(i+1)%3].ask("m", streamed))
	}
}
