package slo

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// resolveAfter is how long no rule must have fired before an alert is resolved. Without it, a rate that hovers at
// the limit would raise a new alert every minute.
const resolveAfter = 5 * time.Minute

// Alert says that a class is burning the error budget of one objective too fast.
type Alert struct {
	Class string    `json:"class"`
	Since time.Time `json:"since"`
	Burn            // as it was when a rule last held
}

// ID is the same for all alerts about one objective of one class.
func (a Alert) ID() string { return string(a.Objective) + "/" + a.Class }

// Alerts follows alerts from raised to resolved. It is not safe for concurrent use.
type Alerts struct{ active map[string]activeAlert }

type activeAlert struct {
	Alert
	lastFired time.Time // when one of the rules last held
}

// NewAlerts starts with the alerts that an earlier run left active.
func NewAlerts(active []Alert, now time.Time) *Alerts {
	a := &Alerts{active: map[string]activeAlert{}}
	for _, alert := range active {
		a.active[alert.ID()] = activeAlert{alert, now}
	}
	return a
}

// Raise returns the alerts that are new, and renews those that still hold.
func (a *Alerts) Raise(targets map[string]Targets, histories map[Series]*History, now time.Time) (raised []Alert) {
	for _, class := range slices.Sorted(maps.Keys(targets)) {
		history := histories[Series{Class: class}]
		if history == nil {
			continue
		}
		for _, o := range Objectives {
			burn, burning := history.Burning(o, targets[class].Of(o))
			if !burning {
				continue
			}
			alert := Alert{Class: class, Since: now, Burn: burn}
			if known, ok := a.active[alert.ID()]; ok {
				alert.Since = known.Since
			} else {
				raised = append(raised, alert)
			}
			a.active[alert.ID()] = activeAlert{alert, now}
		}
	}
	return raised
}

// Resolve ends and returns the alerts that have not been renewed for long enough.
func (a *Alerts) Resolve(now time.Time) (resolved []Alert) {
	for _, alert := range a.Active() {
		if now.Sub(a.active[alert.ID()].lastFired) >= resolveAfter {
			delete(a.active, alert.ID())
			resolved = append(resolved, alert)
		}
	}
	return resolved
}

// Active returns the alerts that are raised, by class.
func (a *Alerts) Active() []Alert {
	alerts := []Alert{}
	for _, alert := range a.active {
		alerts = append(alerts, alert.Alert)
	}
	slices.SortFunc(alerts, func(x, y Alert) int {
		return cmp.Or(cmp.Compare(x.Class, y.Class), cmp.Compare(x.Objective, y.Objective))
	})
	return alerts
}
