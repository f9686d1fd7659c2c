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

// bank is an Account on a clock that moves by hand.
type bank struct {
	account
	t    testing.TB
	now  time.Time
	made int
}

var noon = time.Date(2026, 3, 11, 12, 0, 0, 0, time.UTC)

func daily(usd money.USD) *config.Budget {
	return &config.Budget{USD: usd, Per: config.PerDay, Alerts: []float64{0.5, 0.8, 1}}
}

func openBank(t testing.TB, limits config.TeamLimits, terms *config.Budget) *bank {
	b := newBank(t)
	b.Configure(b.now, limits, terms, time.UTC)
	return b
}

func costing(most money.USD) Claim { return Claim{Hold: Amount{Cost: most}} }
func using(tokens int64) Claim     { return Claim{Hold: Amount{Tokens: tokens}} }

func named(id string, c Claim) Claim {
	c.ID = id
	return c
}

func overdrawing(c Claim) Claim {
	c.Overdraft = true
	return c
}

func downshifted(c Claim) Claim {
	c.Downshifted = true
	return c
}

func (b *bank) pass(d time.Duration) { b.now = b.now.Add(d) }
func (b *bank) standing() Standing   { return b.Standing(b.now) }

func (b *bank) ask(c Claim, want Cause) (id string, wait time.Duration) {
	b.t.Helper()
	if c.ID == "" {
		b.made++
		c.ID = fmt.Sprint("req", b.made)
	}
	c.Expires = b.now.Add(time.Hour)
	v := b.Hold(b.now, c)
	if v.Cause != want {
		b.t.Fatalf("%+v got the cause %d, want %d; the standing is %+v", c, v.Cause, want, v.Standing)
	}
	return c.ID, v.RetryAfter
}

func (b *bank) granted(c Claim) string {
	b.t.Helper()
	id, _ := b.ask(c, Granted)
	return id
}

func (b *bank) refused(c Claim, why Cause) time.Duration {
	b.t.Helper()
	_, wait := b.ask(c, why)
	return wait
}

func (b *bank) pay(id string, cost money.USD) Standing {
	return b.Settle(b.now, Outcome{ID: id, Arrival: b.now, Counts: true, Cost: cost})
}

func (b *bank) spend(cost money.USD) {
	b.t.Helper()
	b.pay(b.granted(overdrawing(costing(cost))), cost)
}

func (b *bank) recount(c Count) {
	c.Span, _ = b.ToRecount(b.now)
	c.Taken = b.now
	b.Recount(b.now, c)
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func requestsComeBackEvenlyAndRetryAfterIsExact(t testing.TB) {
	b := openBank(t, config.TeamLimits{RequestsPerMinute: 7}, nil)
	for range 7 {
		b.granted(Claim{})
	}
	same(t, "allowance", b.standing().Requests, Allowance{Limit: 7, Reset: time.Minute})
	for range 700 {
		b.pass(b.refused(Claim{}, TooManyRequests) - time.Millisecond)
		b.pass(b.refused(Claim{}, TooManyRequests))
		b.granted(Claim{})
	}
	same(t, "time for 700 more", b.now.Sub(noon), 100*time.Minute)
}

func tokensAreHeldAndThenSettledByUse(t testing.TB) {
	b := openBank(t, config.TeamLimits{TokensPerMinute: 6000}, nil)
	id := b.granted(using(1200))
	same(t, "left with a hold", b.standing().Tokens.Remaining, 4800)
	b.granted(named(id, using(1500)))
	b.refused(named(id, using(6001)), TooManyTokens)
	same(t, "left when it has grown", b.standing().Tokens.Remaining, 4500)
	s := b.Settle(b.now, Outcome{ID: id, Counts: true, Prompt: 900, Output: 100, Choices: 2})
	same(t, "left afterwards", s.Tokens.Remaining, 5000)
	same(t, "answers", s.Answers, Answers{Usual: 50, Longest: 50})

	id = b.granted(using(50))
	b.Settle(b.now, Outcome{ID: id, Counts: true, Prompt: 7000})
	same(t, "wait when in debt", b.refused(using(1000), TooManyTokens), 30*time.Second)
	b.pass(b.refused(using(1e6), TooManyTokens))
	same(t, "wait for more than the limit", b.now.Sub(noon), 80*time.Second)
	b.granted(using(1e6))
}

func whatTimeHasRepaidIsNotGivenBackAgain(t testing.TB) {
	b := openBank(t, config.TeamLimits{TokensPerMinute: 1000}, nil)
	queued := b.granted(using(1000))
	b.pass(time.Minute)
	b.granted(using(1000))
	same(t, "left", b.Settle(b.now, Outcome{ID: queued}).Tokens.Remaining, 0)
}

func aRefusedCallUsesUpNothing(t testing.TB) {
	claim := Claim{Hold: Amount{Tokens: 100, Cost: 100}}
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
		b := openBank(t, limits, terms)
		idle := b.standing()
		id := b.granted(claim)
		busy := b.standing()
		b.refused(claim, cause)
		same(t, "after its own refusal", b.standing(), busy)
		same(t, "after a later refusal", b.Settle(b.now, Outcome{ID: id, Arrival: b.now}), idle)
	}
}

