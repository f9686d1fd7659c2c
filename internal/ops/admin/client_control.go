package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// This file has the calls that watch and steer a running gateway.

// Ready returns an error unless the gateway should be sent requests. It needs no token.
func (c *Client) Ready(ctx context.Context) error {
	response, err := c.roundTrip(ctx, http.MethodGet, "/readyz", nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	const maxBytes = 64
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxBytes)) // a partial read matches no state below
	switch state := status.State(strings.TrimSpace(string(text))); state {
	case status.Ready:
		return nil
	case status.Starting, status.Draining:
		return fmt.Errorf("the gateway is %s", state)
	}
	return errors.New(c.base + " does not answer as a Sluice admin port does; check --admin")
}

// Status returns the gateway's state.
func (c *Client) Status(ctx context.Context) (status.Status, error) {
	return call[status.Status](ctx, c, http.MethodGet, "/api/v1/status", nil)
}

// Degrade sets a model's level, and returns its new state.
func (c *Client) Degrade(ctx context.Context, request DegradeRequest) (status.Degraded, error) {
	body, _ := json.Marshal(request) // strings always encode
	return call[status.Degraded](ctx, c, http.MethodPut, "/api/v1/degrade", body)
}

// EndOrder ends one order, and returns it with the model's new state.
func (c *Client) EndOrder(ctx context.Context, request EndRequest) (status.Ended, error) {
	query := url.Values{"model": {request.Model}, "team": {request.Team}, "class": {request.Class}, "since": {request.Since}, "reason": {request.Reason}}
	return call[status.Ended](ctx, c, http.MethodDelete, "/api/v1/degrade?"+query.Encode(), nil)
}

// Drain takes a replica out of service or puts it back, and returns its new state.
func (c *Client) Drain(ctx context.Context, backend string, drained bool, reason string) (status.Drained, error) {
	body, _ := json.Marshal(drainRequest{backend, &drained, reason}) // strings and booleans always encode
	return call[status.Drained](ctx, c, http.MethodPut, "/api/v1/drain", body)
}

// Rules returns the learned and the suggested rules.
func (c *Client) Rules(ctx context.Context) (List[status.Rule], error) {
	return call[List[status.Rule]](ctx, c, http.MethodGet, "/api/v1/rules", nil)
}

// SwitchRules turns rules on or off, and returns their new states. It stops at the first that fails.
func (c *Client) SwitchRules(ctx context.Context, ids []string, on bool) (switched []status.Rule, err error) {
	body, _ := json.Marshal(ruleSwitch{&on}) // booleans always encode
	for _, id := range ids {
		rule, err := call[status.Rule](ctx, c, http.MethodPut, "/api/v1/rules/"+url.PathEscape(id), body)
		if err != nil {
			return switched, err
		}
		switched = append(switched, rule)
	}
	return switched, nil
}

// Keys returns a team's keys, or everyone's.
func (c *Client) Keys(ctx context.Context, team string) (List[status.Key], error) {
	return call[List[status.Key]](ctx, c, http.MethodGet, "/api/v1/keys?team="+url.QueryEscape(team), nil)
}

// CreateKey makes a key, and returns it with its secret.
func (c *Client) CreateKey(ctx context.Context, request KeyRequest) (status.Key, error) {
	body, _ := json.Marshal(request) // strings always encode
	return call[status.Key](ctx, c, http.MethodPost, "/api/v1/keys", body)
}

// RevokeKey stops a key from working, and returns its new state.
func (c *Client) RevokeKey(ctx context.Context, idOrName, reason string) (status.Key, error) {
	return call[status.Key](ctx, c, http.MethodDelete, "/api/v1/keys/"+url.PathEscape(idOrName)+"?reason="+url.QueryEscape(reason), nil)
}
