package gateway

import (
	"time"

	"github.com/sluice-gateway/sluice/policy"
)

const repricingCheckEvery = 2 * time.Second

// followRepricing has budgets counted again if the ledger's costs have changed
// since it had seen so many repricings, and returns their number now. It asks
// the ledger, since another process may have done it.
func (g *Gateway) followRepricing(seen int64) int64 {
	repricings, err := g.store.Reader().Repricings(g.life)
	accounts := g.quotas.accounts.Load()
	if err != nil || repricings == seen || accounts == nil {
		return seen
	}
	now := time.Now()
	for _, account := range *accounts {
		if account.Doubt(now) {
			g.quotas.cutoff.Store(policy.Cutoff(now).UnixNano())
			nudge(g.quotas.recountSoon)
		}
	}
	return repricings
}