func theWaitForAnOpenRequestFollowsTheirLength(t testing.TB) {
	b := openBank(t, config.TeamLimits{Concurrency: 2}, nil)
	id := b.granted(Claim{})
	b.pass(20 * time.Second)
	b.pay(id, 0)
	b.granted(Claim{})
	b.granted(Claim{})
	same(t, "wait", b.refused(Claim{}, TooManyOpen), 10*time.Second)
}

func repeatingAStepChangesNothing(t testing.TB) {
	b := openBank(t, config.TeamLimits{RequestsPerMinute: 1, TokensPerMinute: 100, Concurrency: 1}, daily(10))
	claim := Claim{ID: "a", Hold: Amount{Tokens: 100, Cost: 10}}
	b.granted(claim)
	held := b.standing()
	b.granted(claim)
	same(t, "held twice", b.standing(), held)
	settled := b.pay("a", 4)
	same(t, "settled twice", b.pay("a", 4), settled)
	same(t, "spent", settled.Budget.Spent, 4)
}

func orphansExpireAndASlowRequestIsStillCharged(t testing.TB) {
	b := openBank(t, config.TeamLimits{Concurrency: 3}, daily(30))
	slow, renewed := b.granted(costing(10)), b.granted(costing(10))
	b.granted(costing(10))
	b.Renew(renewed, b.now.Add(2*time.Hour))
	b.pass(time.Hour - 1)
	same(t, "open before they expire", b.standing().Open, 3)
	b.pass(1)
	same(t, "held once they have", b.standing().Budget.Held, 10)
	s := b.pay(slow, 7)
	same(t, "open, held and spent", [...]int{s.Open, int(s.Budget.Held), int(s.Budget.Spent)}, [...]int{1, 10, 7})
	b.pass(LateSettling + time.Hour)
	same(t, "open in the end", b.standing().Open, 0)
	if memory, ok := b.account.(*Account); ok {
		same(t, "holds remembered", memory.Remembered(), 0)
	}
}

func aNearlySpentBudgetIsUsable(t testing.TB) {
	b := openBank(t, config.TeamLimits{}, daily(100))
	b.spend(99)
	b.refused(costing(2), BudgetHeld)
	last := b.granted(overdrawing(costing(1e9)))
	b.refused(costing(1), BudgetHeld)
	b.granted(costing(0))
	b.pay(last, 1)
	same(t, "wait", b.refused(costing(0), BudgetSpent), 12*time.Hour)
}

func oneRequestAtATimeHasTheOverdraft(t testing.TB) {
	b := openBank(t, config.TeamLimits{TokensPerMinute: 1000}, daily(100))
	first, second := b.granted(overdrawing(costing(10))), b.granted(costing(80))
	b.refused(overdrawing(costing(1)), OverdraftTaken)
	b.refused(named(second, overdrawing(costing(95))), OverdraftTaken)
	b.granted(named(first, overdrawing(Claim{Hold: Amount{Tokens: 5000, Cost: 500}})))
	same(t, "debt", b.standing().Tokens.Debt, 4000)
	b.pay(first, 30)
	b.refused(overdrawing(costing(1)), BudgetHeld)
	b.granted(named(second, overdrawing(costing(95))))
}

func newRequestsLeaveRoomForStreamsToGrow(t testing.TB) {
	b := openBank(t, config.TeamLimits{TokensPerMinute: 1000}, daily(100))
	stream := b.granted(Claim{Hold: Amount{Tokens: 50, Cost: 20}, Slack: Amount{Cost: 10}, Growth: Amount{Tokens: 4000, Cost: 4000}})
	b.refused(costing(36), BudgetHeld)
	b.refused(using(701), TooManyTokens)
	b.granted(Claim{Hold: Amount{Tokens: 700, Cost: 35}})
	b.granted(named(stream, Claim{Hold: Amount{Tokens: 300, Cost: 65}}))
	b.refused(named(stream, costing(66)), BudgetHeld)
}

