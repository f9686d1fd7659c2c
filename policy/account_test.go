package policy_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
	. "github.com/sluice-gateway/sluice/policy" //nolint:revive // the suite is outside only to import Redis
)

// testAccount is an Account on a clock that moves by hand.
type testAccount struct {
	account
	t    testing.TB
	now  time.Time
	made int
}

var noon = time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC)

func daily(usd money.USD) *config.Budget {
	return &config.Budget{USD: usd, Per: config.PerDay, Alerts: []float64{0.5, 0.8, 1}}
}

func openAccount(t testing.TB, limits config.TeamLimits, terms *config.Budget) *testAccount {
	a := newAccount(t)
	a.Configure(a.now, limits, terms, time.UTC)
	return a
}

func costing(most money.USD) Hold { return Hold{Amount: Amount{Cost: most}} }
func using(tokens int64) Hold     { return Hold{Amount: Amount{Tokens: tokens}} }

func named(id string, h Hold) Hold {
	h.ID = id
	return h
}

func overdrawing(h Hold) Hold {
	h.Overdraft = true
	return h
}

func downshifted(h Hold) Hold {
	h.Downshifted = true
	return h
}

func (a *testAccount) pass(d time.Duration) { a.now = a.now.Add(d) }
func (a *testAccount) state() State         { return a.State(a.now) }

func (a *testAccount) ask(h Hold, want Cause) (id string, wait time.Duration) {
	a.t.Helper()
	if h.ID == "" {
		a.made++
		h.ID = fmt.Sprint("req", a.made)
	}
	h.Expires = a.now.Add(time.Hour)
	d := a.Take(a.now, h)
	if d.Cause != want {
		a.t.Fatalf("%+v got the cause %d, want %d; the state is %+v", h, d.Cause, want, d.State)
	}
	return h.ID, d.RetryAfter
}

func (a *testAccount) granted(h Hold) string {
	a.t.Helper()
	id, _ := a.ask(h, Granted)
	return id
}

func (a *testAccount) refused(h Hold, why Cause) time.Duration {
	a.t.Helper()
	_, wait := a.ask(h, why)
	return wait
}

func (a *testAccount) pay(id string, cost money.USD) State {
	return a.Settle(a.now, Usage{ID: id, Arrival: a.now, Counts: true, Cost: cost})
}

func (a *testAccount) spend(cost money.USD) {
	a.t.Helper()
	a.pay(a.granted(overdrawing(costing(cost))), cost)
}

