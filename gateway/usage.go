package gateway

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

const usagePath = "/v1/usage"

// usageReply is the reply to GET /v1/usage.
type usageReply struct {
	Team   string         `json:"team"`
	Usage  *periodUsage   `json:"usage"` // nil while the ledger can't be read
	Budget *status.Budget `json:"budget"`
	Limits status.Limits  `json:"limits"`
}

type periodUsage struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	usageSums
	Models []modelUsage `json:"models"`
}

type modelUsage struct {
	Model string `json:"model"`
	usageSums
}

// usageSums has the names and meanings of the usage report's columns.
type usageSums struct {
	Requests       int64      `json:"requests"`
	Answers        int64      `json:"answers"`
	PromptTokens   int64      `json:"prompt_tokens"`
	CachedTokens   int64      `json:"cached_tokens"`
	UncachedTokens int64      `json:"uncached_tokens"`
	OutputTokens   int64      `json:"output_tokens"`
	Cost           *meter.USD `json:"cost_usd"`
	Saved          *meter.USD `json:"saved_usd"`
	Unpriced       int64      `json:"unpriced_requests"`
}

func usageOf(s ledger.Sums) usageSums {
	u := usageSums{
		Requests: s.Requests, Answers: s.Answers, Unpriced: s.Unpriced, OutputTokens: s.OutputTokens,
		PromptTokens: s.PromptTokens, CachedTokens: s.CachedTokens, UncachedTokens: s.PromptTokens - s.CachedTokens,
	}
	if s.Unpriced == 0 || s.Cost != 0 {
		u.Cost, u.Saved = &s.Cost, &s.Saved
	}
	return u
}

// showUsage describes the caller's own team, over its budget's period or else the month.
func (x *exchange) showUsage() *wire.Error {
	if shared, ok := x.account().(*sharedquota.Account); ok {
		shared.Refresh()
	}
	team, now := x.caller.Team, time.Now()
	described := x.g.describeTeam(team, x.account(), now)
	reply := usageReply{Team: team.Name, Budget: described.Budget, Limits: described.Limits}

	per := config.PerMonth
	if team.Budget != nil {
		per = team.Budget.Per
	}
	period := policy.PeriodOf(now, per, x.cfg.Timezone)
	if groups, err := x.g.usageIn(per, period); err == nil {
		reply.Usage = teamUsage(team.Name, period, groups)
	}
	x.http.Response.Header.Set("Cache-Control", "no-store")
	x.sendJSON(reply)
	return nil
}

func teamUsage(team string, period policy.Period, groups []ledger.Group) *periodUsage {
	usage := &periodUsage{From: period.Start, To: period.End, Models: []modelUsage{}}
	var total ledger.Sums
	for _, group := range groups {
		if group.Labels[ledger.Team] != team {
			continue
		}
		total.Add(group.Sums)
		if model := group.Labels[ledger.Model]; model != "" {
			usage.Models = append(usage.Models, modelUsage{model, usageOf(group.Sums)})
		}
	}
	slices.SortFunc(usage.Models, func(a, b modelUsage) int { return cmp.Compare(a.Model, b.Model) })
	usage.usageSums = usageOf(total)
	return usage
}

// usageCache shares one sum over the ledger among all callers, and keeps it for
// longer the longer it took, so that polling can't keep the ledger busy.
type usageCache struct {
	mu   sync.Mutex
	sums map[config.Per]cachedUsage
}

type cachedUsage struct {
	period policy.Period
	stale  time.Time
	groups []ledger.Group
	err    error
}

func (g *Gateway) usageIn(per config.Per, period policy.Period) ([]ledger.Group, error) {
	cache := &g.usage
	cache.mu.Lock()
	defer cache.mu.Unlock()
	began := time.Now()
	if c := cache.sums[per]; c.period.Equal(period) && began.Before(c.stale) {
		return c.groups, c.err
	}
	ctx, cancel := context.WithTimeout(g.life, 10*ledgerWait)
	defer cancel()
	c := cachedUsage{period: period}
	c.groups, c.err = g.store.Reader().Groups(ctx, ledger.Grouping{By: []ledger.Dimension{ledger.Team, ledger.Model}, From: period.Start, To: period.End})
	if c.err != nil {
		g.log.Warn("can't read teams' usage", "error", c.err)
	}
	c.stale = time.Now().Add(min(restFactor*time.Since(began), time.Minute))
	if cache.sums == nil {
		cache.sums = map[config.Per]cachedUsage{}
	}
	cache.sums[per] = c
	return c.groups, c.err
}

// Teams describes each team's limits and budget.
func (g *Gateway) Teams() []status.Team {
	cfg, now := g.snapshot.Load(), time.Now()
	teams := make([]status.Team, 0, len(cfg.Teams))
	for _, team := range cfg.Teams {
		teams = append(teams, g.describeTeam(team, cfg.accounts[team.Name], now))
	}
	return teams
}

func (g *Gateway) describeTeam(team *config.Team, account account, now time.Time) status.Team {
	described := status.Team{Name: team.Name}
	if account == nil {
		return described
	}
	s := account.Standing(now)
	switch {
	case g.redis == nil:
	case !s.Alone:
		described.Sharing = status.Shared
	case g.redis.Settings.WhenDown == config.DownRefuse:
		described.Sharing = status.Refusing
	default:
		described.Sharing = status.Alone
	}
	limit := func(limit, remaining int64) *status.Limit {
		if limit == 0 {
			return nil
		}
		return &status.Limit{Limit: limit, Remaining: max(remaining, 0)}
	}
	described.Limits = status.Limits{
		RequestsPerMinute: limit(s.Requests.Limit, s.Requests.Remaining),
		TokensPerMinute:   limit(s.Tokens.Limit, s.Tokens.Remaining),
		Concurrency:       limit(int64(s.Concurrency), int64(s.Concurrency-s.Open)),
	}
	if b := s.Budget; b.Terms != nil {
		described.Budget = &status.Budget{
			USD: b.Terms.USD, Per: string(b.Terms.Per), WhenSpent: string(b.Terms.WhenSpent), From: b.Period.Start, Resets: b.Period.End,
			Spent: b.Spent, Held: b.Held, Remaining: b.Remaining(), Counted: b.Counted,
		}
	}
	return described
}
