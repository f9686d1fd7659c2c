package policy

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// Ending is an operator's request to end the order of exactly one scope.
type Ending struct {
	Scope
	// Since identifies the order that the operator has seen. Zero ends whichever order the scope has.
	Since      time.Time
	By, Reason string
}

// Find returns the order that is meant, or the API's error if it has ended or been replaced.
func (e Ending) Find(inForce []Order) (Order, error) {
	i := slices.IndexFunc(inForce, func(o Order) bool { return o.Scope == e.Scope })
	if i < 0 {
		return Order{}, wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "%.300s has no order of its own, so nothing was ended.", e.Subject())
	}
	order := inForce[i]
	if !e.Since.IsZero() && !e.Since.Equal(order.Since) {
		return Order{}, wire.Errorf(http.StatusConflict, "order_replaced",
			"That order has been replaced, so nothing was ended: %s is now set to %s by %s.", e.Subject(), order.Level, order.By)
	}
	return order, nil
}

// End ends one order and leaves all others, wider or narrower. It returns the order, to be stored.
func (s *OrderSet) End(ending Ending, now time.Time) (Order, error) {
	order, err := ending.Find(s.Orders(ending.Model, now))
	if err != nil {
		return Order{}, err
	}
	order.Ended = true
	s.Adopt(order)
	return order, nil
}

// Subject names the scope as the subject of a sentence, such as "big, for team support,".
func (s Scope) Subject() string {
	switch {
	case s.Team != "" && s.Class != "":
		return s.Model + ", for team " + s.Team + "'s class " + s.Class + ","
	case s.Team != "":
		return s.Model + ", for team " + s.Team + ","
	case s.Class != "":
		return s.Model + ", for the class " + s.Class + ","
	}
	return s.Model
}
