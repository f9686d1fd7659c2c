package quota

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// UsageReport is the body of the reply to GET /v1/usage.
type UsageReport struct {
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

// usageSums has the same names and meanings as the columns of the operator's usage report.
type usageSums struct {
	Requests       int64      `json:"requests"`
	Answers        int64      `json:"answers"`
	PromptTokens   int64      `json:"prompt_tokens"`
	CachedTokens   int64      `json:"cached_tokens"`
	UncachedTokens int64      `json:"uncached_tokens"`
	OutputTokens   int64      `json:"output_tokens"`
	Cost           *meter.USD `json:"cost_usd"` // nil if only unpriced requests were made
	Saved          *meter.USD `json:"saved_usd"`
	Unpriced       int64      `json:"unpriced_requests"`
}

// Usage reports what a team has used in its budget's period, or in this month if it has no budget.
func (s *Service) Usage(team *config.Team) UsageReport {
	teams := s.teams.Load()
	account := teams.accounts[team.Name]
	if account != nil && account.inRedis != nil {
		account.inRedis.Refresh()
	}
	now := s.opts.Clock.Now()
	described := s.describe(team.Name, account, now)
	report := UsageReport{Team: team.Name, Budget: described.Budget, Limits: described.Limits}

	per := config.PerMonth
	if team.Budget != nil {
		per = team.Budget.Per
	}
	period := policy.PeriodOf(now, per, teams.cfg.Timezone)
	if groups, err := s.usage.get(per, period, s.sumUsage); err == nil {
		report.Usage = teamUsage(team.Name, period, groups)
	}
	return report
}

// sumUsage sums the ledger's records in a period, by team and model.
func (s *Service) sumUsage(period calendar.Period) ([]rollup.Group, error) {
	ctx, cancel := context.WithTimeout(s.life, 10*ledgerWait)
	defer cancel()
	groups, err := s.opts.Ledger.Reader().Groups(ctx, rollup.Grouping{By: []meter.Dimension{meter.DimTeam, meter.DimModel}, From: period.Start, To: period.End})
	if err != nil {
		s.opts.Log.Warn("can't read teams' usage", "error", err)
	}
	return groups, err
}

func teamUsage(team string, period calendar.Period, groups []rollup.Group) *periodUsage {
	usage := &periodUsage{From: period.Start, To: period.End, Models: []modelUsage{}}
	var total rollup.Sums
	for _, group := range groups {
		if group.Labels[meter.DimTeam] != team {
			continue
		}
		total.Add(group.Sums)
		if model := group.Labels[meter.DimModel]; model != "" {
			usage.Models = append(usage.Models, modelUsage{model, usageOf(group.Sums)})
		}
	}
	slices.SortFunc(usage.Models, func(a, b modelUsage) int { return cmp.Compare(a.Model, b.Model) })
	usage.usageSums = usageOf(total)
	return usage
}

func usageOf(s rollup.Sums) usageSums {
	u := usageSums{
		Requests: s.Requests, Answers: s.Answers, Unpriced: s.Unpriced, OutputTokens: s.OutputTokens,
		PromptTokens: s.PromptTokens, CachedTokens: s.CachedTokens, UncachedTokens: s.PromptTokens - s.CachedTokens,
	}
	if s.Unpriced == 0 || s.Cost != 0 {
		u.Cost, u.Saved = &s.Cost, &s.Saved
	}
	return u
}

// usageCache shares one sum over the ledger among all callers. It keeps a sum for
// longer the longer it took, so that polling can't keep the ledger busy.
type usageCache struct {
	mu   sync.Mutex
	sums map[config.Per]cachedUsage
}

type cachedUsage struct {
	period  calendar.Period
	expires time.Time // in real time, since it rations real work
	groups  []rollup.Group
	err     error
}

func (c *usageCache) get(per config.Per, period calendar.Period, sum func(calendar.Period) ([]rollup.Group, error)) ([]rollup.Group, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if cached := c.sums[per]; cached.period.Equal(period) && began.Before(cached.expires) {
		return cached.groups, cached.err
	}
	groups, err := sum(period)
	if c.sums == nil {
		c.sums = map[config.Per]cachedUsage{}
	}
	c.sums[per] = cachedUsage{period, time.Now().Add(restAfter(time.Since(began))), groups, err}
	return groups, err
}

// Teams describes each team's limits and budget.
func (s *Service) Teams() []status.Team {
	teams, now := s.teams.Load(), s.opts.Clock.Now()
	described := make([]status.Team, 0, len(teams.cfg.Teams))
	for _, team := range teams.cfg.Teams {
		described = append(described, s.describe(team.Name, teams.accounts[team.Name], now))
	}
	return described
}

// describe takes a nil account for a team that has no limits and no budget.
func (s *Service) describe(team string, account *Account, now time.Time) status.Team {
	described := status.Team{Name: team}
	if account == nil {
		return described
	}
	state := account.limits.State(now)
	switch {
	case s.opts.Redis == nil:
	case !state.Alone:
		described.Sharing = status.Shared
	case s.opts.Redis.Settings.WhenDown == config.DownRefuse:
		described.Sharing = status.Refusing
	default:
		described.Sharing = status.Alone
	}
	described.Limits = status.Limits{
		RequestsPerMinute: describeLimit(state.Requests.Limit, state.Requests.Remaining),
		TokensPerMinute:   describeLimit(state.Tokens.Limit, state.Tokens.Remaining),
		Concurrency:       describeLimit(int64(state.Concurrency), int64(state.Concurrency-state.Open)),
	}
	if b := state.Budget; b.Terms != nil {
		described.Budget = &status.Budget{
			USD: b.Terms.USD, Per: string(b.Terms.Per), WhenSpent: string(b.Terms.WhenSpent), From: b.Period.Start, Resets: b.Period.End,
			Spent: b.Spent, Held: b.Held, Remaining: b.Remaining(), Counted: b.Counted,
		}
	}
	return described
}

func describeLimit(limit, remaining int64) *status.Limit {
	if limit == 0 {
		return nil
	}
	return &status.Limit{Limit: limit, Remaining: max(remaining, 0)}
}
