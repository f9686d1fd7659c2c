package slo

import (
	"fmt"
	"time"
)

// Window is a stretch of time that ends at the present.
type Window int

// The windows, shortest first.
const (
	FiveMinutes Window = iota
	HalfHour
	Hour
	SixHours
	ThreeDays
	BudgetWindow // the time that an error budget covers
	windowCount
)

var windows = [windowCount]struct {
	name   string
	length time.Duration
}{
	{"5m", 5 * time.Minute}, {"30m", 30 * time.Minute}, {"1h", time.Hour}, {"6h", 6 * time.Hour},
	{"3d", 3 * 24 * time.Hour}, {"30d", 30 * 24 * time.Hour},
}

func (w Window) String() string { return windows[w].name }

// Length returns how far back the window reaches.
func (w Window) Length() time.Duration { return windows[w].length }

// History is the counts of one series in each window.
type History [windowCount]Counts

// minMisses keeps a handful of calls from raising an alert: in a quiet hour,
// one failure among fifty would be enough.
const minMisses = 10

var rules = [...]struct {
	long, short Window
	limit       float64
}{
	{Hour, FiveMinutes, 14.4}, // 2% of the budget in an hour
	{SixHours, HalfHour, 6},   // 5% of it in six
}

// LongestAlertWindow is the last window that [History.Burning] looks at.
const LongestAlertWindow = SixHours

// Burn is the evidence that an error budget is going too fast.
type Burn struct {
	Objective   Objective `json:"objective"`
	Target      float64   `json:"target"`
	Limit       float64   `json:"limit"` // the burn rate that both windows exceed
	LongWindow  string    `json:"long_window"`
	LongRate    float64   `json:"long_rate"`
	ShortWindow string    `json:"short_window"`
	ShortRate   float64   `json:"short_rate"`
	Calls       int64     `json:"calls"` // in the long window
	Missed      int64     `json:"missed"`
}

// Burning applies the alert's rules, and returns the faster one that holds.
func (h *History) Burning(o Objective, target float64) (Burn, bool) {
	for _, rule := range rules {
		long, short := h[rule.long].Of(o), h[rule.short].Of(o)
		if long.Missed >= minMisses && long.BurnsAbove(rule.limit, target) && short.BurnsAbove(rule.limit, target) {
			return Burn{
				Objective: o, Target: target, Limit: rule.limit, Calls: long.Calls, Missed: long.Missed,
				LongWindow: rule.long.String(), LongRate: long.Burn(target).Value,
				ShortWindow: rule.short.String(), ShortRate: short.Burn(target).Value,
			}, true
		}
	}
	return Burn{}, false
}

func (b Burn) String() string {
	return fmt.Sprintf("%d of %d calls missed in %s, against a target of %.6g%%; the burn rate is %.1f over %s and %.1f over %s",
		b.Missed, b.Calls, b.LongWindow, b.Target*100, b.LongRate, b.LongWindow, b.ShortRate, b.ShortWindow)
}

// Rate is how fast a class burns one error budget.
type Rate struct {
	Class     string
	Objective Objective
	// Burns has the rate in each window that alerts look at. It is 0 in one with no calls.
	Burns [LongestAlertWindow + 1]float64
}

// Rates returns a Rate for each objective that has a target.
func Rates(targets map[string]Targets, histories map[Series]*History) (rates []Rate) {
	for class, ofClass := range targets {
		for _, o := range Objectives {
			if ofClass.Of(o) == 0 {
				continue
			}
			rate := Rate{Class: class, Objective: o}
			if history := histories[Series{Class: class}]; history != nil {
				for window := range rate.Burns {
					rate.Burns[window] = history[window].Of(o).Burn(ofClass.Of(o)).Value
				}
			}
			rates = append(rates, rate)
		}
	}
	return rates
}
