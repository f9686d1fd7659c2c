package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/telemetry"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ledger"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Degrade puts an operator's order into force, for the requests that are waiting
// too. It returns the model's new state, and how much traffic the order touches.
func (g *Gateway) Degrade(ctx context.Context, order policy.Order) (status.Degraded, error) {
	cfg := g.snapshot.Load()
	m, err := cfg.checkOrder(order, g.dispatcher.HasOrderWithin)
	if err != nil {
		return status.Degraded{}, err
	}
	order.Model = m.Name
	touched := g.order(order, cfg)
	return status.Degraded{Model: g.describe(m), Touches: touched}, g.settle(ctx)
}

// EndOrder ends exactly one order, after which its traffic follows any wider one.
func (g *Gateway) EndOrder(ctx context.Context, ending policy.Ending) (status.Ended, error) {
	m, err := g.snapshot.Load().checkOrder(policy.Order{Scope: policy.Scope{Model: ending.Model}}, nil)
	if err != nil {
		return status.Ended{}, err
	}
	ending.Model = m.Name
	order, err := g.endOrder(ending)
	if err != nil {
		return status.Ended{}, err
	}
	return status.Ended{Model: g.describe(m), Order: order}, g.settle(ctx)
}

func (g *Gateway) endOrder(request policy.Ending) (policy.Order, error) {
	g.operating.Lock()
	defer g.operating.Unlock()
	ended, err := g.dispatcher.EndOrder(request)
	order, next := ended.Order, ended.Next
	if err != nil {
		return order, err
	}
	g.keep(peers.Facts{Orders: []policy.Order{order}})
	g.audit(audit.Entry{
		Time: time.Now(), Kind: audit.Level, By: request.By, Reason: request.Reason, Model: order.Model, Team: order.Team, Class: order.Class,
		From: string(order.Level), Level: string(next), Text: fmt.Sprintf("The order that set %s to %s was ended, which leaves it at %s.", order.Subject(), order.Level, next),
	})
	return order, nil
}

func (s *snapshot) checkOrder(order policy.Order, hasOrderWithin func(policy.Scope) bool) (*dispatch.Model, error) {
	var models, teams []string
	for _, m := range s.Models {
		models = append(models, m.Name)
	}
	for _, t := range s.Teams {
		teams = append(teams, t.Name)
	}
	if teams == nil {
		teams = []string{policy.DefaultTeam}
	}
	unknown := func(code, kind, name string, known []string) error {
		return wire.Errorf(http.StatusNotFound, code, "There is no %s %.100q. Choose from: %s.", kind, name, strings.Join(known, ", ")).About(kind)
	}
	useless := func(format string, args ...any) error {
		return wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest, format, args...)
	}
	m, class := s.models[order.Model], s.Classes[order.Class]
	switch {
	case m == nil:
		return nil, unknown(wire.CodeModelNotFound, "model", order.Model, models)
	case order.Level == policy.Auto && hasOrderWithin(policy.Scope{Model: m.Name, Team: order.Team, Class: order.Class}):
		// It must be able to end an order for a team that has gone.
	case order.Team != "" && !slices.Contains(teams, order.Team):
		return nil, unknown(wire.CodeNotFound, "team", order.Team, teams)
	case order.Class != "" && class == nil:
		return nil, unknown(wire.CodeNotFound, "class", order.Class, slices.Sorted(maps.Keys(s.Classes)))
	case order.Level == policy.Downshift && len(m.Smaller) == 0:
		return nil, useless("The model %q has nothing to downshift to. Give it a degrade_to in the configuration.", m.Name)
	case order.Level == policy.Trim && m.Trim == nil:
		return nil, useless("The model %q has nothing to trim. Give it a trim in the configuration.", m.Name)
	case order.Level == policy.Delay && class != nil && !class.Background:
		return nil, useless("Only a background class can be delayed, and %s is not one. Use shed, or give it background: true.", class.Name)
	}
	return m, nil
}

func (g *Gateway) order(order policy.Order, cfg *snapshot) status.Touched {
	g.operating.Lock()
	defer g.operating.Unlock()
	change := g.dispatcher.SetOrder(order)
	g.keep(peers.Facts{Orders: change.Changed})
	g.audit(audit.Entry{
		Time: order.Since, Kind: audit.Level, By: order.By, Reason: order.Reason, Model: order.Model, Team: order.Team, Class: order.Class,
		From: string(change.From), Level: string(order.Level), Until: order.Until, Text: fmt.Sprintf("%s was set to %s%s.", order.Subject(), order.Level, describeEnd(order)),
	}.WithTimes(audit.TimesIn(cfg.Timezone)))
	return change.Touched
}

func (g *Gateway) expireOrders() {
	g.operating.Lock()
	defer g.operating.Unlock()
	for _, expired := range g.dispatcher.ExpireOrders() {
		ended, next := expired.Order, expired.Next
		ledger.Orders.Put(g.store, ended.ID(), ended)
		g.audit(audit.Entry{
			Time: time.Now().UTC(), Kind: audit.Level, By: audit.Automatic, Model: ended.Model, Team: ended.Team, Class: ended.Class,
			From: string(ended.Level), Level: string(next), Text: fmt.Sprintf("%s went from %s back to %s.", ended.Subject(), ended.Level, next),
			Reason: "the time that " + ended.By + " set has run out", Once: fmt.Sprint(ended.ID(), ended.Until.UnixNano()),
		})
	}
}

func describeEnd(order policy.Order) string {
	if order.Until.IsZero() {
		return ""
	}
	return " until " + order.Until.Format(time.RFC3339)
}

// Models describes each model's pool, queue and level.
func (g *Gateway) Models() []status.Model {
	cfg := g.snapshot.Load()
	models := make([]status.Model, 0, len(cfg.Models))
	for _, m := range cfg.Models {
		models = append(models, g.describe(cfg.models[m.Name]))
	}
	return models
}

func (g *Gateway) describe(m *dispatch.Model) status.Model {
	described := g.dispatcher.Describe(m)
	described.Explanation = append(described.Explanation, g.quality.explain(m)...)
	return described
}

// Replicas returns the replicas of the configuration in force, but for those that it calls hosted.
func (g *Gateway) Replicas() []telemetry.Replica { return g.dispatcher.Activity() }
