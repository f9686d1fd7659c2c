package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// operations are the routes that watch and steer the running gateway.
type operations struct{ process Process }

func (o operations) addTo(routes *router) {
	routes.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.mux.HandleFunc("GET /readyz", o.ready)
	routes.handleForTeams("GET /api/v1/status", config.Viewer, o.status)
	routes.handleForTeams("PUT /api/v1/degrade", config.Operator, o.degrade)
	routes.handleForTeams("DELETE /api/v1/degrade", config.Operator, o.endOrder)
	routes.handleForOperators("PUT /api/v1/drain", o.drain)
	routes.handleForTeams("GET /api/v1/rules", config.Viewer, o.rules)
	routes.handleForTeams("PUT /api/v1/rules/{id}", config.Operator, o.switchRule)
	routes.handleForOperators("POST /api/v1/reload", o.reload)
}

func (o operations) ready(w http.ResponseWriter, _ *http.Request) {
	state := o.process.State()
	if state != status.Ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, state)
}

func (o operations) status(w http.ResponseWriter, _ *http.Request, caller config.Token) error {
	return writeJSON(w, o.statusFor(caller))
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

func (o operations) degrade(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	var request DegradeRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	order := policy.Order{
		Scope: policy.Scope{Model: request.Model, Team: request.Team, Class: request.Class},
		Level: policy.Level(request.Level), Since: time.Now().UTC(), By: caller.Name, Reason: request.Reason,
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
		if err := o.checkTeamOrder(caller, order); err != nil {
			return err
		}
	}
	controls, err := o.process.Controls()
	if err != nil {
		return err
	}
	model, err := controls.Degrade(r.Context(), order)
	if err != nil {
		return err
	}
	if caller.Team != "" {
		model.Model = o.modelFor(caller.Team, model.Model)
	}
	return writeJSON(w, model)
}

// List is a reply that holds all that there is of something.
type List[T any] struct {
	Data []T `json:"data"`
}

func (o operations) rules(w http.ResponseWriter, _ *http.Request, caller config.Token) error {
	return writeJSON(w, List[status.Rule]{o.statusFor(caller).Rules})
}

// ruleSwitch is the body of PUT /api/v1/rules/{id}.
type ruleSwitch struct {
	Enabled *bool `json:"enabled"`
}

func (o operations) switchRule(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	var request ruleSwitch
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Enabled == nil {
		return badRequest("enabled", `The body needs "enabled", true or false.`)
	}
	controls, err := o.process.Controls()
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	if caller.Team != "" && !slices.ContainsFunc(o.statusFor(caller).Rules, func(rule status.Rule) bool { return rule.ID == id }) {
		return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no rule %.50q. sluice rules lists them.", id)
	}
	rule, err := controls.SwitchRule(r.Context(), id, *request.Enabled, caller.Name)
	if err != nil {
		return err
	}
	return writeJSON(w, rule)
}

func (o operations) reload(w http.ResponseWriter, _ *http.Request, who string) error {
	if err := o.process.Reload(who); err != nil {
		if state := o.process.State(); state != status.Ready {
			return wire.Errorf(http.StatusServiceUnavailable, "not_ready", "The gateway is %s, and can reload only when it is ready.", state)
		}
		return wire.Errorf(http.StatusUnprocessableEntity, "invalid_configuration", "The old configuration is still running.\n%v", err)
	}
	return writeJSON(w, o.process.Status())
}

// readJSON refuses unknown fields: a misspelt "for" would make an order last for ever.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	const largest = 16 << 10
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, largest))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest(wrongType.Field, "The body has a %s where it needs a %s.", wrongType.Value, wrongType.Type.Kind())
	} else if err != nil {
		return badRequest("", "The body is not the JSON that this route takes: %v.", err)
	}
	return nil
}
