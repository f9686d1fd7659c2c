package auditor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
)

func TestOneGatewayAnnouncesWhicheverStoreAnswers(t *testing.T) {
	t.Parallel()
	quiet, redis, url := slog.New(slog.DiscardHandler), redistest.Start(t), pgtest.Database(t)
	link, err := redislink.Open(&config.Redis{Addresses: []string{redis.Addr}}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	open := func(url string, link *redislink.Link) *arbiter {
		store, err := ledger.Location{DataDir: t.TempDir(), URL: url}.Open(quiet)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close(context.WithoutCancel(t.Context())) })
		return newArbiter(store, link)
	}
	absent := "postgres://127.0.0.1:" + proctest.Port(t) + "/db"
	both, ledgerOnly, redisOnly, cutOff, alone := open(url, link), open(url, nil), open("", link), open(absent, link), open(absent, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := errors.Join(both.store.Flush(ctx), ledgerOnly.store.Flush(ctx)); err != nil {
		t.Fatal(err)
	}

	burn := func(state audit.AlertState) audit.Entry {
		return audit.Entry{Kind: audit.Burn, Once: "a", Alert: state}
	}
	level := audit.Entry{Kind: audit.Level, By: audit.Automatic, Text: "m went from normal to trim."}
	for i, c := range []struct {
		entry  audit.Entry
		askers []*arbiter
		want   string
	}{
		{burn(audit.Raised), []*arbiter{both, ledgerOnly, redisOnly, cutOff, alone}, "[true false false false true]"},
		{burn(audit.Resolved), []*arbiter{cutOff, both, redisOnly}, "[true false false]"},
		{burn(audit.Raised), []*arbiter{both, cutOff}, "[true false]"},
		{level, []*arbiter{both, ledgerOnly, redisOnly, both}, "[true false false true]"}, // a second change by the same gateway is announced again
	} {
		var won []bool
		for _, a := range c.askers {
			won = append(won, a.wins(t.Context(), c.entry))
		}
		if fmt.Sprint(won) != c.want {
			t.Errorf("case %d: got %v, want %s", i, won, c.want)
		}
	}
}