func downshiftedRequestsStopAtTheCeiling(t testing.TB) {
	b := openBank(t, config.TeamLimits{}, &config.Budget{USD: 100, Ceiling: 150, Per: config.PerDay})
	b.spend(100)
	id := b.granted(downshifted(costing(50)))
	b.refused(downshifted(costing(1)), BudgetHeld)
	b.refused(named(id, costing(5)), BudgetSpent)
	b.pay(id, 50)
	b.refused(downshifted(costing(1)), BudgetSpent)
	b.granted(downshifted(costing(0)))
}

func aChangeOfModelSwapsTheHold(t testing.TB) {
	b := openBank(t, config.TeamLimits{RequestsPerMinute: 2}, daily(100))
	b.granted(named("a", costing(10)))
	b.granted(named("a", costing(50)))
	b.granted(overdrawing(costing(100)))
	b.refused(named("a", costing(60)), BudgetHeld)
	same(t, "held after a dearer model was refused", b.standing().Budget.Held, 150)
	b.granted(named("a", costing(5)))
	same(t, "held for a cheaper one", b.standing().Budget.Held, 105)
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
			b := newBank(t)
			b.now, _ = time.Parse(time.RFC3339, tt.now)
			b.Configure(b.now, config.TeamLimits{}, &config.Budget{USD: 10, Per: tt.per}, zone)
			b.spend(10)
			same(t, "wait", b.refused(costing(1), BudgetSpent), reset.Sub(b.now))
			b.now = reset.Add(-1)
			b.refused(costing(1), BudgetSpent)
			b.now = reset
			b.spend(10)
			for _, later := range []time.Duration{-time.Minute, 90 * time.Minute} {
				b.now = reset.Add(later)
				b.refused(costing(1), BudgetSpent)
			}
		})
	}
}

func aRequestCountsInThePeriodOfItsArrival(t testing.TB) {
	b := openBank(t, config.TeamLimits{}, daily(100))
	b.pass(12*time.Hour - time.Second)
	id, arrival := b.granted(costing(60)), b.now
	b.pass(time.Minute)
	balance := b.Settle(b.now, Outcome{ID: id, Arrival: arrival, Counts: true, Cost: 60}).Budget
	same(t, "spent and held", [...]money.USD{balance.Spent, balance.Held}, [...]money.USD{0, 0})
}

func configuringKeepsWhatWasUsed(t testing.TB) {
	b := openBank(t, config.TeamLimits{RequestsPerMinute: 10}, daily(100))
	for range 4 {
		b.spend(10)
	}
	same(t, "recount for another amount", b.Configure(b.now, config.TeamLimits{RequestsPerMinute: 20}, daily(40), time.UTC), false)
	same(t, "requests left of more", b.standing().Requests.Remaining, 16)
	b.refused(costing(1), BudgetSpent)
	monthly := &config.Budget{USD: 40, Per: config.PerMonth}
	same(t, "recount for another period", b.Configure(b.now, config.TeamLimits{RequestsPerMinute: 1}, monthly, time.UTC), true)
	same(t, "requests left of fewer", b.standing().Requests, Allowance{Limit: 1, Reset: time.Minute})
	b.refused(costing(1), BudgetSpent)
	b.Configure(b.now, config.TeamLimits{}, nil, time.UTC)
	b.granted(costing(1))
}

