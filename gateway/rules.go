package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Rules describes the rules that the gateway has learned, and those that it suggests.
func (g *Gateway) Rules() []status.Rule {
	rules := []status.Rule{}
	for _, line := range g.learner.Rules() {
		rules = append(rules, g.describeRule(line))
	}
	return rules
}

// SwitchRule turns one learned or suggested rule on or off.
func (g *Gateway) SwitchRule(ctx context.Context, id string, on bool, by string) (status.Rule, error) {
	line, err := g.learner.Switch(id, on, by, time.Now().UTC())
	if err != nil {
		return status.Rule{}, wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no rule %.50q. sluice rules lists them.", id)
	}
	g.audit(audit.Entry{Kind: audit.Rule, By: by, Team: line.Team, Text: fmt.Sprintf("Rule %s of team %s was switched %s.", line.ID, line.Team, line.State)})
	return g.describeRule(line), g.settle(ctx)
}

// settle waits until an operator's change is stored.
func (g *Gateway) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*ledgerWait)
	defer cancel()
	remembered := g.rememberFacts() == nil
	switch {
	case g.store.Flush(ctx) == nil:
		return nil
	case remembered:
		return wire.Errorf(http.StatusServiceUnavailable, "not_stored",
			"The change is in force and outlasts a restart of this gateway, but the ledger has not stored it yet. sluice status says why.")
	}
	return wire.Errorf(http.StatusServiceUnavailable, "not_stored",
		"The change is in force, but the ledger has not stored it yet, so a restart now would undo it. sluice status says why.")
}

func (g *Gateway) describeRule(line cache.VolatileLine) status.Rule {
	cfg, models := g.snapshot.Load(), []string{}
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
