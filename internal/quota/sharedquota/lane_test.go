//go:build unix

package sharedquota

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
)

func TestAnAccountRejoinsAfterAPanicInItsExchange(t *testing.T) {
	server, log := redistest.Start(t), slog.New(slog.DiscardHandler)
	link, err := redislink.Open(&config.Redis{Addresses: []string{server.Addr}, Timeout: time.Minute}, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	k := NewKeeper(link, SharedLedger, log)
	t.Cleanup(k.Close)
	var armed atomic.Bool
	k.Clock = func() time.Time {
		if armed.Swap(false) {
			panic("a bug")
		}
		return time.Now()
	}
	k.Open("a").Configure(time.Now(), config.TeamLimits{Concurrency: 1}, nil, time.UTC)

	armed.Store(true)
	for range 2 { // the first meets the panic
		k.Sync(20 * time.Second)
	}
	if armed.Load() || k.alone.Load() != 0 {
		t.Errorf("the panic is still to come: %v; %d accounts are alone", armed.Load(), k.alone.Load())
	}
}
