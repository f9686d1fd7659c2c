//go:build unix

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

const roomyTeam = `a: {keys: [sk-a], limits: {requests_per_minute: 100000, tokens_per_minute: 10000000, concurrency: 60}, budget: {usd: 100, per: month}}`

// outage is how long a store stays away after the gateways have noticed. SLUICE_TEST_OUTAGE=1m gives the run that the docs quote.
func outage(t *testing.T) time.Duration {
	text := os.Getenv("SLUICE_TEST_OUTAGE")
	length, err := time.ParseDuration(text)
	if text != "" && err != nil {
		t.Fatal(err)
	}
	return length
}

// fault is a stretch of a run, for logging the longest that a request waited in it.
type fault struct {
	name     string
	from, to time.Time
}

func logWaits(t *testing.T, faults []fault, records []meter.Record) {
	for _, f := range faults {
		var longest time.Duration
		var n int
		for _, r := range records {
			if !r.Time.Before(f.from) && r.Time.Before(f.to) {
				longest, n = max(longest, r.Queue), n+1
			}
		}
		t.Logf("%s: %d requests, and the longest wait before dispatch was %v", f.name, n, longest)
	}
}

func (c *cluster) awaitOutage(isOut func(status.Status) bool) {
	c.t.Helper()
	for _, g := range c.live() {
		g.waitForStatus("status tells of the outage", isOut)
	}
}

func redisIsOut(s status.Status) bool  { return isUnshared(teamIn(s, "a")) }
func ledgerIsOut(s status.Status) bool { return len(s.Ledger.Problems) > 0 }

func TestThreeGatewaysOutlastTheirStoresAndEachOther(t *testing.T) {
	t.Parallel()
	redis, postgres := redistest.Start(t), pgtest.Start(t, pgtest.Options{})
	c := newCluster(t, redis.URL(), postgres.Database(t), roomyTeam)
	load := c.load("a")
	var faults []fault
	endure := func(name string, begin func(), isOut func(status.Status) bool, end func()) {
		from := time.Now()
		if begin(); isOut != nil {
			c.awaitOutage(isOut)
			load.goOn()
			time.Sleep(outage(t))
			end()
		}
		load.goOn()
		c.awaitCalm()
		faults = append(faults, fault{name, from, time.Now()})
	}
	endure("no fault", load.goOn, nil, nil)
	endure("Redis killed", redis.Kill, redisIsOut, redis.Restart)
	endure("Redis frozen", redis.Freeze, redisIsOut, redis.Thaw)
	endure("Redis flushed", redis.FlushAll, nil, nil)
	endure("PostgreSQL stopped", postgres.Stop, ledgerIsOut, func() { postgres.Start(t) })
	endure("gateways restarted", func() {
		for i, s := range c.sites {
			c.set(i, nil).stop()
			load.goOn()
			c.set(i, s.serve())
		}
	}, nil, nil)
	logWaits(t, faults, c.wantLedgerToAgree("a", load.stop()))
}

func TestThreeGatewaysOutlastAClusterMaster(t *testing.T) {
	t.Parallel()
	redis := redistest.StartCluster(t)
	c := newCluster(t, redis.URL(), pgtest.Database(t), roomyTeam)
	load := c.load("a")
	load.goOn()
	from := time.Now()
	master := redis.MasterOf("a")
	master.Kill()
	c.awaitOutage(redisIsOut)
	redis.AwaitSuccessor(master)
	c.awaitCalm()
	load.goOn()
	logWaits(t, []fault{{"a master killed", from, time.Now()}}, c.wantLedgerToAgree("a", load.stop()))
}

