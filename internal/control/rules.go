package control

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Rules are the rules for standardising prompts that the gateway has learned, and
// those that it suggests. [cache.Learner.Adopt] decides between two versions of one.
type Rules struct {
	env
	learner *cache.Learner
}

func (r *Rules) addTo(all *state.Set) { all.Rules = r.learner.Rules() }

func (r *Rules) merge(theirs state.Set, result *mergeResult) {
	result.fresh.Rules, result.ahead.Rules = mergeEach(theirs.Rules, r.learner.Adopt)
}

// List describes every rule.
func (r *Rules) List() []status.Rule {
	rules := []status.Rule{}
	for _, line := range r.learner.Rules() {
		rules = append(rules, r.describe(line))
	}
	return rules
}

// Switch turns one learned or suggested rule on or off.
func (r *Rules) Switch(ctx context.Context, id string, on bool, by string) (status.Rule, error) {
	line, err := r.learner.Switch(id, on, by, r.clock.Now().UTC())
	if err != nil {
		return status.Rule{}, wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no rule %.50q. sluice rules lists them.", id)
	}
	r.audit(audit.Entry{Kind: audit.Rule, By: by, Team: line.Team, Text: fmt.Sprintf("Rule %s of team %s was switched %s.", line.ID, line.Team, line.State)})
	return r.describe(line), r.keeper.awaitStored(ctx)
}

func (r *Rules) describe(line cache.VolatileLine) status.Rule {
	cfg, models := r.config(), []string{}
	team := policy.TeamNamed(cfg.Teams, line.Team)
	for _, m := range cfg.Models {
		mayUse := len(cfg.Teams) == 0 || team != nil && (len(team.Models) == 0 || slices.Contains(team.Models, m.Name))
		if settings, _ := cfg.StandardizeFor(line.Team, m.Name); mayUse && line.ActsUnder(settings) {
			models = append(models, m.Name)
		}
	}
	return status.Rule{
		ID: line.ID, Team: line.Team, State: string(line.State), Enabled: line.State == cache.On,
		Pattern: line.Pattern.String(), Match: line.Pattern.Regexp(), Since: line.Since.Truncate(time.Second), By: line.By, Models: models,
	}
}

// startLearning must wait until the ledger has been read, or a rule that an operator has switched off could be learned again.
func (r *Rules) startLearning() { r.learner.Start(learnedLines{r.env}) }

// learnedLines is the [cache.Keeper] that stores what the learner finds.
type learnedLines struct{ env }

func (l learnedLines) Keep(line cache.VolatileLine, justLearned bool) {
	change := state.Set{Rules: []cache.VolatileLine{line}}
	if line.State == cache.Seen {
		l.keeper.save(change) // it is no rule yet, and is stored only so that reports can show its pattern
	} else {
		l.keeper.publish(change)
	}
	if justLearned {
		// The line is left out: it is prompt text, and entries go to the log and to webhooks.
		l.audit(audit.Entry{Kind: audit.Rule, By: audit.Automatic, Team: line.Team, Text: fmt.Sprintf("Rule %s of team %s was learned.", line.ID, line.Team)})
	}
}

func (l learnedLines) Forget(id string) { state.Rules.Delete(l.keeper.store.KV(), id) }
