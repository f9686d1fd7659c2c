package gateway

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// followEvery is how often a ledger that other gateways write to is looked at.
const followEvery = 500 * time.Millisecond

// restore takes up what the last run left in the ledger. While that can't be
// read, the gateway goes by the copy in the data directory, and learns nothing.
func (g *Gateway) restore() {
	g.saltSecret.Store(ledger.NewSecret())
	g.recallFacts()
	err := g.tryRestore(ledgerWait)
	if err != nil {
		g.log.Warn("can't read the stored keys, the learned rules and the cache's secret yet", "error", err)
	}
	g.background(g.life, "copy of keys and orders", g.keepRemembering)
	g.background(g.life, "stored keys and orders", func(context.Context) {
		for err != nil && clock.Sleep(g.life, ledgerWait) {
			err = g.tryRestore(10 * ledgerWait) // keys may be waiting for a ledger that is only slow
		}
		for seen := int64(-1); g.store.Shared() && clock.Sleep(g.life, followEvery); {
			seen = g.followShelves(seen)
		}
	})
}

// followShelves takes up other gateways' changes, and returns the version of the
// shelves that it has. The ledger's health tells of any failure.
func (g *Gateway) followShelves(seen int64) int64 {
	ctx, cancel := context.WithTimeout(g.life, 5*ledgerWait)
	defer cancel()
	version, err := g.store.Reader().ShelvesChanged(ctx)
	if err != nil || version == seen {
		return seen
	}
	stored, err := g.readShelves(ctx)
	if err != nil {
		return seen
	}
	g.adoptStored(stored)
	return version
}

func (g *Gateway) tryRestore(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(g.life, patience)
	defer cancel()
	stored, err := g.readShelves(ctx)
	if err != nil {
		return err
	}
	g.learner.Start(lineKeeper{g})
	g.adoptStored(stored)
	g.shelve(lacking(g.facts(), stored))
	if stored.Salt == nil {
		_ = g.store.Flush(ctx) // if not now, it is stored as soon as the ledger works
	}
	return nil
}

// adoptStored also mends the shelves, where a late write has undone a newer one.
func (g *Gateway) adoptStored(stored peers.Facts) {
	_, ahead := g.adopt(stored)
	if stored.Salt == nil {
		ahead.Salt = g.saltSecret.Load()
	}
	g.shelve(ahead)
}

func (g *Gateway) readShelves(ctx context.Context) (stored peers.Facts, err error) {
	r := g.store.Reader()
	if stored.Keys, err = valuesOn(ctx, ledger.Keys, r); err != nil {
		return stored, err
	}
	if stored.Orders, err = valuesOn(ctx, ledger.Orders, r); err != nil {
		return stored, err
	}
	if stored.Rules, err = valuesOn(ctx, ledger.VolatileLines, r); err != nil {
		return stored, err
	}
	if stored.Drains, err = valuesOn(ctx, ledger.Drains, r); err != nil {
		return stored, err
	}
	secrets, err := ledger.Secrets.All(ctx, r)
	if salt, ok := secrets[saltSecretID]; ok {
		stored.Salt = &salt
	}
	stored.AllKeys = true
	return stored, err
}

func valuesOn[T any](ctx context.Context, shelf ledger.Shelf[T], r *ledger.Reader) ([]T, error) {
	byID, err := shelf.All(ctx, r)
	return slices.Collect(maps.Values(byID)), err
}
