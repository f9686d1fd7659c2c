package demo

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/cache"
)

// team is one of the demo's callers, and its way of using a model.
type team struct {
	Name, Org, Product, Class string
	Key                       string
	Budget                    int // dollars a month; 0 is none
	ChangingLine              *changingLine
	Holdout                   float64
	Floods                    bool // its live traffic comes all at once

	about, model string
	features     []string // the values of its tag
	turns        int      // the calls in a task
	tools        int      // how many tools it sends, in a new order on every call
	passRate     float64
	headroom     float64 // its budget for the rest of the month, over what it is likely to spend

	live liveHabits
	past pastHabits
}

type liveHabits struct {
	callers     int
	systemWords int // the length of the system prompt that all its calls share
	userWords   int
}

// pastHabits are those of the history, whose few calls are long so that they can fill a fleet.
type pastHabits struct {
	tasks                func(hour time.Time) float64 // how many begin in an hour, before growth is applied
	system, user, output float64                      // the usual tokens of a call
}

// changingLine is a line that keeps changing, at the top of a team's system prompt.
type changingLine struct {
	label string
	slot  cache.Slot
	moved bool          // a rule for the line is on
	age   time.Duration // how long it has had its rule or template when the history ends
}

func (t *team) KeyName() string { return t.Name + "-app" }

func newTeams() []*team {
	teams := []*team{
		{
			Name: "support", Org: "customer", Product: "help-desk", Class: "interactive", about: "chats that share a long system prompt",
			model: big, features: []string{"chat", "chat", "email"}, turns: 3, passRate: 0.93, headroom: 2,
			live: liveHabits{callers: 3, systemWords: 600, userWords: 20},
			past: pastHabits{officeHours(2.6, 0.6), 6000, 700, 450},
		},
		{
			Name: "agents", Org: "engineering", Product: "coding-agent", Class: "standard", about: "agents with a clock in their system prompt, and tools in any order",
			model: big, features: []string{"fix", "fix", "review"}, turns: 5, tools: 6, passRate: 0.84, headroom: 0.6,
			ChangingLine: &changingLine{"Current time: ", cache.SlotTime, true, 20 * day}, Holdout: 0.1,
			live: liveHabits{callers: 2, systemWords: 300, userWords: 30},
			past: pastHabits{officeHours(2.2, 0.3), 24_000, 1800, 4500},
		},
		{
			Name: "search", Org: "customer", Product: "site-search", Class: "standard", about: "questions with a changing line that waits for you to switch its rule on",
			model: big, features: []string{"answer"}, turns: 1, passRate: 0.9, headroom: 2,
			ChangingLine: &changingLine{"Workspace: ", cache.SlotText, false, 40 * day},
			live:         liveHabits{callers: 1, systemWords: 400, userWords: 15},
			past:         pastHabits{officeHours(3.6, 0.7), 12_000, 1000, 600},
		},
		{
			Name: "analytics", Org: "data", Product: "insights", Class: "batch", about: "a steady job on the small model, in which every document is new",
			model: small, features: []string{"extract", "summarise"}, turns: 1, passRate: 0.96,
			live: liveHabits{callers: 1, systemWords: 40, userWords: 400},
			past: pastHabits{nightly(4.5), 8000, 12_000, 26_000},
		},
		{
			Name: "research", Org: "data", Product: "evaluations", Class: "batch", about: "a flood of batch work that comes and goes",
			model: big, features: []string{"evals"}, turns: 1, passRate: 0.88, Floods: true,
			live: liveHabits{systemWords: 100, userWords: 80},
			past: pastHabits{officeHours(6, 0.5), 16_000, 4000, 19_000},
		},
	}
	for _, t := range teams {
		t.Key = newSecret(t.Name)
	}
	return teams
}

// officeHours peaks in the afternoon, and falls to a share at weekends.
func officeHours(peak, weekend float64) func(time.Time) float64 {
	return func(hour time.Time) float64 {
		if isWeekend(hour) {
			return peak * weekend * dailyCycle(hour, 14)
		}
		return peak * dailyCycle(hour, 14)
	}
}

func nightly(peak float64) func(time.Time) float64 {
	return func(hour time.Time) float64 { return peak * dailyCycle(hour, 2) }
}

// dailyCycle is 1 at the high hour of each day, and a quarter twelve hours later.
func dailyCycle(hour time.Time, high int) float64 {
	return 0.625 + 0.375*math.Cos(2*math.Pi*float64(hour.Hour()-high)/24)
}

func isWeekend(t time.Time) bool { return t.Weekday() == time.Saturday || t.Weekday() == time.Sunday }

// line returns the rule that moves the team's changing line.
func (t *team) line(now time.Time) cache.VolatileLine {
	pattern := cache.Pattern{Fixed: []string{t.ChangingLine.label, ""}, Slots: []cache.Slot{t.ChangingLine.slot}}
	return cache.VolatileLine{ID: cache.LineID(t.Name, pattern), Team: t.Name, Pattern: pattern, State: cache.On, Since: now.Add(-t.ChangingLine.age)}
}
