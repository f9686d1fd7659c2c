// Package sharedquota keeps teams' limits and budgets in Redis, for several
// gateways at once.
//
// Each gateway has a [policy.Branch] of each account, which knows its holds by
// request id. In one call of exchange.lua it reports its totals, has its waiting
// claims judged, and learns the others' totals. Three things make that safe:
//
//   - Messages are numbered, so one that is late or repeated changes nothing,
//     and a gap shows that Redis has lost something.
//   - Totals replace earlier ones, so the next message mends a lost one.
//   - Spending is a book whose copies merge, and every gateway has a copy.
//
// A gateway that gets no answer in time goes on with its share. That trades
// exact limits, for as long as it lasts, for requests that never wait on Redis.
package sharedquota

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// beatEvery is how often each account renews its lease, compares books, or tries a Redis that was down.
	beatEvery = time.Second
	// beatTurns spreads the accounts over that time.
	beatTurns = 10

	// SharedLedger names the ledger that all gateways write to.
	SharedLedger = "shared"
)

// Keeper runs one gateway's accounts.
type Keeper struct {
	// Clock, if set before the first account is opened, replaces both the gateway's and Redis's.
	Clock func() time.Time

	link          *redislink.Link
	log           *slog.Logger
	ledger, books string
	alone         atomic.Int32 // accounts

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	accounts []*Account
	lanes    map[string]*lane // by master; "" if there is only one, or it is not known
}

// NewKeeper returns a Keeper, which must be closed. The ledger is [SharedLedger],
// or a word that names this gateway's own from one run to the next.
func NewKeeper(link *redislink.Link, ledger string, log *slog.Logger) *Keeper {
	k := &Keeper{link: link, log: log, ledger: ledger, books: "own", lanes: map[string]*lane{}}
	if ledger == SharedLedger { // which may have been filled from the gateways' own
		k.books = SharedLedger
	}
	k.life, k.end = context.WithCancel(context.Background())
	k.workers.Go(func() { supervise.Run(k.life, log, "limits' heartbeat", k.keepBeating) })
	return k
}

// Open returns a team's account. It is kept until it is configured with no limits and no budget.
func (k *Keeper) Open(team string) *Account {
	a := &Account{keeper: k, key: k.link.Key("{team:" + team + "}"), lane: k.laneTo(""), book: book{ledger: k.ledger, run: rand.Text()[:12]}}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accounts = append(k.accounts, a)
	return a
}

func (k *Keeper) now() time.Time {
	if k.Clock != nil {
		return k.Clock()
	}
	return time.Now()
}

func (k *Keeper) laneTo(master string) *lane {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lanes[master] == nil {
		l := &lane{client: k.link.Client, wake: make(chan struct{}, 1)}
		k.lanes[master] = l
		k.workers.Go(func() { supervise.Run(k.life, k.log, "limits in Redis", func() { l.run(k.life) }) })
	}
	return k.lanes[master]
}

func (k *Keeper) all() []*Account {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.accounts)
}

func (k *Keeper) keepBeating() {
	tick := time.Tick(beatEvery / beatTurns)
	for turn := 0; ; turn = (turn + 1) % beatTurns {
		select {
		case <-k.life.Done():
			return
		case <-tick:
		}
		for i, a := range k.all() {
			if i%beatTurns == turn && !k.dropIfRetired(a) {
				k.place(a)
				a.beat()
			}
		}
	}
}

// place puts an account in the lane of its master.
func (k *Keeper) place(a *Account) {
	cluster, ok := k.link.Client.(*redis.ClusterClient)
	if !ok {
		return
	}
	if master, err := cluster.MasterForKey(k.life, a.key); err == nil {
		l := k.laneTo(master.Options().Addr)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.lane = l
	}
}

func (a *Account) beat() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.compare = true
	return a.nextLocked().done
}

func (k *Keeper) dropIfRetired(a *Account) bool {
	a.mu.Lock()
	retired, alone := a.retired, a.branch.Alone()
	a.mu.Unlock()
	if retired {
		if alone {
			k.alone.Add(-1)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.accounts = slices.DeleteFunc(k.accounts, func(other *Account) bool { return other == a })
	}
	return retired
}

// Sync has every account compare books with Redis. Those that are not answered in time go on alone.
func (k *Keeper) Sync(patience time.Duration) {
	ctx, cancel := context.WithTimeout(k.life, patience)
	defer cancel()
	answers := map[*Account]<-chan struct{}{}
	for _, a := range k.all() {
		answers[a] = a.beat()
	}
	for a, done := range answers {
		select {
		case <-done:
		case <-ctx.Done():
		}
		a.mu.Lock()
		if a.sent != nil && a.sent.done == done || a.next != nil && a.next.done == done {
			a.leaveLocked(k.now(), errSlow)
		}
		a.mu.Unlock()
	}
}

func (k *Keeper) noteAlone(cause error) {
	if k.alone.Add(1) == 1 && k.life.Err() == nil {
		k.log.Warn("Redis does not answer, so teams' limits are not shared", "redis", k.link.Settings.String(),
			"when_down", k.link.Settings.WhenDown, "gateways", k.link.Gateways(), "error", cause)
	}
}

func (k *Keeper) noteRejoined() {
	if k.alone.Add(-1) == 0 {
		k.log.Info("Redis answers again, and teams' limits are shared")
	}
}

// Close tells Redis the last of what was settled, if it answers. A nil Keeper has nothing to tell.
func (k *Keeper) Close() {
	if k != nil {
		k.Sync(beatEvery / 4)
		k.end()
		k.workers.Wait()
	}
}
