package gateway

import (
	"bytes"
	"fmt"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const saltSecretID = "cache_salt"

// keep stores facts that have arisen here, and tells the other gateways. It does not block.
func (g *Gateway) keep(facts peers.Facts) {
	g.shelve(facts)
	g.desk.announce(facts)
}

func (g *Gateway) shelve(facts peers.Facts) {
	if hasAny(facts) {
		g.factsCopy.stale.Store(true)
	}
	for _, key := range facts.Keys {
		ledger.Keys.Put(g.store, key.Digest, key)
	}
	for _, order := range facts.Orders {
		ledger.Orders.Put(g.store, order.ID(), order)
	}
	for _, line := range facts.Rules {
		ledger.VolatileLines.Put(g.store, line.ID, line)
	}
	for _, drain := range facts.Drains {
		ledger.Drains.Put(g.store, drain.Backend, drain)
	}
	if facts.Salt != nil {
		ledger.Secrets.Put(g.store, saltSecretID, *facts.Salt)
	}
}

// facts returns all that the gateway knows.
func (g *Gateway) facts() peers.Facts {
	all := peers.Facts{AllKeys: g.keys.knowsRevocations(), Keys: g.keys.Stored(), Rules: g.learner.Rules(), Salt: g.saltSecret.Load()}
	all.Orders, all.Drains = g.dispatcher.Orders(), g.dispatcher.Drains()
	return all
}

// adopt merges facts from elsewhere with the gateway's own. It returns the
// present versions of those that were fresh to it, and of those in which it is ahead.
func (g *Gateway) adopt(facts peers.Facts) (fresh, ahead peers.Facts) {
	fresh.Keys, ahead.Keys = merge(facts.Keys, g.keys.Adopt)
	fresh.Orders, ahead.Orders = merge(facts.Orders, g.dispatcher.AdoptOrder)
	fresh.Rules, ahead.Rules = merge(facts.Rules, g.learner.Adopt)
	fresh.Drains, ahead.Drains = merge(facts.Drains, g.dispatcher.AdoptDrain)
	if facts.Salt != nil {
		fresh.Salt, ahead.Salt = g.adoptSalt(facts.Salt)
	}
	if completed := facts.AllKeys && !g.keys.restored.Swap(true); completed || hasAny(fresh) {
		g.factsCopy.stale.Store(true)
	}
	return fresh, ahead
}

func hasAny(facts peers.Facts) bool {
	return len(facts.Keys)+len(facts.Orders)+len(facts.Rules)+len(facts.Drains) > 0 || facts.Salt != nil
}

func merge[T any](facts []T, adopt func(T) (merged T, isFresh, isAhead bool)) (fresh, ahead []T) {
	for _, fact := range facts {
		merged, isFresh, isAhead := adopt(fact)
		if isFresh {
			fresh = append(fresh, merged)
		}
		if isAhead {
			ahead = append(ahead, merged)
		}
	}
	return fresh, ahead
}

// adoptSalt keeps the oldest secret, which the engines' caches know best.
func (g *Gateway) adoptSalt(theirs *ledger.Secret) (fresh, ahead *ledger.Secret) {
	for {
		ours := g.saltSecret.Load()
		switch {
		case bytes.Equal(ours.Value, theirs.Value):
			return nil, nil
		case ours.Precedes(theirs):
			return nil, ours
		case g.saltSecret.CompareAndSwap(ours, theirs):
			return theirs, nil
		}
	}
}

// lineKeeper stores what the learner finds.
type lineKeeper struct{ *Gateway }

func (k lineKeeper) Keep(line cache.VolatileLine, justLearned bool) {
	if facts := (peers.Facts{Rules: []cache.VolatileLine{line}}); line.State == cache.Seen {
		k.shelve(facts) // only so that reports can show its pattern
	} else {
		k.keep(facts)
	}
	if justLearned {
		// The line is left out: it is prompt text, and entries go to the log and to webhooks.
		k.audit(audit.Entry{Kind: audit.Rule, By: audit.Automatic, Team: line.Team, Text: fmt.Sprintf("Rule %s of team %s was learned.", line.ID, line.Team)})
	}
}

func (k lineKeeper) Forget(id string) { ledger.VolatileLines.Delete(k.store, id) }
