package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// Scope is the traffic that an order is for. An empty team or class means all.
type Scope struct {
	Model string `json:"model"`
	Team  string `json:"team,omitempty"`
	Class string `json:"class,omitempty"`
}

// ID names the scope, for storing its order.
func (s Scope) ID() string {
	return strconv.Quote(s.Model) + strconv.Quote(s.Team) + strconv.Quote(s.Class)
}

// Covers reports whether all of another scope's traffic is in this one.
func (s Scope) Covers(other Scope) bool {
	return s.Model == other.Model && (s.Team == "" || s.Team == other.Team) && (s.Class == "" || s.Class == other.Class)
}

// narrowness puts a team before a class.
func (s Scope) narrowness() int { return 2*min(len(s.Team), 1) + min(len(s.Class), 1) }

// Order is an operator's choice of level for some of a model's traffic.
type Order struct {
	Scope
	Level  Level     `json:"level"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"` // zero lasts until the next order
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
}

func (o *Order) expired(now time.Time) bool { return !o.Until.IsZero() && !now.Before(o.Until) }

// Switchboard holds the operators' orders. The zero value is ready. It is not
// safe for concurrent use.
type Switchboard struct {
	// Spared are the classes that an order to shed applies to only if it names them.
	Spared []string

	orders []Order // the narrowest first
}

// Set puts an order into force, and returns those that it ends. Auto ends all
// within its scope, and is kept only as an exception to a wider order.
func (s *Switchboard) Set(order Order) (ended []Order, kept bool) {
	ended = s.remove(func(old *Order) bool {
		return old.Scope == order.Scope || order.Level == Auto && order.Covers(old.Scope)
	})
	overlaps := func(other Order) bool {
		return other.Model == order.Model && (other.Team == "" || order.Team == "" || other.Team == order.Team) &&
			(other.Class == "" || order.Class == "" || other.Class == order.Class)
	}
	if kept = order.Level != Auto || slices.ContainsFunc(s.orders, overlaps); kept {
		s.Restore([]Order{order})
	}
	return ended, kept
}

// Restore adds the orders for scopes that have none.
func (s *Switchboard) Restore(orders []Order) {
	for _, order := range orders {
		if !slices.ContainsFunc(s.orders, func(other Order) bool { return other.Scope == order.Scope }) {
			s.orders = append(s.orders, order)
		}
	}
	slices.SortFunc(s.orders, func(a, b Order) int { return cmp.Or(b.narrowness()-a.narrowness(), cmp.Compare(b.ID(), a.ID())) })
}

// Expire removes the orders whose time is up, and returns them.
func (s *Switchboard) Expire(now time.Time) []Order {
	return s.remove(func(o *Order) bool { return o.expired(now) })
}

func (s *Switchboard) remove(which func(*Order) bool) (removed []Order) {
	s.orders = slices.DeleteFunc(s.orders, func(o Order) bool {
		if which(&o) {
			removed = append(removed, o)
			return true
		}
		return false
	})
	return removed
}

// InForce returns the narrowest order for a scope's traffic, unless a wider one
// overrides it. That is Auto if there is none.
func (s *Switchboard) InForce(scope Scope, now time.Time) Order {
	var applies *Order
	for i := range s.orders {
		o := &s.orders[i]
		spared := o.Level == Shed && o.Class == "" && slices.Contains(s.Spared, scope.Class)
		if o.Covers(scope) && !o.expired(now) && !spared && (applies == nil || o.overrides(applies)) {
			applies = o
		}
	}
	if applies == nil {
		return Order{Level: Auto}
	}
	return *applies
}

// overrides keeps a forgotten order for one team from exempting it in a later emergency. Only Off does that.
func (o *Order) overrides(narrower *Order) bool {
	return narrower.Level != Off && o.Since.After(narrower.Since) && slices.Index(OrderLevels, o.Level) > slices.Index(OrderLevels, narrower.Level)
}

// Orders returns a model's orders, the widest first.
func (s *Switchboard) Orders(model string, now time.Time) []Order {
	orders := []Order{}
	for _, o := range slices.Backward(s.orders) {
		if o.Model == model && !o.expired(now) {
			orders = append(orders, o)
		}
	}
	return orders
}
