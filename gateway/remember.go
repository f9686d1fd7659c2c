package gateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/policy"
)

// rememberEvery is how often the facts are written, if they have changed. An operator's change is written at once.
const rememberEvery = 500 * time.Millisecond

// lastFacts is what the gateway last knew of keys, orders, drains, rules and the salts' secret.
var lastFacts = datadir.StateFile[peers.Facts]{Name: datadir.FactsFile}

// factsCopy keeps lastFacts up to date.
type factsCopy struct {
	stale atomic.Bool

	saving  sync.Mutex
	failing bool
}

// recallFacts takes up the copy in the data directory. It is merged with the
// ledger's facts as another gateway's would be, so neither can undo a later change.
func (g *Gateway) recallFacts() {
	facts, trust, err := lastFacts.Load(g.store.Dir())
	if err != nil {
		g.log.Warn("keys, orders and drains are known only once the ledger can be read", "error", err)
	}
	if facts == nil {
		return
	}
	if trust != datadir.Current { // its other facts may not hold here and now, but a leaked key stays leaked
		facts = &peers.Facts{Keys: slices.DeleteFunc(facts.Keys, func(k policy.Key) bool { return k.Revoked.IsZero() })}
	}
	g.keys.recalled.Store(facts.AllKeys)
	facts.AllKeys = facts.AllKeys && !g.store.Shared() // other gateways may have made keys since
	g.adopt(*facts)
}

// rememberFacts returns once all that the gateway knows is in the data directory.
func (g *Gateway) rememberFacts() error {
	c := &g.factsCopy
	c.saving.Lock()
	defer c.saving.Unlock()
	if !c.stale.Swap(false) {
		return nil
	}
	err := lastFacts.Save(g.store.Dir(), g.facts())
	if err != nil {
		c.stale.Store(true)
		if !c.failing {
			g.log.Error("can't copy keys, orders and drains to the data directory; a restart needs the ledger for the latest", "error", err)
		}
	}
	c.failing = err != nil
	return err
}

func (g *Gateway) keepRemembering(ctx context.Context) {
	for running := true; running; running = clock.Sleep(ctx, rememberEvery) {
		_ = g.rememberFacts() // which has logged it
	}
	_ = g.rememberFacts()
}

// lacking returns the facts of which stored has no version. The last run may have ended before the ledger took them.
func lacking(all, stored peers.Facts) peers.Facts {
	return peers.Facts{
		Keys:   without(all.Keys, stored.Keys, func(k policy.Key) string { return k.Digest }),
		Orders: without(all.Orders, stored.Orders, func(o policy.Order) string { return o.ID() }),
		Rules:  without(all.Rules, stored.Rules, func(l cache.VolatileLine) string { return l.ID }),
		Drains: without(all.Drains, stored.Drains, func(d policy.Drain) string { return d.Backend }),
	}
}

func without[T any](all, some []T, id func(T) string) []T {
	has := map[string]bool{}
	for _, fact := range some {
		has[id(fact)] = true
	}
	return slices.DeleteFunc(all, func(fact T) bool { return has[id(fact)] })
}