func (a *testAccount) recount(c Count) {
	c.Period, _ = a.PeriodToRecount(a.now)
	c.Taken = a.now
	a.Recount(a.now, c)
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func requestsComeBackEvenlyAndRetryAfterIsExact(t testing.TB) {
	a := openAccount(t, config.TeamLimits{RequestsPerMinute: 7}, nil)
	for range 7 {
		a.granted(Hold{})
	}
	same(t, "state", a.state().Requests, RateState{Limit: 7, Reset: time.Minute})
	for range 700 {
		a.pass(a.refused(Hold{}, TooManyRequests) - time.Millisecond)
		a.pass(a.refused(Hold{}, TooManyRequests))
		a.granted(Hold{})
	}
	same(t, "time for 700 more", a.now.Sub(noon), 100*time.Minute)
}

func tokensAreHeldAndThenSettledByUse(t testing.TB) {
	a := openAccount(t, config.TeamLimits{TokensPerMinute: 6000}, nil)
	id := a.granted(using(1200))
	same(t, "left with a hold", a.state().Tokens.Remaining, 4800)
	a.granted(named(id, using(1500)))
	a.refused(named(id, using(6001)), TooManyTokens)
	same(t, "left when it has grown", a.state().Tokens.Remaining, 4500)
	s := a.Settle(a.now, Usage{ID: id, Counts: true, Prompt: 900, Output: 100, Choices: 2})
	same(t, "left afterwards", s.Tokens.Remaining, 5000)
	same(t, "answers", s.Answers, AnswerLengths{Usual: 50, Longest: 50})

	id = a.granted(using(50))
	a.Settle(a.now, Usage{ID: id, Counts: true, Prompt: 7000})
	same(t, "wait when in debt", a.refused(using(1000), TooManyTokens), 30*time.Second)
	a.pass(a.refused(using(1e6), TooManyTokens))
	same(t, "wait for more than the limit", a.now.Sub(noon), 80*time.Second)
	a.granted(using(1e6))
}

func whatTimeHasRepaidIsNotGivenBackAgain(t testing.TB) {
	a := openAccount(t, config.TeamLimits{TokensPerMinute: 1000}, nil)
	queued := a.granted(using(1000))
	a.pass(time.Minute)
	a.granted(using(1000))
	same(t, "left", a.Settle(a.now, Usage{ID: queued}).Tokens.Remaining, 0)
}

func aRefusedCallUsesUpNothing(t testing.TB) {
	hold := Hold{Amount: Amount{Tokens: 100, Cost: 100}}
	for cause, limits := range map[Cause]config.TeamLimits{
		TooManyRequests: {RequestsPerMinute: 1, TokensPerMinute: 1000, Concurrency: 9},
		TooManyTokens:   {RequestsPerMinute: 9, TokensPerMinute: 150, Concurrency: 9},
		TooManyOpen:     {RequestsPerMinute: 9, TokensPerMinute: 1000, Concurrency: 1},
		BudgetHeld:      {RequestsPerMinute: 9, TokensPerMinute: 1000, Concurrency: 9},
	} {
		terms := daily(1000)
		if cause == BudgetHeld {
			terms = daily(100)
		}
		a := openAccount(t, limits, terms)
		idle := a.state()
		id := a.granted(hold)
		busy := a.state()
		a.refused(hold, cause)
		same(t, "after its own refusal", a.state(), busy)
		same(t, "after a later refusal", a.Settle(a.now, Usage{ID: id, Arrival: a.now}), idle)
	}
}

func theWaitForAnOpenRequestFollowsTheirLength(t testing.TB) {
	a := openAccount(t, config.TeamLimits{Concurrency: 2}, nil)
	id := a.granted(Hold{})
	a.pass(20 * time.Second)
	a.pay(id, 0)
	a.granted(Hold{})
	a.granted(Hold{})
	same(t, "wait", a.refused(Hold{}, TooManyOpen), 10*time.Second)
}

func repeatingAStepChangesNothing(t testing.TB) {
	a := openAccount(t, config.TeamLimits{RequestsPerMinute: 1, TokensPerMinute: 100, Concurrency: 1}, daily(10))
	hold := Hold{ID: "a", Amount: Amount{Tokens: 100, Cost: 10}}
	a.granted(hold)
	held := a.state()
	a.granted(hold)
	same(t, "held twice", a.state(), held)
	settled := a.pay("a", 4)
	same(t, "settled twice", a.pay("a", 4), settled)
	same(t, "spent", settled.Budget.Spent, 4)
}

func unsettledHoldsExpireAndASlowRequestIsStillCharged(t testing.TB) {
	a := openAccount(t, config.TeamLimits{Concurrency: 3}, daily(30))
	slow, renewed := a.granted(costing(10)), a.granted(costing(10))
	a.granted(costing(10))
	a.Renew(renewed, a.now.Add(2*time.Hour))
	a.pass(time.Hour - 1)
	same(t, "open before they expire", a.state().Open, 3)
	a.pass(1)
	same(t, "held once they have", a.state().Budget.Held, 10)
	s := a.pay(slow, 7)
	same(t, "open, held and spent", [...]int{s.Open, int(s.Budget.Held), int(s.Budget.Spent)}, [...]int{1, 10, 7})
	a.pass(LateSettling + time.Hour)
	same(t, "open in the end", a.state().Open, 0)
	if memory, ok := a.account.(*Account); ok {
		same(t, "holds remembered", memory.Remembered(), 0)
	}
}

func aNearlySpentBudgetIsUsable(t testing.TB) {
	a := openAccount(t, config.TeamLimits{}, daily(100))
	a.spend(99)
	a.refused(costing(2), BudgetHeld)
	last := a.granted(overdrawing(costing(1e9)))
	a.refused(costing(1), BudgetHeld)
	a.granted(costing(0))
	a.pay(last, 1)
	same(t, "wait", a.refused(costing(0), BudgetSpent), 12*time.Hour)
}

func oneRequestAtATimeHasTheOverdraft(t testing.TB) {
	a := openAccount(t, config.TeamLimits{TokensPerMinute: 1000}, daily(100))
	first, second := a.granted(overdrawing(costing(10))), a.granted(costing(80))
	a.refused(overdrawing(costing(1)), OverdraftTaken)
	a.refused(named(second, overdrawing(costing(95))), OverdraftTaken)
	a.granted(named(first, overdrawing(Hold{Amount: Amount{Tokens: 5000, Cost: 500}})))
	same(t, "debt", a.state().Tokens.Debt, 4000)
	a.pay(first, 30)
	a.refused(overdrawing(costing(1)), BudgetHeld)
	a.granted(named(second, overdrawing(costing(95))))
}

func newRequestsLeaveEnoughForStreamsToGrow(t testing.TB) {
	a := openAccount(t, config.TeamLimits{TokensPerMinute: 1000}, daily(100))
	stream := a.granted(Hold{Amount: Amount{Tokens: 50, Cost: 20}, Slack: Amount{Cost: 10}, Growth: Amount{Tokens: 4000, Cost: 4000}})
	a.refused(costing(36), BudgetHeld)
	a.refused(using(701), TooManyTokens)
	a.granted(Hold{Amount: Amount{Tokens: 700, Cost: 35}})
	a.granted(named(stream, Hold{Amount: Amount{Tokens: 300, Cost: 65}}))
	a.refused(named(stream, costing(66)), BudgetHeld)
}

func downshiftedRequestsStopAtTheCeiling(t testing.TB) {
	a := openAccount(t, config.TeamLimits{}, &config.Budget{USD: 100, Ceiling: 150, Per: config.PerDay})
	a.spend(100)
	id := a.granted(downshifted(costing(50)))
	a.refused(downshifted(costing(1)), BudgetHeld)
	a.refused(named(id, costing(5)), BudgetSpent)
	a.pay(id, 50)
	a.refused(downshifted(costing(1)), BudgetSpent)
	a.granted(downshifted(costing(0)))
}

func aChangeOfModelSwapsTheHold(t testing.TB) {
	a := openAccount(t, config.TeamLimits{RequestsPerMinute: 2}, daily(100))
	a.granted(named("a", costing(10)))
	a.granted(named("a", costing(50)))
	a.granted(overdrawing(costing(100)))
	a.refused(named("a", costing(60)), BudgetHeld)
	same(t, "held after a dearer model was refused", a.state().Budget.Held, 150)
	a.granted(named("a", costing(5)))
	same(t, "held for a cheaper one", a.state().Budget.Held, 105)
}

func TestBudgetsResetAtTheStatedInstant(t *testing.T) {
	for _, tt := range []struct {
		zone       string
		per        config.Per
		now, reset string
	}{
		{"Asia/Tokyo", config.PerDay, "2026-03-11T14:00:00Z", "2026-03-11T15:00:00Z"},
		{"Asia/Tokyo", config.PerMonth, "2026-12-31T14:00:00Z", "2026-12-31T15:00:00Z"},
		{"UTC", config.PerMonth, "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
		{"Asia/Kolkata", config.PerWeek, "2026-03-15T10:00:00Z", "2026-03-15T18:30:00Z"},
		{"Asia/Kathmandu", config.PerDay, "2026-03-11T18:15:00Z", "2026-03-12T18:15:00Z"},
		{"America/New_York", config.PerDay, "2026-03-08T05:00:00Z", "2026-03-09T04:00:00Z"},     // 23 hours
		{"America/New_York", config.PerDay, "2026-11-01T04:00:00Z", "2026-11-02T05:00:00Z"},     // 25 hours
		{"Australia/Lord_Howe", config.PerWeek, "2026-10-01T00:00:00Z", "2026-10-04T13:00:00Z"}, // moves by half an hour
		{"America/Havana", config.PerDay, "2026-03-07T12:00:00Z", "2026-03-08T05:00:00Z"},       // skips midnight
		{"America/Havana", config.PerMonth, "2026-10-31T12:00:00Z", "2026-11-01T04:00:00Z"},     // repeats it
	} {
		t.Run(tt.zone+" "+tt.now, func(t *testing.T) {
			zone, _ := time.LoadLocation(tt.zone)
			reset, _ := time.Parse(time.RFC3339, tt.reset)
			a := newAccount(t)
			a.now, _ = time.Parse(time.RFC3339, tt.now)
			a.Configure(a.now, config.TeamLimits{}, &config.Budget{USD: 10, Per: tt.per}, zone)
			a.spend(10)
			same(t, "wait", a.refused(costing(1), BudgetSpent), reset.Sub(a.now))
			a.now = reset.Add(-1)
			a.refused(costing(1), BudgetSpent)
			a.now = reset
			a.spend(10)
			for _, later := range []time.Duration{-time.Minute, 90 * time.Minute} {
				a.now = reset.Add(later)
				a.refused(costing(1), BudgetSpent)
			}
		})
	}
}

func aRequestCountsInThePeriodOfItsArrival(t testing.TB) {
	a := openAccount(t, config.TeamLimits{}, daily(100))
	a.pass(12*time.Hour - time.Second)
	id, arrival := a.granted(costing(60)), a.now
	a.pass(time.Minute)
	budget := a.Settle(a.now, Usage{ID: id, Arrival: arrival, Counts: true, Cost: 60}).Budget
	same(t, "spent and held", [...]money.USD{budget.Spent, budget.Held}, [...]money.USD{0, 0})
}

func configuringKeepsWhatWasUsed(t testing.TB) {
	a := openAccount(t, config.TeamLimits{RequestsPerMinute: 10}, daily(100))
	for range 4 {
		a.spend(10)
	}
	same(t, "recount for another amount", a.Configure(a.now, config.TeamLimits{RequestsPerMinute: 20}, daily(40), time.UTC), false)
	same(t, "requests left of more", a.state().Requests.Remaining, 16)
	a.refused(costing(1), BudgetSpent)
	monthly := &config.Budget{USD: 40, Per: config.PerMonth}
	same(t, "recount for another period", a.Configure(a.now, config.TeamLimits{RequestsPerMinute: 1}, monthly, time.UTC), true)
	same(t, "requests left of fewer", a.state().Requests, RateState{Limit: 1, Reset: time.Minute})
	a.refused(costing(1), BudgetSpent)
	a.Configure(a.now, config.TeamLimits{}, nil, time.UTC)
	a.granted(costing(1))
}

func eachAlertComesOnceInAPeriod(t testing.TB) {
	a := openAccount(t, config.TeamLimits{}, daily(100))
	var stored Alerted
	alerts := func(what string, want ...float64) {
		t.Helper()
		same(t, what+": due", a.state().Budget.AlertDue, len(want) > 0)
		var got []float64
		if got, _, stored = a.Alerts(a.now); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	a.spend(50)
	alerts("before the stored ones are known")
	a.recount(Count{Complete: true})
	alerts("at half", 0.5)
	a.spend(29)
	alerts("just short")

	a = openAccount(t, config.TeamLimits{}, daily(100))
	a.recount(Count{Spent: 79, Complete: true, Alerted: stored})
	alerts("after a restart")
	a.spend(30)
	alerts("past two at once", 0.8, 1)
	a.Configure(a.now, config.TeamLimits{}, daily(200), time.UTC)
	alerts("of a raised budget", 0.5)
	a.pass(12 * time.Hour)
	alerts("at midnight")
	a.spend(100)
	alerts("the next day", 0.5)
}

// Whatever the order of holds, settlings, writes to the ledger and recounts, the
// account never counts more than was spent, and ends up agreeing with the ledger.
func TestAnAccountAgreesWithTheLedger(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		const limit, dearest = 1000, 100
		a := openAccount(t, config.TeamLimits{}, daily(limit))
		earlier := money.USD(rapid.IntRange(0, limit).Draw(r, "earlier"))
		ledger, spent := []Usage{{Arrival: noon.Add(-time.Hour), Cost: earlier}}, earlier
		var open, journal []Usage
		read := func() (c Count) {
			c.Period, _ = a.PeriodToRecount(a.now)
			for _, u := range ledger {
				if u.Arrival.Before(c.Period.End) {
					c.Spent += u.Cost
				}
			}
			return c
		}
		count, countedFirst := read(), rapid.Bool().Draw(r, "counted first")
		if countedFirst {
			a.Recount(a.now, count)
		}
		settle := func(i int) {
			a.Settle(a.now, open[i])
			journal, spent = append(journal, open[i]), spent+open[i].Cost
			open = slices.Delete(open, i, i+1)
		}
		r.Repeat(map[string]func(*rapid.T){
			"hold": func(r *rapid.T) {
				a.made++
				worst := rapid.IntRange(0, dearest).Draw(r, "worst")
				h := Hold{ID: fmt.Sprint(a.made), Expires: noon.Add(24 * time.Hour), Amount: Amount{Cost: money.USD(worst)}}
				if h.Overdraft = rapid.Bool().Draw(r, "overdraft"); h.Overdraft {
					h.Amount.Cost = 1
				}
				if a.Take(a.now, h).Cause == Granted {
					open = append(open, Usage{ID: h.ID, Arrival: a.now, Cost: money.USD(rapid.IntRange(0, worst).Draw(r, "cost"))})
				}
			},
			"settle": func(r *rapid.T) {
				if len(open) > 0 {
					settle(rapid.IntRange(0, len(open)-1).Draw(r, "which"))
				}
			},
			"wait":    func(*rapid.T) { a.pass(5 * time.Minute) },
			"drain":   func(*rapid.T) { ledger, journal = append(ledger, journal...), nil },
			"read":    func(*rapid.T) { count = read() },
			"recount": func(*rapid.T) { a.Recount(a.now, count) },
			"": func(r *rapid.T) {
				if counted := a.state().Budget.Spent; counted > spent || countedFirst && spent >= limit+dearest {
					r.Fatalf("counted %d of %d", counted, spent)
				}
			},
		})
		for len(open) > 0 {
			settle(0)
		}
		ledger = append(ledger, journal...)
		a.Recount(a.now, read())
		if s := a.state(); s.Budget.Spent != spent || s.Budget.Held != 0 || s.Open != 0 {
			r.Fatalf("idle at %+v, having spent %d", s, spent)
		}
	})
}

func holdAndSettle(a *testAccount) {
	a.pass(time.Millisecond)
	a.Take(a.now, Hold{ID: "req_01ARZ3NDEKTSV4RRFFQ69G5FAV", Expires: a.now.Add(time.Hour), Amount: Amount{Tokens: 100, Cost: 9}})
	a.Settle(a.now, Usage{ID: "req_01ARZ3NDEKTSV4RRFFQ69G5FAV", Arrival: a.now, Counts: true, Prompt: 90, Output: 9, Cost: 1})
}

func ampleAccount(t testing.TB) *testAccount {
	a := openAccount(t, config.TeamLimits{RequestsPerMinute: 1e6, TokensPerMinute: 1e9, Concurrency: 9}, daily(1e15))
	a.recount(Count{Complete: true})
	return a
}

func TestHoldingAndSettlingAllocateNothing(t *testing.T) {
	a := ampleAccount(t)
	same(t, "allocations", testing.AllocsPerRun(100, func() { holdAndSettle(a) }), 0)
}

func BenchmarkHoldAndSettle(b *testing.B) {
	account := ampleAccount(b)
	for b.Loop() {
		holdAndSettle(account)
	}
}

func TestWithoutRedisABudgetFollowsASharedLedger(t *testing.T) {
	a := openAccount(t, config.TeamLimits{}, daily(100))
	a.recount(Count{Spent: 10, Complete: true, Shared: true})
	a.pass(time.Hour)
	a.spend(5)
	period, _ := a.PeriodToRecount(a.now)
	same(t, "end of what is counted", period.End, a.state().Budget.Period.End)
	a.recount(Count{Spent: 40, Complete: true, Shared: true})
	same(t, "spent", a.state().Budget.Spent, 40)
}
