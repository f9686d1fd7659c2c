//go:build unix

package redisquota

import (
	"encoding/binary"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/internal/testkit/clocktest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/policy"
)

// The amounts are too large for a double to hold exactly. Redis is flushed, a gateway dies,
// its journal reaches the ledger late, and the ledger is repriced.
func TestGatewaysAgreeWithASharedLedger(t *testing.T) {
	const earlier = 1<<55 + 1
	server, log := redistest.Start(t), slog.New(slog.DiscardHandler)
	link, err := redislink.Open(&config.Redis{Addresses: []string{server.Addr}, Timeout: time.Minute}, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	at := clocktest.At(time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC))
	now := at.Now
	start := func() *Account {
		store := NewStore(link, SharedLedger, at, log)
		t.Cleanup(store.Close)
		a := store.Open("a")
		a.Configure(now(), config.TeamLimits{}, &config.Budget{USD: 1 << 56, Per: config.PerDay}, time.UTC)
		return a
	}
	hold := func(a *Account, id string) {
		a.Take(now(), policy.Hold{ID: id, Amount: policy.Amount{Cost: 100}, Expires: now().Add(time.Hour)})
	}
	spend := func(a *Account, cost money.USD) {
		hold(a, "paid")
		a.Settle(now(), policy.Usage{ID: "paid", Arrival: now(), Cost: cost})
		a.Flush(0)
	}
	count := func(a *Account, recent money.USD, repricings int64) {
		at.Advance(time.Second)
		period, _ := a.PeriodToRecount(now())
		a.Recount(now(), policy.Count{
			Period: period, Spent: earlier + recent, Taken: now(), Repricings: repricings,
			RecentFrom: RecentFrom(now()), Recent: map[int64]money.USD{now().Truncate(policy.CountInterval).Unix(): recent},
		})
	}
	a, b := start(), start()
	expect := func(when string, recent, held money.USD) {
		t.Helper()
		a.store.Sync(time.Minute)
		if got := a.State(now()).Budget; got.Spent != earlier+recent || got.Held != held {
			t.Fatalf("%s: %d spent and %d held, want %d and %d", when, got.Spent-earlier, got.Held, recent, held)
		}
	}
	count(a, 0, 0)
	spend(a, 10)
	spend(b, 20)
	hold(b, "never settled")
	expect("before the ledger has it", 30, 100)
	b.store.end()
	b.store.workers.Wait()
	at.Advance(6 * time.Second)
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
	store := NewStore(link, SharedLedger, clocktest.At(now), log)
	t.Cleanup(store.Close)
	a := store.Open("a")
	a.Configure(now, config.TeamLimits{}, &config.Budget{USD: 1000, Per: config.PerDay}, time.UTC)

	theirs, _ := binary.Append(nil, binary.LittleEndian, [4]float64{7, float64(now.UnixMicro()), 2, 300})
	if err := link.Client.HSet(t.Context(), a.key, "run old", theirs).Err(); err != nil {
		t.Fatal(err)
	}
	d := a.Take(now, policy.Hold{ID: "new", Amount: policy.Amount{Cost: 100}, Overdraft: true, Expires: now.Add(time.Hour)})
	if want := (policy.Load{Open: 3, Held: 400, Overdrafts: 1}); d.Load != want {
		t.Errorf("the load is %+v, want %+v", d.Load, want)
	}
	var ours [4]float64
	stored, _ := link.Client.HGet(t.Context(), a.key, "run "+a.spending.run).Bytes()
	if _, err := binary.Decode(stored, binary.LittleEndian, &ours); err != nil || [3]float64(ours[1:]) != [3]float64{float64(now.UnixMicro()), 1, 100} {
		t.Errorf("the first release would read %v (%v)", ours, err)
	}
}

// panickingClock panics once, when it is next read after being armed.
type panickingClock struct {
	clock.Clock
	armed atomic.Bool
}

func (c *panickingClock) Now() time.Time {
	if c.armed.Swap(false) {
		panic("a bug")
	}
	return c.Clock.Now()
}

func TestAnAccountRejoinsAfterAPanicInItsCall(t *testing.T) {
	server, log := redistest.Start(t), slog.New(slog.DiscardHandler)
	link, err := redislink.Open(&config.Redis{Addresses: []string{server.Addr}, Timeout: time.Minute}, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	at := &panickingClock{Clock: clock.System}
	store := NewStore(link, SharedLedger, at, log)
	t.Cleanup(store.Close)
	store.Open("a").Configure(time.Now(), config.TeamLimits{Concurrency: 1}, nil, time.UTC)

	at.armed.Store(true)
	for range 2 { // the first meets the panic
		store.Sync(20 * time.Second)
	}
	if at.armed.Load() || store.alone.Load() != 0 {
		t.Errorf("the panic is still to come: %v; %d accounts are alone", at.armed.Load(), store.alone.Load())
	}
}
