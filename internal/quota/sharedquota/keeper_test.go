//go:build unix

package sharedquota

import (
	"encoding/binary"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/policy"
)

// With one ledger and amounts that a double can't hold, through a flush, a death, a late journal and a repricing.
func TestGatewaysAgreeWithASharedLedger(t *testing.T) {
	const earlier = 1<<55 + 1
	server, log := redistest.Start(t), slog.New(slog.DiscardHandler)
	link, err := redislink.Open(&config.Redis{Addresses: []string{server.Addr}, Timeout: time.Minute}, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	var passed atomic.Int64
	now := func() time.Time { return time.Date(2026, 3, 11, 12, 0, int(passed.Load()), 0, time.UTC) }
	start := func() *Account {
		k := NewKeeper(link, SharedLedger, log)
		t.Cleanup(k.Close)
		k.Clock = now
		a := k.Open("a")
		a.Configure(now(), config.TeamLimits{}, &config.Budget{USD: 1 << 56, Per: config.PerDay}, time.UTC)
		return a
	}
	hold := func(a *Account, id string) {
		a.Hold(now(), policy.Claim{ID: id, Hold: policy.Amount{Cost: 100}, Expires: now().Add(time.Hour)})
	}
	spend := func(a *Account, cost money.USD) {
		hold(a, "paid")
		a.Settle(now(), policy.Outcome{ID: "paid", Arrival: now(), Cost: cost})
		a.Flush(0)
	}
	count := func(a *Account, recent money.USD, repricings int64) {
		passed.Add(1)
		span, _ := a.ToRecount(now())
		a.Recount(now(), policy.Count{
			Span: span, Spent: earlier + recent, Taken: now(), Repricings: repricings,
			RecentFrom: RecentFrom(now()), Recent: map[int64]money.USD{now().Truncate(policy.Slot).Unix(): recent},
		})
	}
	a, b := start(), start()
	expect := func(when string, recent, held money.USD) {
		t.Helper()
		a.keeper.Sync(time.Minute)
		if got := a.Standing(now()).Budget; got.Spent != earlier+recent || got.Held != held {
			t.Fatalf("%s: %d spent and %d held, want %d and %d", when, got.Spent-earlier, got.Held, recent, held)
		}
	}
	count(a, 0, 0)
	spend(a, 10)
	spend(b, 20)
	hold(b, "orphan")
	expect("before the ledger has it", 30, 100)
	b.keeper.end()
	b.keeper.workers.Wait()
	passed.Add(6)
	expect("after a death", 30, 0)
	server.FlushAll()
	count(a, 10, 0)
	expect("after a flush", 30, 0)
	count(a, 35, 0)
	expect("with the dead gateway's journal", 35, 0)
	spend(a, 5)
	expect("with more on top", 40, 0)
	count(a, 8, 1)
	expect("at lower prices", 8, 0)
}

// The first release stores four numbers for a run: its last message, the time, its open requests and what they hold.
func TestHoldsAreSharedWithTheFirstRelease(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	link, err := redislink.Open(&config.Redis{Addresses: []string{redistest.Start(t).Addr}, Timeout: time.Minute}, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	now := time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC)
	k := NewKeeper(link, SharedLedger, log)
	t.Cleanup(k.Close)
	k.Clock = func() time.Time { return now }
	a := k.Open("a")
	a.Configure(now, config.TeamLimits{}, &config.Budget{USD: 1000, Per: config.PerDay}, time.UTC)

	theirs, _ := binary.Append(nil, binary.LittleEndian, [4]float64{7, float64(now.UnixMicro()), 2, 300})
	if err := link.Client.HSet(t.Context(), a.key, "run old", theirs).Err(); err != nil {
		t.Fatal(err)
	}
	v := a.Hold(now, policy.Claim{ID: "new", Hold: policy.Amount{Cost: 100}, Overdraft: true, Expires: now.Add(time.Hour)})
	if want := (policy.Load{Open: 3, Held: 400, Overdrafts: 1}); v.Load != want {
		t.Errorf("the load is %+v, want %+v", v.Load, want)
	}
	var ours [4]float64
	stored, _ := link.Client.HGet(t.Context(), a.key, "run "+a.book.run).Bytes()
	if _, err := binary.Decode(stored, binary.LittleEndian, &ours); err != nil || [3]float64(ours[1:]) != [3]float64{float64(now.UnixMicro()), 1, 100} {
		t.Errorf("the first release would read %v (%v)", ours, err)
	}
}
