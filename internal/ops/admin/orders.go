package admin

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

// EndRequest has the parameters of DELETE /api/v1/degrade.
type EndRequest struct {
	policy.Scope
	Since  string // of the order that is meant; empty for whichever the scope has
	Reason string
}

func (o operations) endOrder(w http.ResponseWriter, r *http.Request, caller config.Token) error {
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
		if ending.Since, err = o.checkTeamEnding(caller, ending); err != nil {
			return err
		}
	}
	controls, err := o.process.Controls()
	if err != nil {
		return err
	}
	result, err := controls.EndOrder(r.Context(), ending)
	if err != nil {
		return err
	}
	if caller.Team != "" {
		result.Model = o.modelFor(caller.Team, result.Model)
	}
	return writeJSON(w, result)
}

// checkTeamEnding returns the start of the order that it has allowed, so that no other can end in its place.
func (o operations) checkTeamEnding(caller config.Token, ending policy.Ending) (time.Time, error) {
	if ending.Team != caller.Team {
		return time.Time{}, beyondTeam(caller, `Give that as "team".`).About("team")
	}
	m, err := o.teamModel(caller, ending.Model)
	if err != nil {
		return time.Time{}, err
	}
	ending.Model = m.Name
	order, err := ending.Find(m.Orders)
	if err != nil {
		return time.Time{}, err
	}
	if !MayEnd(o.process.Config().Admin.Tokens, caller, order) {
		return time.Time{}, beyondTeam(caller, "It can't end the order that "+order.By+" has given. Ask them, or wait for its end.")
	}
	return order.Since, nil
}

// MayEnd reports whether an operator may end an order. A team may end only those that its own tokens have given.
func MayEnd(tokens []config.Token, caller config.Token, order policy.Order) bool {
	return caller.Team == "" || order.Team == caller.Team &&
		slices.ContainsFunc(tokens, func(t config.Token) bool { return t.Name == order.By && t.Team == caller.Team })
}

// EndOrder ends one order, and returns it with the model's new state.
func (c *Client) EndOrder(ctx context.Context, request EndRequest) (status.Ended, error) {
	query := url.Values{"model": {request.Model}, "team": {request.Team}, "class": {request.Class}, "since": {request.Since}, "reason": {request.Reason}}
	return call[status.Ended](ctx, c, http.MethodDelete, "/api/v1/degrade?"+query.Encode(), nil)
}
