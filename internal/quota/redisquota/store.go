// Package redisquota keeps teams' limits and budgets in Redis, for several
// gateways at once.
//
// Each gateway has a [policy.LocalAccount] for each team, which knows its holds by
// request id. In one call of account.lua the gateway reports its totals, has its
// new holds judged, and learns the other gateways' totals. Three things make that safe:
//
//   - Messages are numbered, so one that is late or repeated changes nothing,
//     and a gap shows that Redis has lost something.
//   - Totals replace earlier ones, so the next message makes up for a lost one.
//   - Spending is a set of entries that merge, and every gateway has a copy.
//
// A gateway that gets no answer in time goes on alone with its share. Limits are
// not exact for as long as that lasts, but no request waits for Redis.
//
// # What is stored
//
// PREFIX:{team:NAME} is a hash with the team's two buckets, and with the load of each
// run of a gateway. A run's load lapses when it has been silent for five seconds.
// PREFIX:{team:NAME}:LEDGERS:START-END is a hash with the spending in one period of the
// budget. Redis needs no persistence, because the gateways fill both again.
//
// A request causes one call before dispatch and one when it ends, and one more for
// each change to its hold. Concurrent requests share calls. Each account also makes
// one call a second.
//
// # Time
//
// Budgets' periods come from the given clock. Buckets and the lapsing of loads go by
// Redis's TIME, so that gateways' clocks need not agree, unless the given clock is not
// the system's: then it replaces Redis's too. Keys expire after a duration and never at a
// date, so they work with any clock. Waits for the network are always in real time.
package redisquota

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

const (
	// heartbeatEvery is how often each account calls Redis unasked. That keeps its
	// load from lapsing, merges its spending, and finds a Redis that has come back.
	heartbeatEvery = time.Second
	// heartbeatTurns is how many groups the accounts are in, to spread their calls over that time.
	heartbeatTurns = 10

	// SharedLedger names the ledger that all gateways write to.
	SharedLedger = "shared"
)

// Store runs one gateway's accounts in Redis.
type Store struct {
	link  *redislink.Link
	clock clock.Clock
	log   *slog.Logger

	ledger string
	// ledgers is "own" or "shared", and is part of the key for spending. The two are kept
	// apart because a shared ledger may have been filled from the gateways' own.
	ledgers string
	alone   atomic.Int32 // how many accounts are going on without Redis

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	accounts []*Account
	senders  map[string]*sender // by master's address; "" if there is only one, or it is not known
}

// NewStore returns a Store, which must be closed. The ledger is [SharedLedger], or
// this gateway's [LedgerID]. Gateways that share a Redis must go by the same time.
func NewStore(link *redislink.Link, ledger string, c clock.Clock, log *slog.Logger) *Store {
	s := &Store{link: link, clock: c, log: log, ledger: ledger, ledgers: "own", senders: map[string]*sender{}}
	if ledger == SharedLedger {
		s.ledgers = SharedLedger
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(func() { supervise.Run(s.life, log, "limits' heartbeat", s.sendHeartbeats) })
	return s
}

// Open returns a team's account. It is kept until it is configured with no limits and no budget.
func (s *Store) Open(team string) *Account {
	a := &Account{
		store: s, key: s.link.Key("{team:" + team + "}"), sender: s.senderTo(""),
		spending: spending{ledger: s.ledger, run: rand.Text()[:12]},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accounts = append(s.accounts, a)
	return a
}

func (s *Store) senderTo(master string) *sender {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[master] == nil {
		fresh := &sender{client: s.link.Client, wake: make(chan struct{}, 1)}
		s.senders[master] = fresh
		s.workers.Go(func() { supervise.Run(s.life, s.log, "limits in Redis", func() { fresh.run(s.life) }) })
	}
	return s.senders[master]
}

func (s *Store) allAccounts() []*Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accounts)
}

func (s *Store) sendHeartbeats() {
	tick := time.Tick(heartbeatEvery / heartbeatTurns)
	for turn := 0; ; turn = (turn + 1) % heartbeatTurns {
		select {
		case <-s.life.Done():
			return
		case <-tick:
		}
		for i, a := range s.allAccounts() {
			if i%heartbeatTurns == turn && !s.dropIfRetired(a) {
				s.followMaster(a)
				a.heartbeat()
			}
		}
	}
}

// followMaster gives an account the sender of the cluster's master that now has its keys.
func (s *Store) followMaster(a *Account) {
	cluster, ok := s.link.Client.(*redis.ClusterClient)
	if !ok {
		return
	}
	if master, err := cluster.MasterForKey(s.life, a.key); err == nil {
		toMaster := s.senderTo(master.Options().Addr)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.sender = toMaster
	}
}

func (s *Store) dropIfRetired(a *Account) bool {
	a.mu.Lock()
	retired, alone := a.retired, a.local.Alone()
	a.mu.Unlock()
	if retired {
		if alone {
			s.alone.Add(-1)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.accounts = slices.DeleteFunc(s.accounts, func(other *Account) bool { return other == a })
	}
	return retired
}

// Sync has every account merge its spending with Redis's. Those that are not answered in time go on alone.
func (s *Store) Sync(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(s.life, timeout)
	defer cancel()
	calls := map[*Account]*call{}
	for _, a := range s.allAccounts() {
		calls[a] = a.heartbeat()
	}
	for a, c := range calls {
		select {
		case <-c.done:
		case <-ctx.Done():
		}
		a.mu.Lock()
		if c == a.sent || c == a.next {
			a.goAloneLocked(s.clock.Now(), errSlow)
		}
		a.mu.Unlock()
	}
}

func (s *Store) noteAlone(cause error) {
	if s.alone.Add(1) == 1 && s.life.Err() == nil {
		s.log.Warn("Redis does not answer, so teams' limits are not shared", "redis", s.link.Settings.String(),
			"when_down", s.link.Settings.WhenDown, "gateways", s.link.Gateways(), "error", cause)
	}
}

func (s *Store) noteRejoined() {
	if s.alone.Add(-1) == 0 {
		s.log.Info("Redis answers again, and teams' limits are shared")
	}
}

// Close tells Redis the last of what was settled, if it answers, and stops the store's goroutines.
func (s *Store) Close() {
	s.Sync(heartbeatEvery / 4)
	s.end()
	s.workers.Wait()
}
