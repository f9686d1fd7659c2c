package policy

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"
)

// Level is how far a model's service is degraded.
type Level string

// The rungs of the ladder, from the bottom. When the gateway chooses one by itself, that includes those below it.
const (
	Normal    Level = "normal"
	Delay     Level = "delay"     // background classes get only spare capacity
	Trim      Level = "trim"      // requests are cut down by the model's trim
	Downshift Level = "downshift" // requests go to the model's degrade_to
	Shed      Level = "shed"      // requests are refused
)

// An operator can order any rung but Normal, or one of these.
const (
	Auto Level = "auto" // leaves it to the gateway
	Off  Level = "off"  // only queues and refuses
)

// OrderLevels are the levels that an operator can order.
var OrderLevels = []Level{Auto, Off, Delay, Trim, Downshift, Shed}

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

// narrowness ranks scopes. One that names a team is narrower than one that names a class.
func (s Scope) narrowness() int { return 2*min(len(s.Team), 1) + min(len(s.Class), 1) }

// Order is an operator's choice of level for some of a model's traffic.
type Order struct {
	Scope
	Level  Level     `json:"level"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"` // zero lasts until the next order
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	// Ended marks an order that is kept only so that a gateway which has missed its end can't bring it back.
	Ended bool `json:"ended,omitempty"`
}

// Compare is positive if o replaces another order for its scope.
func (o *Order) Compare(other *Order) int {
	if o.Since.Equal(other.Since) && o.Ended != other.Ended {
		if o.Ended {
			return 1
		}
		return -1
	}
	return cmp.Or(o.Since.Compare(other.Since), cmp.Compare(o.Level, other.Level))
}

func (o *Order) expired(now time.Time) bool { return !o.Until.IsZero() && !now.Before(o.Until) }

// OrderSet holds the operators' orders. The zero value is ready. It is not
// safe for concurrent use.
type OrderSet struct {
	// Spared are the classes that an order to shed applies to only if it names them.
	Spared []string

	orders []Order         // those in force, the narrowest first
	latest map[Scope]Order // the last of each scope, even if it has ended
}

// Set puts an order into force, and returns all that it has changed, to be
// stored. Auto ends all orders within its scope, and is in force only as an
// exception to a wider one.
func (s *OrderSet) Set(order Order) (changed []Order) {
	if last, ok := s.latest[order.Scope]; ok && !order.Since.After(last.Since) {
		order.Since = last.Since.Add(1) // another gateway's clock is ahead
	}
	if order.Level == Auto {
		changed = s.end(func(old *Order) bool { return order.Covers(old.Scope) && old.Scope != order.Scope })
		order.Ended = !slices.ContainsFunc(s.orders, func(other Order) bool { return other.Scope != order.Scope && other.overlaps(order.Scope) })
	}
	s.Adopt(order)
	return append(changed, order)
}

func (s Scope) overlaps(other Scope) bool {
	return s.Model == other.Model && (s.Team == "" || other.Team == "" || s.Team == other.Team) &&
		(s.Class == "" || other.Class == "" || s.Class == other.Class)
}

// Adopt takes in an order that was stored, or that another gateway has, unless
// its scope has had a later one. It returns the order that stands. Fresh says that
// this is theirs and was not known, and ahead that it is a later one than theirs.
func (s *OrderSet) Adopt(theirs Order) (stands Order, fresh, ahead bool) {
	if ours, ok := s.latest[theirs.Scope]; ok && ours.Compare(&theirs) >= 0 {
		return ours, false, ours.Compare(&theirs) > 0
	}
	if s.latest == nil {
		s.latest = map[Scope]Order{}
	}
	s.latest[theirs.Scope] = theirs
	s.orders = slices.DeleteFunc(s.orders, func(o Order) bool { return o.Scope == theirs.Scope })
	if !theirs.Ended {
		s.orders = append(s.orders, theirs)
		slices.SortFunc(s.orders, func(a, b Order) int { return cmp.Or(b.narrowness()-a.narrowness(), cmp.Compare(b.ID(), a.ID())) })
	}
	return theirs, true, false
}

// All returns the latest order of each scope that has had one.
func (s *OrderSet) All() []Order { return slices.Collect(maps.Values(s.latest)) }

// Expire ends the orders whose time is up, and returns them.
func (s *OrderSet) Expire(now time.Time) []Order {
	return s.end(func(o *Order) bool { return o.expired(now) })
}

func (s *OrderSet) end(which func(*Order) bool) (ended []Order) {
	for _, o := range slices.Clone(s.orders) {
		if which(&o) {
			o.Ended = true
			s.Adopt(o)
			ended = append(ended, o)
		}
	}
	return ended
}

// InForce returns the narrowest order for a scope's traffic, unless a wider one
// overrides it. That is Auto if there is none.
func (s *OrderSet) InForce(scope Scope, now time.Time) Order {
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

// overrides reports whether o is later and harsher than a narrower order. A forgotten order
// for one team must not exempt it from a later emergency, unless that order is Off.
func (o *Order) overrides(narrower *Order) bool {
	return narrower.Level != Off && o.Since.After(narrower.Since) && slices.Index(OrderLevels, o.Level) > slices.Index(OrderLevels, narrower.Level)
}

// Orders returns a model's orders, the widest first.
func (s *OrderSet) Orders(model string, now time.Time) []Order {
	orders := []Order{}
	for _, o := range slices.Backward(s.orders) {
		if o.Model == model && !o.expired(now) {
			orders = append(orders, o)
		}
	}
	return orders
}
