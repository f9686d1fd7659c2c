package server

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
	// claimWait is how long each store gets to say whose an alert is.
	claimWait = 2 * time.Second

	// A budget's alert or an order's end names its own time, and a gateway that was idle may notice it late.
	eventLasts = 100 * 24 * time.Hour
	// A burn alert's name is used again, so a claim only outlasts the slowest gateway's noticing.
	burnLasts = 15 * time.Minute
	// levelLasts is how close together gateways' own changes of level are one piece of news.
	levelLasts = time.Minute
)

// claimInRedis has the rule of [ledger.Store.Claim].
var claimInRedis = redis.NewScript(`
local held = redis.call('HMGET', KEYS[1], 'state', 'holder')
if held[1] == ARGV[1] and held[2] ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], 'state', ARGV[1], 'holder', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return 1`)

// arbiter decides which of several gateways tells of what they have all noticed.
type arbiter struct {
	store  *ledger.Store
	redis  *redislink.Link // nil without one
	holder string          // this process
}

// newArbiter returns nil for a gateway that shares nothing.
func newArbiter(store *ledger.Store, redis *redislink.Link) *arbiter {
	if !store.Shared() && redis == nil {
		return nil
	}
	return &arbiter{store, redis, rand.Text()}
}

// isOwnLevel reports whether an entry is of a change that each gateway makes for itself.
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

// wins is false only if a store says that another gateway has the entry, since
// an alert sent twice is better than one not sent. A winner in the ledger asks
// Redis too, where a gateway that can't reach the ledger will have asked.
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