func TestAKilledGatewaysHoldsExpireAndItsJournalIsTakenUp(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Start(t, pgtest.Options{})
	c := newCluster(t, redistest.Start(t).URL(), postgres.Database(t), roomyTeam)
	postgres.Stop() // so that the answers are only in the journals
	load := c.load("a")
	load.goOn()
	ids := load.stop()
	for _, g := range c.live()[1:] {
		response, err := g.openAs("a", true, 100_000)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
	}
	survivor := c.live()[0]
	survivor.waitForStatus("it sees both holds", func(s status.Status) bool { return teamIn(s, "a").Limits.Concurrency.Remaining == 58 })
	c.set(1, nil).kill()
	c.set(2, nil).kill()
	postgres.Start(t)
	survivor.waitForStatus("the holds and the seats are free", func(s status.Status) bool {
		backends := s.Models[0].Backends
		return teamIn(s, "a").Budget.Held == 0 && backends[0].InFlight+backends[1].InFlight == 0
	})

	c.set(1, c.sites[1].serve())
	for range 2 {
		sluice(t, "import", "journal", c.sites[2].dataDir, "--config", c.sites[0].config)
	}
	c.wantLedgerToAgree("a", ids)
}

func TestTwoHundredCallersOvershootByOneAtMost(t *testing.T) {
	t.Parallel()
	// A slow machine must not turn this into a test of an outage.
	c := newCluster(t, "{url: "+redistest.Start(t).URL()+", timeout: 20s}", pgtest.Database(t), `
  rate: {keys: [sk-rate], limits: {requests_per_minute: 5}},
  open: {keys: [sk-open], limits: {concurrency: 7}},
  money: {keys: [sk-money], budget: {usd: 0.0005, per: month}}`)
	type grant struct{ response *http.Response }
	stampede := func(team string, tokens int) (granted []grant) {
		var callers sync.WaitGroup
		var mu sync.Mutex
		for range 200 {
			callers.Go(func() {
				response, err := c.open(team, true, tokens)
				if err != nil {
					t.Error(err)
					return
				}
				t.Cleanup(func() { response.Body.Close() })
				mu.Lock()
				defer mu.Unlock()
				if response.StatusCode == http.StatusOK {
					granted = append(granted, grant{response})
				} else if response.StatusCode != http.StatusTooManyRequests {
					t.Errorf("got %s", response.Status)
				}
			})
		}
		callers.Wait()
		return granted
	}
	began := time.Now()
	if n := len(stampede("rate", 8)); n < 5 || n > 5+int(time.Since(began)/(12*time.Second)) {
		t.Errorf("%d got past a limit of 5 a minute", n)
	}
	held := stampede("open", 100_000)
	if len(held) != 7 {
		t.Errorf("%d got past a concurrency of 7", len(held))
	}
	for _, g := range held {
		g.response.Body.Close()
	}

	var ids []string
	for spent := false; !spent; spent = teamIn(c.live()[0].state(), "money").Budget.Remaining == 0 {
		for _, g := range stampede("money", 20) {
			id, err := finish(g.response)
			ids = append(ids, id)
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	var spent, dearest meter.USD
	for _, id := range ids {
		var record meter.Record
		eventually(t, "the ledger has "+id, func() bool {
			code, body := get(c.live()[0].adminURL + "/api/v1/records/" + id)
			return code == http.StatusOK && json.Unmarshal([]byte(body), &record) == nil
		})
		spent, dearest = spent+record.Cost.Value.Total(), max(dearest, record.Cost.Value.Total())
	}
	if budget := meter.USD(500_000); spent < budget || spent >= budget+dearest {
		t.Errorf("$%s of $%s was spent, in %d answers of at most $%s", spent, budget, len(ids), dearest)
	}
}

func TestAnOrderAndARevocationReachGatewaysThatShareOnlyALedger(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	c := newCluster(t, redis.URL(), pgtest.Database(t), roomyTeam)
	redis.Kill()
	live := c.live()
	sluice(t, "degrade", "sim", "shed", "--admin", live[0].adminURL)
	live[1].waitForStatus("the order is in force", func(s status.Status) bool { return s.Models[0].Level == "shed" })
	sluice(t, "degrade", "sim", "auto", "--admin", live[1].adminURL)
	live[0].waitForStatus("the order has ended", func(s status.Status) bool { return s.Models[0].Mode == "auto" })

	sluice(t, "keys", "revoke", policy.KeyOf("sk-a").ID(), "--admin", live[0].adminURL)
	eventually(t, "the key is refused elsewhere", func() bool {
		response, err := live[2].openAs("a", false, 1)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusUnauthorized
	})
}
