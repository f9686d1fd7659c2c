//go:build unix

package gateway_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/meter"
)

// randomCall returns a request, and whether its answer should end by its own max_tokens.
func randomCall(random *rand.Rand) (body string, limited bool) {
	length := int(10 * math.Pow(300, random.Float64()))
	var members []string
	if random.IntN(2) == 0 {
		members = append(members, streamed)
	}
	if limit := []int{0, 0, 200, 2000, 32000}[random.IntN(5)]; limit > 0 {
		members, limited = append(members, fmt.Sprintf(`"max_tokens":%d`, limit)), limit < length
	}
	if random.IntN(8) == 0 {
		members = append(members, `"n":2`)
	}
	return chat("m", fmt.Sprint("say ", length, strings.Repeat(" pad", random.IntN(1000))), members...), limited
}

// Callers send random calls until one is refused or cut. By then the calls that
// were under way must come to 90% of the budget. Then they go on until it is spent.
func TestAnyMixOfCallsUsesABudgetUpAndPassesItByOneAtMost(t *testing.T) {
	t.Parallel()
	for _, gateways := range []int{1, 3} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprintf("%d gateways, seed %d", gateways, seed), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(seed, uint64(gateways)))
				budget, callers := meter.USD(1+random.IntN(3))*1e9, 4<<random.IntN(5)
				engine := talker{thinks: time.Duration(random.IntN(20)) * time.Millisecond, perEvent: 4 << random.IntN(4)}
				settings := teamWith(fmt.Sprintf("budget: {usd: %s, per: month}", budget))
				if gateways > 1 {
					// A slow machine must not turn this into a test of an outage.
					settings += "\nredis: {url: '" + redistest.Start(t).URL() + "', timeout: 20s}"
				}
				var all []rig
				for range gateways {
					all = append(all, start(t, talkerModel+settings, vllm(t, engine.ServeHTTP).URL, sonnetPrice))
				}

				var firstRefusal atomic.Pointer[string]
				var beforeRefusal sync.Map // of request ids
				sent := make([]atomic.Int32, gateways)
				var running sync.WaitGroup
				for caller := range callers {
					random := rand.New(rand.NewPCG(seed, uint64(100+caller)))
					running.Go(func() {
						for status := 200; status == 200; {
							body, limited := randomCall(random)
							at, early := random.IntN(gateways), firstRefusal.Load() == nil
							sent[at].Add(1)
							reply := all[at].Post(chatPath, body, asTeam...)
							if status = reply.Status; early {
								beforeRefusal.Store(reply.ID(), true)
							}
							if !isWhole(reply) {
								firstRefusal.CompareAndSwap(nil, new(reply.Body[max(len(reply.Body)-300, 0):]))
							} else if strings.Contains(reply.Body, `"length"`) != limited || strings.Contains(body, streamed) != strings.HasSuffix(reply.Body, doneEvent) {
								t.Errorf("%s was cut, and its client was not told", reply.ID())
							}
						}
					})
				}
				running.Wait()

				var records, early []meter.Record
				for i, g := range all {
					records = append(records, g.Records(int(sent[i].Load()))...)
				}
				for _, r := range records {
					if _, ok := beforeRefusal.Load(r.ID); ok {
						early = append(early, r)
					}
				}
				spent, dearest := spendingOf(records)
				spentEarly, _ := spendingOf(early)
				if spent > budget+dearest || spentEarly < budget*9/10 {
					t.Errorf("%d callers spent $%s of $%s, $%s of it before a refusal; the dearest call cost $%s, and the refusal was %s",
						callers, spent, budget, spentEarly, dearest, *firstRefusal.Load())
				}
			})
		}
	}
}
