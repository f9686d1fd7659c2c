package gateway

import (
	"context"
	"slices"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// mostOtherModels bounds what a pool keeps, as adapters come and go. An engine lists its base model first.
const mostOtherModels = 64

// noteOthersLocked remembers the models that an engine lists beside the pool's
// own. A replica that has only one of those lacks an adapter, or has lost it at a restart.
func (p *pool) noteOthersLocked(catalog engine.Catalog, kind *engine.Kind) {
	if _, listed := catalog.Find(p.name); !listed || kind.Hosted {
		return
	}
	var others []string
	add := func(id string) {
		if id != p.name && len(others) < mostOtherModels && !slices.Contains(others, id) {
			others = append(others, id)
		}
	}
	for _, model := range catalog.Models {
		add(model.ID)
	}
	for _, id := range p.otherModels {
		add(id)
	}
	p.otherModels = others
}

// shelveOtherModels stores what is new of a replica's pools, so that an adapter
// is missed even if its engine loses it while the gateway is down.
func (g *Gateway) shelveOtherModels(r *replica) {
	g.dispatcher.mu.Lock()
	defer g.dispatcher.mu.Unlock()
	for _, p := range r.pools {
		if !slices.Equal(p.otherModels, p.shelvedOthers) {
			p.shelvedOthers = p.otherModels
			ledger.OtherModels.Put(g.store, p.name, p.otherModels)
		}
	}
}

// recallOtherModels gives the pools that are not yet running what was stored of them.
func (g *Gateway) recallOtherModels(pools map[string]*pool) {
	var fresh []*pool
	for name, p := range pools {
		if g.pools[name] == nil {
			fresh = append(fresh, p)
		}
	}
	if len(fresh) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(g.life, ledgerWait)
	defer cancel()
	stored, err := ledger.OtherModels.All(ctx, g.store.Reader())
	if err != nil {
		g.log.Warn("can't read which models were listed side by side", "error", err)
	}
	for _, p := range fresh {
		p.otherModels, p.shelvedOthers = stored[p.name], stored[p.name]
	}
}
