package control

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// storeWait is how long an operator's call waits for the ledger to store the change.
	storeWait = 3 * time.Second
	// copyEvery is how often the copy is written, if anything has changed. An operator's change is written at once.
	copyEvery = 500 * time.Millisecond
)

// A kind is one kind of control state.
type kind interface {
	// addTo puts all of the kind's items into a set.
	addTo(all *state.Set)
	// merge applies the kind's merge rule to its items in theirs.
	merge(theirs state.Set, result *mergeResult)
}

// mergeResult has the winning version of each item on which the two sides of a merge differed.
type mergeResult struct {
	fresh state.Set // the items that have changed here
	ahead state.Set // the items of which the other side has an older version
}

// mergeEach merges a list of items with a rule for one.
func mergeEach[T any](theirs []T, adopt func(T) (winner T, isFresh, isAhead bool)) (fresh, ahead []T) {
	for _, item := range theirs {
		winner, isFresh, isAhead := adopt(item)
		if isFresh {
			fresh = append(fresh, winner)
		}
		if isAhead {
			ahead = append(ahead, winner)
		}
	}
	return fresh, ahead
}

// keeper takes every kind's changes to the ledger, the data directory and the other gateways.
type keeper struct {
	store    *ledger.Store
	copy     *localCopy
	announce func(state.Set)
	kinds    []kind
}

func (k *keeper) all() (all state.Set) {
	for _, kind := range k.kinds {
		kind.addTo(&all)
	}
	return all
}

func (k *keeper) merge(theirs state.Set) (result mergeResult) {
	for _, kind := range k.kinds {
		kind.merge(theirs, &result)
	}
	if result.fresh.AllKeys || !result.fresh.Empty() {
		k.copy.stale.Store(true)
	}
	return result
}

// save has changes written to the ledger and the copy. It does not block.
func (k *keeper) save(changes state.Set) {
	if !changes.Empty() {
		k.copy.stale.Store(true)
		changes.Write(k.store.KV())
	}
}

// publish saves changes that were made here, and tells the other gateways. It does not block.
func (k *keeper) publish(changes state.Set) {
	k.save(changes)
	k.announce(changes)
}

// awaitStored waits until the changes made so far are stored. Its error tells the operator what a restart would do.
func (k *keeper) awaitStored(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	copied := k.copy.flush() == nil
	switch {
	case k.store.Flush(ctx) == nil:
		return nil
	case copied:
		return errNotStored("The change is in force and outlasts a restart of this gateway, but the ledger has not stored it yet.")
	}
	return errNotStored("The change is in force, but the ledger has not stored it yet, so a restart now would undo it.")
}

func errNotStored(consequence string) error {
	return wire.Errorf(http.StatusServiceUnavailable, "not_stored", "%s sluice status says why.", consequence)
}

var copyFile = datadir.StateFile[state.Set]{Name: datadir.FactsFile}

// localCopy is the copy of the whole control state in the data directory.
type localCopy struct {
	store   *ledger.Store
	log     *slog.Logger
	current func() state.Set
	stale   atomic.Bool

	writing sync.Mutex
	failing bool // the last write failed, and that has been logged
}

// load returns as much of the copy as can be trusted.
func (c *localCopy) load() state.Set {
	copied, trust, err := copyFile.Load(c.store.Dir())
	if err != nil {
		c.log.Warn("keys, orders and drains are known only once the ledger can be read", "error", err)
	}
	switch {
	case copied == nil:
		return state.Set{}
	case trust != datadir.Current:
		// The copy is out of date or is of another ledger, but a leaked key stays leaked.
		return state.Set{Keys: slices.DeleteFunc(copied.Keys, func(k policy.Key) bool { return k.Revoked.IsZero() })}
	}
	return *copied
}

// flush returns once the copy is up to date. It logs the first of a run of failures.
func (c *localCopy) flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.stale.Swap(false) {
		return nil
	}
	err := copyFile.Save(c.store.Dir(), c.current())
	if err != nil {
		c.stale.Store(true)
		if !c.failing {
			c.log.Error("can't copy keys, orders and drains to the data directory; a restart needs the ledger for the latest", "error", err)
		}
	}
	c.failing = err != nil
	return err
}

// keepUpToDate flushes at intervals, and once more when ctx ends.
func (c *localCopy) keepUpToDate(ctx context.Context) {
	for running := true; running; running = clock.Sleep(ctx, copyEvery) {
		_ = c.flush()
	}
	_ = c.flush()
}
