package admin

import (
	"net/http"
	"slices"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// ruleRoutes list the learned rules for prompts, and switch them on and off.
type ruleRoutes struct {
	process Process
}

func (h ruleRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/rules", config.Viewer, h.rules)
	routes.handleForTeams("PUT /api/v1/rules/{id}", config.Operator, h.switchRule)
}

func (h ruleRoutes) rules(w http.ResponseWriter, _ *http.Request, caller config.Token) error {
	return writeJSON(w, List[status.Rule]{statusFor(h.process, caller).Rules})
}

// ruleSwitch is the body of PUT /api/v1/rules/{id}.
type ruleSwitch struct {
	Enabled *bool `json:"enabled"`
}

func (h ruleRoutes) switchRule(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	var request ruleSwitch
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Enabled == nil {
		return badRequest("enabled", `The body needs "enabled", true or false.`)
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	if caller.Team != "" && !slices.ContainsFunc(statusFor(h.process, caller).Rules, func(rule status.Rule) bool { return rule.ID == id }) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no rule %.50q. sluice rules lists them.", id)
	}
	rule, err := controls.Rules.Switch(r.Context(), id, *request.Enabled, caller.Name)
	if err != nil {
		return err
	}
	return writeJSON(w, rule)
}
