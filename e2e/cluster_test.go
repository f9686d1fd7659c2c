//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

// cluster is three gateway processes with one Redis and one ledger, and a balancer that picks among them at random.
type cluster struct {
	t       *testing.T
	sites   []site
	engines []*engine.Engine

	mu       sync.RWMutex // held for reading until a request has its headers
	gateways []*gateway   // nil while out of the balancer
}

func newCluster(t *testing.T, redisURL, ledgerURL, teams string) *cluster {
	c := &cluster{t: t, gateways: make([]*gateway, 3)}
	a, first := gatewaytest.Simulated(t, engine.Config{Speed: 4})
	b, second := gatewaytest.Simulated(t, engine.Config{Speed: 4})
	c.engines = []*engine.Engine{first, second}
	var launched []*process
	for i := range c.gateways {
		s := newSite(t, `
name: gateway-%d
redis: %s
ledger: %q
models: {sim: {backends: [%q, %q], price: {input: 1, output: 2}}}
teams: {%s}`, i, redisURL, ledgerURL, a.URL, b.URL, teams)
		c.sites, launched = append(c.sites, s), append(launched, launch(t, "--config", s.config, "--data-dir", s.dataDir))
	}
	for i, p := range launched { // which have all migrated the empty database at once
		c.gateways[i] = awaitReady(t, p)
	}
	c.awaitCalm()
	return c
}

// awaitCalm waits until the gateways hear each other and use both stores.
func (c *cluster) awaitCalm() {
	c.t.Helper()
	live := c.live()
	for _, g := range live {
		g.waitForStatus("it shares with the others", func(s status.Status) bool {
			heard := 0
			for _, peer := range s.Sharing.Peers {
				if peer.InStep {
					heard++
				}
			}
			return s.Sharing.Connected && heard == len(live)-1 && len(s.Ledger.Problems) == 0 && !slices.ContainsFunc(s.Teams, isUnshared)
		})
	}
}

func (c *cluster) live() []*gateway {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.liveLocked()
}

func (c *cluster) liveLocked() []*gateway {
	return slices.DeleteFunc(slices.Clone(c.gateways), func(g *gateway) bool { return g == nil })
}

func (c *cluster) set(i int, g *gateway) (was *gateway) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was, c.gateways[i] = c.gateways[i], g
	return was
}

func (g *gateway) openAs(team string, stream bool, tokens int) (*http.Response, error) {
	body := fmt.Sprintf(`{"model":"sim","messages":[{"role":"user","content":"Hello"}],"stream":%t,"max_tokens":%d}`, stream, tokens)
	request, err := http.NewRequest(http.MethodPost, g.url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Api-Key", "sk-"+team)
	return client.Do(request)
}

func (c *cluster) open(team string, stream bool, tokens int) (*http.Response, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	live := c.liveLocked()
	return live[rand.IntN(len(live))].openAs(team, stream, tokens)
}

// steadyLoad is callers that must all be answered.
type steadyLoad struct {
	t        *testing.T
	stopping chan struct{}
	callers  sync.WaitGroup

	mu  sync.Mutex
	ids []string
}

func (c *cluster) load(team string) *steadyLoad {
	l := &steadyLoad{t: c.t, stopping: make(chan struct{})}
	for caller := range 6 {
		l.callers.Go(func() {
			for {
				select {
				case <-l.stopping:
					return
				case <-time.After(20 * time.Millisecond):
				}
				var id string
				response, err := c.open(team, caller%2 == 0, 8)
				if err == nil {
					id, err = finish(response)
				}
				if err != nil {
					c.t.Errorf("a request failed: %v", err)
					return
				}
				l.mu.Lock()
				l.ids = append(l.ids, id)
				l.mu.Unlock()
			}
		})
	}
	c.t.Cleanup(func() { l.stop() })
	return l
}

func (l *steadyLoad) answered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ids)
}

// goOn waits for some more answers.
func (l *steadyLoad) goOn() {
	l.t.Helper()
	enough := l.answered() + 30
	eventually(l.t, "more requests are answered", func() bool { return l.answered() >= enough || l.t.Failed() })
}

func (l *steadyLoad) stop() (ids []string) {
	select {
	case <-l.stopping:
	default:
		close(l.stopping)
	}
	l.callers.Wait()
	return l.ids
}

// wantLedgerToAgree checks that the ledger has these answers once each, and that each gateway's budget comes to their cost.
func (c *cluster) wantLedgerToAgree(team string, ids []string) []meter.Record {
	c.t.Helper()
	live := c.live()
	for _, g := range live {
		g.waitForStatus("its journal is in the ledger", func(s status.Status) bool { return s.Ledger.Backlog == 0 })
	}
	all := records(c.t, "--admin", live[0].adminURL, "--team", team)
	wantAnswered(c.t, all, ids)
	if len(all) != len(ids) {
		c.t.Errorf("the ledger has %d records for %d answers", len(all), len(ids))
	}
	var cost meter.USD
	for _, r := range all {
		cost += r.Cost.Value.Total()
	}
	wantText(c.t, sluice(c.t, "report", "usage", "--by", "team", "--format", "csv", "--admin", live[0].adminURL), fmt.Sprintf("%s,%d,", team, len(ids)), ","+cost.String()+",")
	for _, g := range live {
		var last status.Team
		defer func() {
			if c.t.Failed() {
				c.t.Logf("the ledger has $%s, and a gateway %+v", cost, last.Budget)
			}
		}()
		g.waitForStatus("its budget agrees with the ledger, and nothing is held", func(s status.Status) bool {
			last = teamIn(s, team)
			return last.Budget.Spent == cost && last.Budget.Held == 0 && last.Limits.Concurrency.Remaining == last.Limits.Concurrency.Limit
		})
	}
	return all
}

func teamIn(s status.Status, name string) status.Team {
	return s.Teams[slices.IndexFunc(s.Teams, func(t status.Team) bool { return t.Name == name })]
}

func isUnshared(team status.Team) bool { return team.Sharing != "shared" }
