package admin

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

// orderRoutes give and end operators' orders, which set a model's level.
type orderRoutes struct {
	process Process
	clock   clock.Clock
}

func (h orderRoutes) addTo(routes *router) {
	routes.handleForTeams("PUT /api/v1/degrade", config.Operator, h.degrade)
	routes.handleForTeams("DELETE /api/v1/degrade", config.Operator, h.endOrder)
}

// DegradeRequest is the body of PUT /api/v1/degrade.
type DegradeRequest struct {
	Model  string `json:"model"`
	Level  string `json:"level"`
	Team   string `json:"team,omitempty"`
	Class  string `json:"class,omitempty"`
	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (h orderRoutes) degrade(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	var request DegradeRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	order := policy.Order{
		Scope: policy.Scope{Model: request.Model, Team: request.Team, Class: request.Class},
		Level: policy.Level(request.Level), Since: h.clock.Now().UTC(), By: caller.Name, Reason: request.Reason,
	}
	if !slices.Contains(policy.OrderLevels, order.Level) {
		return badRequest("level", "There is no level %.50q. The levels are auto, off, delay, trim, downshift and shed.", request.Level)
	}
	if request.For != "" {
		length, err := config.ParseDuration(request.For)
		if err != nil || length <= 0 {
			return badRequest("for", "%.50q is not a length of time. Write one such as 90s, 30m or 2d.", request.For)
		}
		order.Until = order.Since.Add(length)
	}
	if caller.Team != "" {
		if err := h.checkTeamOrder(caller, order); err != nil {
			return err
		}
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	model, err := controls.Orders.Set(r.Context(), order)
	if err != nil {
		return err
	}
	if caller.Team != "" {
		model.Model = modelFor(h.process.Config(), caller.Team, model.Model)
	}
	return writeJSON(w, model)
}

// EndRequest has the parameters of DELETE /api/v1/degrade.
type EndRequest struct {
	policy.Scope
	Since  string // the start of the order to end; if empty, the scope's current order ends
	Reason string
}

func (h orderRoutes) endOrder(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := parameters(r, "model", "team", "class", "since", "reason")
	if err != nil {
		return err
	}
	ending := policy.Ending{
		Scope: policy.Scope{Model: params.Get("model"), Team: params.Get("team"), Class: params.Get("class")},
		By:    caller.Name, Reason: params.Get("reason"),
	}
	if ending.Model == "" {
		return badRequest("model", "Give the model whose order is to end.")
	}
	if since := params.Get("since"); since != "" {
		if ending.Since, err = time.Parse(time.RFC3339Nano, since); err != nil {
			return badRequest("since", "%.50q is not a time. Give the order's since, as the status has it.", since)
		}
	}
	if caller.Team != "" {
		if ending.Since, err = h.checkTeamEnding(caller, ending); err != nil {
			return err
		}
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	result, err := controls.Orders.End(r.Context(), ending)
	if err != nil {
		return err
	}
	if caller.Team != "" {
		result.Model = modelFor(h.process.Config(), caller.Team, result.Model)
	}
	return writeJSON(w, result)
}

// checkTeamEnding checks that a team's token may end an order. It returns that order's start, which the caller
// passes on, so that an order that replaces it in the meantime is not ended instead.
func (h orderRoutes) checkTeamEnding(caller config.Token, ending policy.Ending) (time.Time, error) {
	if ending.Team != caller.Team {
		return time.Time{}, errTeamOnly(caller, `Give that as "team".`).About("team")
	}
	m, err := findModel(statusFor(h.process, caller).Models, ending.Model)
	if err != nil {
		return time.Time{}, err
	}
	ending.Model = m.Name
	order, err := ending.Find(m.Orders)
	if err != nil {
		return time.Time{}, err
	}
	if !MayEnd(h.process.Config().Admin.Tokens, caller, order) {
		return time.Time{}, errTeamOnly(caller, "It can't end the order that "+order.By+" has given. Ask them, or wait for its end.")
	}
	return order.Since, nil
}

// MayEnd reports whether an operator may end an order. A team may end only those that its own tokens have given.
func MayEnd(tokens []config.Token, caller config.Token, order policy.Order) bool {
	return caller.Team == "" || order.Team == caller.Team &&
		slices.ContainsFunc(tokens, func(t config.Token) bool { return t.Name == order.By && t.Team == caller.Team })
}

// checkTeamOrder lets a team degrade its own traffic, but not exempt it. The narrowest order wins, so a team's
// order could otherwise override one that an operator gave for the whole model.
func (h orderRoutes) checkTeamOrder(caller config.Token, order policy.Order) error {
	if order.Team != caller.Team {
		return errTeamOnly(caller, `Give that as "team".`).About("team")
	}
	if order.Level == policy.Off {
		return errTeamOnly(caller, "The level off would exempt it at the others' expense, and needs a token that has no team.").About("level")
	}
	m, err := findModel(statusFor(h.process, caller).Models, order.Model)
	if err != nil {
		return err
	}
	for _, existing := range m.Orders {
		overlaps := existing.Class == "" || order.Class == "" || existing.Class == order.Class
		if overlaps && existing.Level != policy.Auto && !MayEnd(h.process.Config().Admin.Tokens, caller, existing) {
			return errTeamOnly(caller, "It can't change the order that "+existing.By+" has given for this traffic. Ask them, or wait for its end.")
		}
	}
	return nil
}
