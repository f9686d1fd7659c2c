// Package quota applies teams' limits and budgets to a running gateway. The rules
// themselves are in package policy. This package gives them a clock, the ledger,
// Redis and the client's request.
//
// A [Service] keeps an [Account] for each team that has limits or a budget. Accounts
// outlast a reload. They count spending as it happens, and are recounted from the
// ledger whenever they may have missed some: at start, when a budget is added or its
// period is changed, after a repricing, and regularly if other gateways spend too.
//
// A [Hold] is one request's side of this. Three things must happen in order:
//
//  1. [Hold.Settle] comes before the request's record is appended. Otherwise a
//     recount could count the request twice.
//  2. The record is appended.
//  3. [Hold.Publish] and [Service.NoteRecord] follow, so that other gateways hear of
//     no spending that a crash could keep from the ledger.
//
// Without Redis, a request that is granted its hold at once allocates nothing here.
package quota

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/internal/quota/redisquota"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// ledgerWait is the unit of the waits for the ledger, and of the pauses between tries.
const ledgerWait = time.Second

// Options is what a Service depends on.
type Options struct {
	// Clock decides budgets' periods, refills rate limits and dates alerts. Records must be dated by it too.
	Clock   clock.Clock
	Ledger  *ledger.Store
	Redis   *redislink.Link // nil if gateways do not share their limits
	DataDir string
	Audit   audit.Recorder // takes budgets' alerts
	Log     *slog.Logger
}

// Service keeps the teams' accounts from one configuration to the next, and in line with the ledger.
type Service struct {
	opts      Options
	redis     *redisquota.Store // nil without Redis
	teams     atomic.Pointer[teams]
	recounter *recounter
	usage     usageCache

	// hidesOutput has the names of the models that have billed a stream for far more than it showed.
	hidesOutput sync.Map

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// teams is a configuration and its accounts. It never changes.
type teams struct {
	cfg      *config.Config // nil until the first is given
	accounts Accounts
}

// Accounts has an account for each team that has limits or a budget, by the team's name. It must not be changed.
type Accounts map[string]*Account

// New returns a Service, which must be configured before it is used, and closed afterwards.
func New(opts Options) *Service {
	s := &Service{opts: opts, redis: newRedisStore(opts)}
	s.teams.Store(new(teams))
	s.recounter = &recounter{
		clock: opts.Clock, ledger: opts.Ledger, othersSpend: opts.Redis != nil || opts.Ledger.Shared(),
		accounts: func() Accounts { return s.teams.Load().accounts }, wanted: make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(func() { supervise.Run(s.life, opts.Log, "budget recounts", func() { s.recounter.run(s.life) }) })
	return s
}

func newRedisStore(opts Options) *redisquota.Store {
	if opts.Redis == nil {
		return nil
	}
	id := redisquota.SharedLedger
	if !opts.Ledger.Shared() {
		var err error
		if id, err = redisquota.LedgerID(opts.DataDir); err != nil {
			opts.Log.Warn("after a restart, budgets will count this gateway's spending twice", "error", err)
		}
	}
	return redisquota.NewStore(opts.Redis, id, opts.Clock, opts.Log)
}

// Configure puts a configuration's limits and budgets into force, and returns its
// accounts. If a budget is new, it waits a few seconds at most for the ledger to say
// what has been spent. Calls must not overlap.
func (s *Service) Configure(cfg *config.Config) Accounts {
	now, old := s.opts.Clock.Now(), s.teams.Load()
	accounts, recount := Accounts{}, false
	for _, team := range cfg.Teams {
		if !team.HasQuota() {
			continue
		}
		account := old.accounts[team.Name]
		if account == nil {
			account = s.openAccount(team.Name)
		}
		accounts[team.Name] = account
		recount = account.limits.Configure(now, team.Limits, team.Budget, cfg.Timezone) || recount
	}
	for name, account := range old.accounts {
		if accounts[name] == nil { // open requests may still use it, and it must now allow them everything
			account.limits.Configure(now, config.TeamLimits{}, nil, cfg.Timezone)
			account.spendingUnknown.Store(false)
		}
	}
	s.teams.Store(&teams{cfg, accounts})
	s.forgetRemovedModels(cfg)

	first := old.cfg == nil
	if recount {
		if err := s.recounter.countNewBudgets(s.life, now, first); err != nil {
			s.opts.Log.Warn("can't count what teams have spent yet, so budgets go by the data directory, and their teams wait if it has no sum", "error", err)
		}
	}
	if s.redis != nil && (first || recount) {
		s.redis.Sync(ledgerWait)
	}
	for _, account := range accounts {
		account.raiseAlerts()
	}
	return accounts
}

func (s *Service) openAccount(team string) *Account {
	a := &Account{service: s, team: team, waiting: newWaitList(s.opts.Clock)}
	if s.redis == nil {
		a.limits = new(policy.Account)
	} else {
		a.inRedis = s.redis.Open(team)
		a.limits = a.inRedis
	}
	return a
}

func (s *Service) modelHidesOutput(m *config.Model) bool {
	_, hides := s.hidesOutput.Load(m.Name)
	return hides
}

func (s *Service) forgetRemovedModels(cfg *config.Config) {
	for name := range s.hidesOutput.Range {
		if !slices.ContainsFunc(cfg.Models, func(m *config.Model) bool { return m.Name == name }) {
			s.hidesOutput.Delete(name)
		}
	}
}

// NoteRecord must be called after each record is appended, even for a team that has no
// account. Its request may have begun before the team was given a budget.
func (s *Service) NoteRecord(r *meter.Record) { s.recounter.noteRecord(r) }

// Close stops recounting, and tells Redis the last of what was settled.
func (s *Service) Close() {
	s.end()
	s.workers.Wait()
	if s.redis != nil {
		s.redis.Close()
	}
}
