//go:build unix

package quota

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// inMemoryAndInRedis runs a test against both kinds of account.
func inMemoryAndInRedis(t *testing.T, team string, test func(*testing.T, *rig)) {
	t.Run("memory", func(t *testing.T) { test(t, newRig(t, nil, team)) })
	t.Run("redis", func(t *testing.T) {
		link, err := redislink.Open(&config.Redis{Addresses: []string{redistest.Start(t).Addr}, Timeout: time.Minute}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(link.Close)
		test(t, newRig(t, link, team))
	})
}

func TestABudgetStartsAgainAtTheEndOfTheMonthInItsZone(t *testing.T) {
	inMemoryAndInRedis(t, "budget: {usd: 2, per: month}", func(t *testing.T, r *rig) {
		r.spendADollar()
		r.spendADollar()
		refusal := r.refused(wire.CodeBudgetSpent)
		same(t, "Retry-After", refusal.Err.RetryAfter, 12*time.Hour)
		same(t, "it says when it resets", strings.Contains(refusal.Err.Message, "2021-04-01T00:00:00+09:00"), true)

		r.clock.Advance(12*time.Hour - time.Millisecond)
		r.refused(wire.CodeBudgetSpent)
		r.clock.Advance(time.Millisecond) // it is still March in UTC
		r.spendADollar()
		same(t, "spent in April", r.budget().Spent, dollar)
		same(t, "the next reset", r.budget().Resets.Format(time.RFC3339), "2021-05-01T00:00:00+09:00")

		r.restart()
		same(t, "spent in April, by the ledger", r.budget().Spent, dollar)
		used := r.Usage(r.cfg.Teams[0]).Usage
		same(t, "requests in April's usage", used.Requests, 1)
		same(t, "its start", used.From.Format(time.RFC3339), "2021-04-01T00:00:00+09:00")
	})
}

func TestARateLimitRefillsByTheGivenClock(t *testing.T) {
	inMemoryAndInRedis(t, "limits: {requests_per_minute: 1}", func(t *testing.T, r *rig) {
		r.spendADollar()
		r.clock.Advance(59 * time.Second)
		same(t, "Retry-After", r.refused(wire.CodeRateLimit).Err.RetryAfter, time.Second)
		r.clock.Advance(time.Second)
		r.spendADollar()
	})
}