func eachAlertComesOnceInAPeriod(t testing.TB) {
	b := openBank(t, config.TeamLimits{}, daily(100))
	var stored Alerted
	alerts := func(what string, want ...float64) {
		t.Helper()
		same(t, what+": due", b.standing().Budget.AlertDue, len(want) > 0)
		var got []float64
		if got, _, stored = b.Alerts(b.now); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	b.spend(50)
	alerts("before the stored ones are known")
	b.recount(Count{Whole: true})
	alerts("at half", 0.5)
	b.spend(29)
	alerts("just short")

	b = openBank(t, config.TeamLimits{}, daily(100))
	b.recount(Count{Spent: 79, Whole: true, Alerted: stored})
	alerts("after a restart")
	b.spend(30)
	alerts("past two at once", 0.8, 1)
	b.Configure(b.now, config.TeamLimits{}, daily(200), time.UTC)
	alerts("of a raised budget", 0.5)
	b.pass(12 * time.Hour)
	alerts("at midnight")
	b.spend(100)
	alerts("the next day", 0.5)
}

// Whatever the order of holds, settlings, writes to the ledger and recounts, the
// account never counts more than was spent, and ends up agreeing with the ledger.
func TestAnAccountAgreesWithTheLedger(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		const limit, dearest = 1000, 100
		b := openBank(t, config.TeamLimits{}, daily(limit))
		earlier := money.USD(rapid.IntRange(0, limit).Draw(r, "earlier"))
		ledger, spent := []Outcome{{Arrival: noon.Add(-time.Hour), Cost: earlier}}, earlier
		var open, journal []Outcome
		read := func() (c Count) {
			c.Span, _ = b.ToRecount(b.now)
			for _, o := range ledger {
				if o.Arrival.Before(c.Span.End) {
					c.Spent += o.Cost
				}
			}
			return c
		}
		count, countedFirst := read(), rapid.Bool().Draw(r, "counted first")
		if countedFirst {
			b.Recount(b.now, count)
		}
		settle := func(i int) {
			b.Settle(b.now, open[i])
			journal, spent = append(journal, open[i]), spent+open[i].Cost
			open = slices.Delete(open, i, i+1)
		}
		r.Repeat(map[string]func(*rapid.T){
			"hold": func(r *rapid.T) {
				b.made++
				worst := rapid.IntRange(0, dearest).Draw(r, "worst")
				c := Claim{ID: fmt.Sprint(b.made), Expires: noon.Add(24 * time.Hour), Hold: Amount{Cost: money.USD(worst)}}
				if c.Overdraft = rapid.Bool().Draw(r, "overdraft"); c.Overdraft {
					c.Hold.Cost = 1
				}
				if b.Hold(b.now, c).Cause == Granted {
					open = append(open, Outcome{ID: c.ID, Arrival: b.now, Cost: money.USD(rapid.IntRange(0, worst).Draw(r, "cost"))})
				}
			},
			"settle": func(r *rapid.T) {
				if len(open) > 0 {
					settle(rapid.IntRange(0, len(open)-1).Draw(r, "which"))
				}
			},
			"wait":    func(*rapid.T) { b.pass(5 * time.Minute) },
			"drain":   func(*rapid.T) { ledger, journal = append(ledger, journal...), nil },
			"read":    func(*rapid.T) { count = read() },
			"recount": func(*rapid.T) { b.Recount(b.now, count) },
			"": func(r *rapid.T) {
				if counted := b.standing().Budget.Spent; counted > spent || countedFirst && spent >= limit+dearest {
					r.Fatalf("counted %d of %d", counted, spent)
				}
			},
		})
		for len(open) > 0 {
			settle(0)
		}
		ledger = append(ledger, journal...)
		b.Recount(b.now, read())
		if s := b.standing(); s.Budget.Spent != spent || s.Budget.Held != 0 || s.Open != 0 {
			r.Fatalf("idle at %+v, having spent %d", s, spent)
		}
	})
}

func holdAndSettle(b *bank) {
	b.pass(time.Millisecond)
	b.Hold(b.now, Claim{ID: "req_01ARZ3NDEKTSV4RRFFQ69G5FAV", Expires: b.now.Add(time.Hour), Hold: Amount{Tokens: 100, Cost: 9}})
	b.Settle(b.now, Outcome{ID: "req_01ARZ3NDEKTSV4RRFFQ69G5FAV", Arrival: b.now, Counts: true, Prompt: 90, Output: 9, Cost: 1})
}

func roomyBank(t testing.TB) *bank {
	b := openBank(t, config.TeamLimits{RequestsPerMinute: 1e6, TokensPerMinute: 1e9, Concurrency: 9}, daily(1e15))
	b.recount(Count{Whole: true})
	return b
}

func TestHoldingAndSettlingAllocateNothing(t *testing.T) {
	b := roomyBank(t)
	same(t, "allocations", testing.AllocsPerRun(100, func() { holdAndSettle(b) }), 0)
}

func BenchmarkHoldAndSettle(b *testing.B) {
	account := roomyBank(b)
	for b.Loop() {
		holdAndSettle(account)
	}
}

func TestWithoutRedisABudgetFollowsASharedLedger(t *testing.T) {
	b := openBank(t, config.TeamLimits{}, daily(100))
	b.recount(Count{Spent: 10, Whole: true, Shared: true})
	b.pass(time.Hour)
	b.spend(5)
	span, _ := b.ToRecount(b.now)
	same(t, "end of what is counted", span.End, b.standing().Budget.Period.End)
	b.recount(Count{Spent: 40, Whole: true, Shared: true})
	same(t, "spent", b.standing().Budget.Spent, 40)
}
