package policy_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/policy"
)

func TestOnlyANewPeriodRenewsAGatewaysShareOfABudget(t *testing.T) {
	var a policy.LocalAccount
	now, serial := noon, 0
	spend := func() (answers int) {
		for ; ; answers++ {
			serial++
			h := policy.Hold{ID: fmt.Sprint(serial), Amount: policy.Amount{Cost: 10}, Expires: now.Add(time.Hour)}
			if a.TakeAlone(now, h, false).Cause != policy.Granted {
				return answers
			}
			a.Settle(now, policy.Usage{ID: h.ID, Arrival: now, Counts: true, Cost: 10})
		}
	}
	a.Configure(now, config.TeamLimits{}, daily(90), time.UTC)
	for _, step := range []struct {
		name string
		do   func()
		want int
	}{
		{"going alone", func() { a.GoAlone(now, 3) }, 3},
		{"giving up", a.GiveUpOnStore, 0},
		{"a recount", func() {
			period, _ := a.PeriodToRecount(now)
			a.Recount(now, policy.Count{Period: period, Spent: 30, Complete: true})
		}, 0},
		{"a larger budget", func() { a.Configure(now, config.TeamLimits{}, daily(120), time.UTC) }, 1},
		{"midnight", func() { now = now.Add(24 * time.Hour) }, 4},
	} {
		if step.do(); spend() != step.want {
			t.Errorf("after %s, the share was not %d answers", step.name, step.want)
		}
	}
}

func TestAGatewayAloneKeepsToItsShareOfACeiling(t *testing.T) {
	var a policy.LocalAccount
	a.Configure(noon, config.TeamLimits{}, &config.Budget{USD: 90, Ceiling: 180, Per: config.PerDay}, time.UTC)
	a.GoAlone(noon, 3)
	answers := 0
	for ; ; answers++ {
		h := policy.Hold{ID: fmt.Sprint(answers), Amount: policy.Amount{Cost: 10}, Downshifted: true, Expires: noon.Add(time.Hour)}
		if a.TakeAlone(noon, h, false).Cause != policy.Granted {
			break
		}
		a.Settle(noon, policy.Usage{ID: h.ID, Arrival: noon, Counts: true, Cost: 10})
	}
	same(t, "answers", answers, 6)
}

func TestNoOverdraftIsGivenWhileTheStoreIsOnlyLate(t *testing.T) {
	var a policy.LocalAccount
	a.Configure(noon, config.TeamLimits{}, daily(90), time.UTC)
	h := policy.Hold{ID: "a", Overdraft: true, Expires: noon.Add(time.Hour)}
	a.GoAlone(noon, 3)
	same(t, "while the store is late", a.TakeAlone(noon, h, false).Cause, policy.OverdraftTaken)
	a.GiveUpOnStore()
	same(t, "once it is gone", a.TakeAlone(noon, h, false).Cause, policy.Granted)
}
