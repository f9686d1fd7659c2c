package auditor

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const (
	// claimWait is how long each store gets to say which gateway announces an entry.
	claimWait = 2 * time.Second

	// eventLasts is how long the claim on a budget's alert or an order's end is kept. Its name
	// includes its time, so it never recurs, and an idle gateway may notice it very late.
	eventLasts = 100 * 24 * time.Hour
	// burnLasts is just long enough for the slowest gateway to notice a burn alert, whose name is used again.
	burnLasts = 15 * time.Minute
	// levelLasts is the time within which the same change of level on several gateways is announced once.
	levelLasts = time.Minute
)

// claimInRedis applies the same rule as [ledger.Store.Claim].
var claimInRedis = redis.NewScript(`
local held = redis.call('HMGET', KEYS[1], 'state', 'holder')
if held[1] == ARGV[1] and held[2] ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], 'state', ARGV[1], 'holder', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return 1`)

// arbiter decides which of several gateways announces an event that they have all noticed.
type arbiter struct {
	store  *ledger.Store
	redis  *redislink.Link // nil without Redis
	holder string          // identifies this process in a claim
}

// newArbiter returns nil for a gateway that shares nothing.
func newArbiter(store *ledger.Store, redis *redislink.Link) *arbiter {
	if !store.Shared() && redis == nil {
		return nil
	}
	return &arbiter{store, redis, rand.Text()}
}

// isOwnLevel reports whether an entry is an automatic change of level, which each gateway makes for itself.
func isOwnLevel(e audit.Entry) bool {
	return e.Once == "" && e.Kind == audit.Level && e.By == audit.Automatic
}

func (a *arbiter) claimFor(e audit.Entry) ledger.Claim {
	name, lasts := e.Once, eventLasts
	if isOwnLevel(e) {
		name, lasts = e.Text, levelLasts
	} else if e.Kind == audit.Burn {
		lasts = burnLasts
	}
	return ledger.Claim{Key: fmt.Sprintf("%s:%.16x", e.Kind, sha256.Sum256([]byte(name))), State: string(e.Alert), Holder: a.holder, Lasts: lasts}
}

// wins reports whether this gateway is to announce an entry. It loses only if a
// store says that another has claimed it, since an alert sent twice is better than
// one not sent. After winning in the ledger it asks Redis too, because a gateway
// that can't reach the ledger may have claimed the entry there.
func (a *arbiter) wins(ctx context.Context, e audit.Entry) bool {
	claim := a.claimFor(e)
	lostIn := func(ask func(context.Context, ledger.Claim) (bool, error)) bool {
		ctx, cancel := context.WithTimeout(ctx, claimWait)
		defer cancel()
		won, err := ask(ctx, claim)
		return err == nil && !won
	}
	if a.store.Shared() && lostIn(a.store.Claim) {
		return false
	}
	return a.redis == nil || !lostIn(a.askRedis)
}

func (a *arbiter) askRedis(ctx context.Context, c ledger.Claim) (bool, error) {
	return claimInRedis.Run(ctx, a.redis.Client, []string{a.redis.Key("once:" + c.Key)}, c.State, c.Holder, c.Lasts.Milliseconds()).Bool()
}
