package policy_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

func TestOnlyANewPeriodRenewsAGatewaysShareOfABudget(t *testing.T) {
	var b policy.Branch
	now, serial := noon, 0
	spend := func() (answers int) {
		for ; ; answers++ {
			serial++
			c := policy.Claim{ID: fmt.Sprint(serial), Hold: policy.Amount{Cost: 10}, Expires: now.Add(time.Hour)}
			if b.HoldAlone(now, c, false).Cause != policy.Granted {
				return answers
			}
			b.Settle(now, policy.Outcome{ID: c.ID, Arrival: now, Counts: true, Cost: 10})
		}
	}
	b.Configure(now, config.TeamLimits{}, daily(90), time.UTC)
	for _, step := range []struct {
		name string
		do   func()
		want int
	}{
		{"leaving", func() { b.Leave(now, 3) }, 3},
		{"giving up", b.GiveUp, 0},
		{"a recount", func() {
			span, _ := b.ToRecount(now)
			b.Recount(now, policy.Count{Span: span, Spent: 30, Whole: true})
		}, 0},
		{"a larger budget", func() { b.Configure(now, config.TeamLimits{}, daily(120), time.UTC) }, 1},
		{"midnight", func() { now = now.Add(24 * time.Hour) }, 4},
	} {
		if step.do(); spend() != step.want {
			t.Errorf("after %s, the share was not %d answers", step.name, step.want)
		}
	}
}

func TestAGatewayAloneKeepsToItsShareOfACeiling(t *testing.T) {
	var b policy.Branch
	b.Configure(noon, config.TeamLimits{}, &config.Budget{USD: 90, Ceiling: 180, Per: config.PerDay}, time.UTC)
	b.Leave(noon, 3)
	answers := 0
	for ; ; answers++ {
		c := policy.Claim{ID: fmt.Sprint(answers), Hold: policy.Amount{Cost: 10}, Downshifted: true, Expires: noon.Add(time.Hour)}
		if b.HoldAlone(noon, c, false).Cause != policy.Granted {
			break
		}
		b.Settle(noon, policy.Outcome{ID: c.ID, Arrival: noon, Counts: true, Cost: 10})
	}
	same(t, "answers", answers, 6)
}

func TestNoOverdraftIsGivenWhileTheStoreIsOnlyLate(t *testing.T) {
	var b policy.Branch
	b.Configure(noon, config.TeamLimits{}, daily(90), time.UTC)
	c := policy.Claim{ID: "a", Overdraft: true, Expires: noon.Add(time.Hour)}
	b.Leave(noon, 3)
	same(t, "while the store is late", b.HoldAlone(noon, c, false).Cause, policy.OverdraftTaken)
	b.GiveUp()
	same(t, "once it is gone", b.HoldAlone(noon, c, false).Cause, policy.Granted)
}
