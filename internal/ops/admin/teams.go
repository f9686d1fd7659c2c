package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/ops/webhook"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// This file has what a token that is limited to one team may see and do.

func beyondTeam(caller config.Token, remedy string) *wire.Error {
	return wire.Errorf(http.StatusForbidden, "team_only", "The token %q is limited to the team %s. %s", caller.Name, caller.Team, remedy)
}

func fleetOnly(caller config.Token) error {
	return beyondTeam(caller, "This needs one that has no team.")
}

func sees(caller config.Token, team string) bool { return caller.Team == "" || caller.Team == team }

// teamFor returns the team that a request is about. A team's token need not name its own, and may name no other.
func teamFor(caller config.Token, named string) (string, error) {
	if named != "" && !sees(caller, named) {
		return "", beyondTeam(caller, "Name that team, or none.").About("team")
	}
	return cmp.Or(named, caller.Team), nil
}

// teamParameters is parameters with one more, team, which it holds to the caller's own.
func teamParameters(r *http.Request, caller config.Token, others ...string) (url.Values, error) {
	params, err := parameters(r, append([]string{"team"}, others...)...)
	if err != nil {
		return nil, err
	}
	team, err := teamFor(caller, params.Get("team"))
	params.Set("team", team)
	return params, err
}

// statusFor returns what the caller may see of the status. It names what is kept, so a new field starts out hidden.
func (o operations) statusFor(caller config.Token) status.Status {
	all := o.process.Status()
	if caller.Team == "" {
		return all
	}
	s := status.Status{
		Gateway: all.Gateway, Version: all.Version, Started: all.Started, State: all.State, Models: []status.Model{},
		Teams:  keep(all.Teams, func(t status.Team) bool { return t.Name == caller.Team }),
		Rules:  keep(all.Rules, func(r status.Rule) bool { return r.Team == caller.Team }),
		Ledger: ledger.Health{Durable: all.Ledger.Durable, Problems: []string{}},

		Discovery: []status.Lookup{}, AbsentDrains: []policy.Drain{}, Alerts: []slo.Alert{}, Webhooks: []webhook.Health{},
	}
	for _, m := range all.Models {
		if o.mayUse(caller.Team, m.Name) {
			s.Models = append(s.Models, o.modelFor(caller.Team, m))
		}
	}
	return s
}

func (o operations) mayUse(team, model string) bool {
	t := policy.TeamNamed(o.process.Config().Teams, team)
	return t != nil && (len(t.Models) == 0 || slices.Contains(t.Models, model))
}

// modelFor keeps the state of the pool that the team waits in, but not its replicas or other teams' orders.
func (o operations) modelFor(team string, all status.Model) status.Model {
	m := status.Model{
		Name: all.Name, Aliases: all.Aliases, DegradeTo: keep(all.DegradeTo, func(name string) bool { return o.mayUse(team, name) }),
		Level: all.Level, Mode: all.Mode, AutomaticLevel: all.AutomaticLevel, Orders: []policy.Order{}, Explanation: []string{},
		Queued: all.Queued, Classes: all.Classes, Scaling: all.Scaling, Backends: []status.Backend{},
	}
	for i, order := range all.Orders {
		if order.Team == "" || order.Team == team {
			m.Orders, m.Explanation = append(m.Orders, order), append(m.Explanation, all.Explanation[i])
		}
	}
	m.Explanation = append(m.Explanation, all.Explanation[len(all.Orders):]...)
	return m
}

// checkTeamOrder lets a team give way, but not exempt itself: its order is
// narrower than one for the whole model, and so would stand in that one's place.
func (o operations) checkTeamOrder(caller config.Token, order policy.Order) error {
	if order.Team != caller.Team {
		return beyondTeam(caller, `Give that as "team".`).About("team")
	}
	if order.Level == policy.Off {
		return beyondTeam(caller, "The level off would exempt it at the others' expense, and needs a token that has no team.").About("level")
	}
	m, err := o.teamModel(caller, order.Model)
	if err != nil {
		return err
	}
	for _, standing := range m.Orders {
		overlaps := standing.Class == "" || order.Class == "" || standing.Class == order.Class
		if overlaps && standing.Level != policy.Auto && !MayEnd(o.process.Config().Admin.Tokens, caller, standing) {
			return beyondTeam(caller, "It can't change the order that "+standing.By+" has given for this traffic. Ask them, or wait for its end.")
		}
	}
	return nil
}

// teamModel finds one of the models that a team may use, as if there were no others.
func (o operations) teamModel(caller config.Token, name string) (status.Model, error) {
	var names []string
	for _, m := range o.statusFor(caller).Models {
		if m.Name == name || slices.Contains(m.Aliases, name) {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return status.Model{}, wire.Errorf(http.StatusNotFound, wire.CodeModelNotFound, "There is no model %.100q. Choose from: %s.", name, strings.Join(names, ", ")).About("model")
}

// teamKeyID finds one of a team's keys, as if there were no others.
func teamKeyID(controls KeyControls, team, idOrName string) (string, error) {
	keys, err := controls.Keys()
	if err != nil {
		return "", err
	}
	var ids []string
	for _, key := range keep(keys, func(key status.Key) bool { return key.Team == team }) {
		if key.ID == idOrName {
			return key.ID, nil
		} else if key.Name == idOrName {
			ids = append(ids, key.ID)
		}
	}
	switch len(ids) {
	case 0:
		return "", wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no key with that id or name. sluice keys list shows them.")
	case 1:
		return ids[0], nil
	}
	return "", wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest, "Several keys have that name. Give the id of one: %s.", strings.Join(ids, ", "))
}

// keep never returns nil, which JSON would show as null.
func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, all...), func(item T) bool { return !wanted(item) })
}
