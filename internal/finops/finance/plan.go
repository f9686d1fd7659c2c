// Package finance holds what an organisation has decided about its fleet's
// money: the budget, the costs that no GPU bill shows, and the scorecard's limits.
package finance

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/meter"
)

// Plan is the configuration's fleet section. Its zero value sets nothing, and
// its JSON is part of the ledger's format.
type Plan struct {
	Budget   Budget   `json:"budget,omitzero"`
	IdleRule IdleRule `json:"idle_rule,omitempty"`

	Overhead      Overhead            `json:"overhead,omitzero"` // of the whole fleet
	ModelOverhead map[string]Overhead `json:"model_overhead,omitempty"`

	// These are the defaults of the commitment report.
	TargetUtilisation float64   `json:"target_utilisation,omitempty"`
	CommittedRate     meter.USD `json:"committed_rate,omitempty"`
	OnDemandRate      meter.USD `json:"on_demand_rate,omitempty"`
	// MinReplicas is how many replicas each model must keep, where that is not one.
	MinReplicas map[string]int `json:"min_replicas,omitempty"`

	Limits map[Number]Limit `json:"limits,omitempty"`
}

// IdleRule says who carries idle and shared costs. The empty rule is ByBusyHours.
type IdleRule string

// The rules.
const (
	ByBusyHours IdleRule = "busy_hours"
	ToNobody    IdleRule = "none"
)

// Overhead is what an hour in service costs beside the GPUs.
type Overhead struct {
	Network meter.USD `json:"network,omitempty"`
	Storage meter.USD `json:"storage,omitempty"`
	Shared  meter.USD `json:"shared,omitempty"`
}

// Budget is what the fleet may cost in each week, month or quarter.
type Budget struct {
	USD meter.USD `json:"usd"`
	Per string    `json:"per"`
}

// Bounds returns the budget's period that holds t, in t's zone.
func (b Budget) Bounds(t time.Time) (start, end time.Time) {
	switch b.Per {
	case "week":
		return calendar.Week(t)
	case "quarter":
		return calendar.Quarter(t)
	}
	return calendar.Month(t)
}

// Between returns the budget for the time between two instants, by the calendar of from's zone. A part of a period
// gets that part of its budget.
func (b Budget) Between(from, to time.Time) (budget meter.USD) {
	for b.USD > 0 && from.Before(to) {
		start, end := b.Bounds(from)
		budget += Scale(b.USD, float64(min(to.Sub(from), end.Sub(from)))/float64(end.Sub(start)))
		from = end
	}
	return budget
}

// Scale multiplies an amount, and rounds to the nearest 10⁻⁹ dollar. A factor of 1 is exact at any size. A product
// that would overflow is capped.
func Scale(amount meter.USD, factor float64) meter.USD {
	const most = 9e18
	if factor == 1 {
		return amount
	}
	return meter.USD(max(-most, min(math.Round(float64(amount)*factor), most)))
}
