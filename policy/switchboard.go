package policy

import (
	"sync"
	"time"
)

// Level is how far a model's service is degraded.
type Level string

// The levels that an operator can set.
const (
	// Auto leaves it to the gateway, which downshifts only for want of a healthy replica.
	Auto Level = "auto"
	// Downshift sends every eligible request to the model's degrade_to.
	Downshift Level = "downshift"
)

// Order is an operator's choice of level for a model.
type Order struct {
	Level  Level
	Since  time.Time
	Until  time.Time // zero lasts until the next order
	By     string
	Reason string
}

// Switchboard holds the order in force for each model. The zero value is ready,
// and safe for concurrent use.
type Switchboard struct {
	mu     sync.RWMutex
	orders map[string]Order
}

// Set replaces the model's order.
func (s *Switchboard) Set(model string, order Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orders == nil {
		s.orders = map[string]Order{}
	}
	s.orders[model] = order
}

// InForce returns the model's order, which is Auto if it has none or it has run out.
func (s *Switchboard) InForce(model string, now time.Time) Order {
	s.mu.RLock()
	defer s.mu.RUnlock()
	order, ok := s.orders[model]
	if !ok || !order.Until.IsZero() && !now.Before(order.Until) {
		return Order{Level: Auto}
	}
	return order
}
