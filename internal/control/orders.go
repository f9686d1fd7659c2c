package control

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// expireEvery is how often orders whose time is up are recorded as ended. They stop applying on time regardless.
const expireEvery = time.Second

// Orders are operators' settings of a level of degradation for some of a model's traffic. Of
// two orders for a scope, the later wins. An ended order is kept, so that a peer can't bring it back.
type Orders struct {
	env
	dispatcher    *dispatch.Dispatcher
	describeModel func(name string) status.Model
	// changing makes the ledger and the audit log see orders in the order in which they took effect.
	changing sync.Mutex
}

func (o *Orders) addTo(all *state.Set) { all.Orders = o.dispatcher.Orders() }

func (o *Orders) merge(theirs state.Set, result *mergeResult) {
	result.fresh.Orders, result.ahead.Orders = mergeEach(theirs.Orders, o.dispatcher.AdoptOrder)
}

// Set puts an order into force, for the requests that are waiting too. It
// returns the model's new state, and how much traffic the order touches.
func (o *Orders) Set(ctx context.Context, order policy.Order) (status.Degraded, error) {
	cfg := o.config()
	model, err := findModel(cfg, order.Model)
	if err != nil {
		return status.Degraded{}, err
	}
	order.Model = model.Name
	// Auto must be able to end an order for a team or a class that has left the configuration.
	if order.Level != policy.Auto || !o.dispatcher.HasOrderWithin(order.Scope) {
		if err := checkOrder(cfg, model, order); err != nil {
			return status.Degraded{}, err
		}
	}
	touched := o.set(order, cfg.Timezone)
	return status.Degraded{Model: o.describeModel(model.Name), Touches: touched}, o.keeper.awaitStored(ctx)
}

func (o *Orders) set(order policy.Order, zone *time.Location) status.Touched {
	o.changing.Lock()
	defer o.changing.Unlock()
	change := o.dispatcher.SetOrder(order)
	o.keeper.publish(state.Set{Orders: change.Changed})

	text := fmt.Sprintf("%s was set to %s", order.Subject(), order.Level)
	if !order.Until.IsZero() {
		text += " until " + order.Until.Format(time.RFC3339)
	}
	entry := levelEntry(order.Scope, change.From, order.Level, text+".")
	entry.Time, entry.Until, entry.By, entry.Reason = order.Since, order.Until, order.By, order.Reason
	o.audit(entry.WithTimes(audit.TimesIn(zone)))
	return change.Touched
}

// End ends exactly one order, after which its traffic follows any wider one.
func (o *Orders) End(ctx context.Context, ending policy.Ending) (status.Ended, error) {
	model, err := findModel(o.config(), ending.Model)
	if err != nil {
		return status.Ended{}, err
	}
	ending.Model = model.Name
	order, err := o.end(ending)
	if err != nil {
		return status.Ended{}, err
	}
	return status.Ended{Model: o.describeModel(model.Name), Order: order}, o.keeper.awaitStored(ctx)
}

func (o *Orders) end(ending policy.Ending) (policy.Order, error) {
	o.changing.Lock()
	defer o.changing.Unlock()
	ended, err := o.dispatcher.EndOrder(ending)
	if err != nil {
		return policy.Order{}, err
	}
	order := ended.Order
	o.keeper.publish(state.Set{Orders: []policy.Order{order}})
	entry := levelEntry(order.Scope, order.Level, ended.Next,
		fmt.Sprintf("The order that set %s to %s was ended, which leaves it at %s.", order.Subject(), order.Level, ended.Next))
	entry.By, entry.Reason = ending.By, ending.Reason
	o.audit(entry)
	return order, nil
}

func (o *Orders) keepExpiring(ctx context.Context) {
	for clock.Sleep(ctx, expireEvery) {
		o.expire()
	}
}

// expire records the end of the orders whose time is up. Peers are not told, since each sees that for itself.
func (o *Orders) expire() {
	o.changing.Lock()
	defer o.changing.Unlock()
	for _, ended := range o.dispatcher.ExpireOrders() {
		order := ended.Order
		o.keeper.save(state.Set{Orders: []policy.Order{order}})
		entry := levelEntry(order.Scope, order.Level, ended.Next, fmt.Sprintf("%s went from %s back to %s.", order.Subject(), order.Level, ended.Next))
		entry.By, entry.Reason = audit.Automatic, "the time that "+order.By+" set has run out"
		entry.Once = fmt.Sprint(order.ID(), order.Until.UnixNano())
		o.audit(entry)
	}
}

func levelEntry(scope policy.Scope, from, to policy.Level, text string) audit.Entry {
	return audit.Entry{Kind: audit.Level, Model: scope.Model, Team: scope.Team, Class: scope.Class, From: string(from), Level: string(to), Text: text}
}

// findModel finds a model by its name or an alias.
func findModel(cfg *config.Config, name string) (*config.Model, error) {
	var names []string
	for _, m := range cfg.Models {
		if m.Name == name || slices.Contains(m.Aliases, name) {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return nil, errUnknown(wire.CodeModelNotFound, "model", name, names)
}

// checkOrder refuses an order that names an unknown team or class, or that could have no effect.
func checkOrder(cfg *config.Config, model *config.Model, order policy.Order) error {
	teams := teamNames(cfg.Teams)
	if teams == nil {
		teams = []string{policy.DefaultTeam}
	}
	useless := func(format string, args ...any) error {
		return wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest, format, args...)
	}
	switch class := cfg.Classes[order.Class]; {
	case order.Team != "" && !slices.Contains(teams, order.Team):
		return errUnknown(wire.CodeNotFound, "team", order.Team, teams)
	case order.Class != "" && class == nil:
		return errUnknown(wire.CodeNotFound, "class", order.Class, slices.Sorted(maps.Keys(cfg.Classes)))
	case order.Level == policy.Downshift && len(model.DegradeTo) == 0:
		return useless("The model %q has nothing to downshift to. Give it a degrade_to in the configuration.", model.Name)
	case order.Level == policy.Trim && model.Trim == nil:
		return useless("The model %q has nothing to trim. Give it a trim in the configuration.", model.Name)
	case order.Level == policy.Delay && class != nil && !class.Background:
		return useless("Only a background class can be delayed, and %s is not one. Use shed, or give it background: true.", class.Name)
	}
	return nil
}

func errUnknown(code, noun, name string, known []string) error {
	return wire.Errorf(http.StatusNotFound, code, "There is no %s %.100q. Choose from: %s.", noun, name, strings.Join(known, ", ")).About(noun)
}

func teamNames(teams []*config.Team) (names []string) {
	for _, t := range teams {
		names = append(names, t.Name)
	}
	return names
}
