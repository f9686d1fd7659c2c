package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// Degrade puts an operator's order into force, for the requests that are waiting
// too. It returns the model's new state, and how much traffic the order touches.
func (g *Gateway) Degrade(ctx context.Context, order policy.Order) (status.Degraded, error) {
	cfg := g.snapshot.Load()
	m, err := cfg.checkOrder(order, g.dispatcher.hasOrderWithin)
	if err != nil {
		return status.Degraded{}, err
	}
	order.Model = m.Name
	touched := g.order(m, order, cfg)
	return status.Degraded{Model: g.describe(m), Touches: touched}, g.settle(ctx)
}

// EndOrder ends exactly one order, after which its traffic follows any wider one.
func (g *Gateway) EndOrder(ctx context.Context, ending policy.Ending) (status.Ended, error) {
	m, err := g.snapshot.Load().checkOrder(policy.Order{Scope: policy.Scope{Model: ending.Model}}, nil)
	if err != nil {
		return status.Ended{}, err
	}
	ending.Model = m.Name
	order, err := g.endOrder(m, ending)
	if err != nil {
		return status.Ended{}, err
	}
	return status.Ended{Model: g.describe(m), Order: order}, g.settle(ctx)
}

func (g *Gateway) endOrder(m *model, ending policy.Ending) (policy.Order, error) {
	d, now := &g.dispatcher, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	order, err := d.switchboard.End(ending, now)
	if err != nil {
		return order, err
	}
	g.keep(peers.Facts{Orders: []policy.Order{order}})
	next := d.switchboard.InForce(order.Scope, now).Level
	g.audit(audit.Entry{
		Time: now, Kind: audit.Level, By: ending.By, Reason: ending.Reason, Model: order.Model, Team: order.Team, Class: order.Class,
		From: string(order.Level), Level: string(next), Text: fmt.Sprintf("The order that set %s to %s was ended, which leaves it at %s.", order.Subject(), order.Level, next),
	})
	d.reconsiderLocked(m.pool, order.Scope, now)
	return order, nil
}

func (d *dispatcher) hasOrderWithin(scope policy.Scope) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.switchboard.Orders(scope.Model, time.Now()), func(o policy.Order) bool { return scope.Covers(o.Scope) })
}

func (s *snapshot) checkOrder(order policy.Order, hasOrderWithin func(policy.Scope) bool) (*model, error) {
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
	case order.Level == policy.Downshift && len(m.degradeTo) == 0:
		return nil, useless("The model %q has nothing to downshift to. Give it a degrade_to in the configuration.", m.Name)
	case order.Level == policy.Trim && m.Trim == nil:
		return nil, useless("The model %q has nothing to trim. Give it a trim in the configuration.", m.Name)
	case order.Level == policy.Delay && class != nil && !class.Background:
		return nil, useless("Only a background class can be delayed, and %s is not one. Use shed, or give it background: true.", class.Name)
	}
	return m, nil
}

// order stores and audits under the lock, so that the ledger sees orders in the order that they took effect.
func (g *Gateway) order(m *model, order policy.Order, cfg *snapshot) status.Touched {
	d, now := &g.dispatcher, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	from := d.switchboard.InForce(order.Scope, now).Level
	g.keep(peers.Facts{Orders: d.switchboard.Set(order)})
	g.audit(audit.Entry{
		Time: order.Since, Kind: audit.Level, By: order.By, Reason: order.Reason, Model: order.Model, Team: order.Team, Class: order.Class,
		From: string(from), Level: string(order.Level), Until: order.Until, Text: fmt.Sprintf("%s was set to %s%s.", order.Subject(), order.Level, describeEnd(order)),
	}.WithTimes(audit.TimesIn(cfg.Timezone)))
	touched := d.touchedLocked(m.pool, order, cfg.Classes, now)
	d.reconsiderLocked(m.pool, order.Scope, now)
	return touched
}

// reconsiderLocked has the waiting requests within a scope admitted again.
func (d *dispatcher) reconsiderLocked(p *pool, scope policy.Scope, now time.Time) {
	d.dismissLocked(p, now, func(t *ticket) bool { return scope.Covers(t.scope(t.form.model)) })
}

// refuseDelayed turns away the requests that an order is holding back, which would only sit out a drain.
func (d *dispatcher) refuseDelayed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	var delayed []*ticket
	for _, p := range d.pools {
		for waiters := range p.queue.Flows() {
			if d.delayedLocked(waiters[0], now) {
				delayed = append(delayed, waiters...)
			}
		}
	}
	for _, t := range delayed {
		t.shedBy = meter.ByOrder
		d.answerLocked(t, now, admission{err: &overload{why: "an operator is holding back the class " + t.class.Name}})
	}
}

func describeEnd(order policy.Order) string {
	if order.Until.IsZero() {
		return ""
	}
	return " until " + order.Until.Format(time.RFC3339)
}

// touchedLocked counts the traffic that an order, now in force, acts on.
func (d *dispatcher) touchedLocked(p *pool, order policy.Order, classes map[string]*config.Class, now time.Time) (touched status.Touched) {
	touches := func(kind trafficKind) bool {
		scope, class := policy.Scope{Model: p.name, Team: kind.team, Class: kind.class}, classes[kind.class]
		if applies := d.switchboard.InForce(scope, now); class == nil || !order.Covers(scope) || applies.Level != order.Level {
			return false
		}
		switch order.Level {
		case policy.Delay:
			return class.Background
		case policy.Trim:
			return kind.trimmable
		case policy.Downshift:
			return kind.movable
		}
		return true
	}
	var some, all float64
	for kind, requests := range p.traffic {
		n := requests.Sum(now, trafficMemory)
		if all += n; touches(kind) {
			some += n
		}
	}
	if touched.Requests, touched.Of = int(some+0.5), int(all+0.5); touched.Of > 0 {
		touched.Share = new(float64(int(1000*some/all+0.5)) / 1000)
	}
	for waiters := range p.queue.Flows() {
		for _, t := range waiters {
			if touches(t.kindOn(p)) {
				touched.Queued++
			}
		}
	}
	return touched
}
