package policy_test

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/quota/redisquota"
	"github.com/sluice-gateway/sluice/internal/testkit/clocktest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/policy"
)

type account interface {
	Configure(time.Time, config.TeamLimits, *config.Budget, *time.Location) bool
	Take(time.Time, policy.Hold) policy.Decision
	Renew(string, time.Time)
	Settle(time.Time, policy.Usage) policy.State
	State(time.Time) policy.State
	Alerts(time.Time) ([]float64, policy.BudgetState, policy.Alerted)
	PeriodToRecount(time.Time) (calendar.Period, bool)
	Recount(time.Time, policy.Count)
}

func TestTheContractOfAnAccount(t *testing.T) {
	for name, clause := range map[string]func(testing.TB){
		"RequestsComeBackEvenlyAndRetryAfterIsExact":        requestsComeBackEvenlyAndRetryAfterIsExact,
		"TokensAreHeldAndThenSettledByUse":                  tokensAreHeldAndThenSettledByUse,
		"WhatTimeHasRepaidIsNotGivenBackAgain":              whatTimeHasRepaidIsNotGivenBackAgain,
		"ARefusedCallUsesUpNothing":                         aRefusedCallUsesUpNothing,
		"TheWaitForAnOpenRequestFollowsTheirLength":         theWaitForAnOpenRequestFollowsTheirLength,
		"RepeatingAStepChangesNothing":                      repeatingAStepChangesNothing,
		"UnsettledHoldsExpireAndASlowRequestIsStillCharged": unsettledHoldsExpireAndASlowRequestIsStillCharged,
		"ANearlySpentBudgetIsUsable":                        aNearlySpentBudgetIsUsable,
		"OneRequestAtATimeHasTheOverdraft":                  oneRequestAtATimeHasTheOverdraft,
		"NewRequestsLeaveEnoughForStreamsToGrow":            newRequestsLeaveEnoughForStreamsToGrow,
		"DownshiftedRequestsStopAtTheCeiling":               downshiftedRequestsStopAtTheCeiling,
		"AChangeOfModelSwapsTheHold":                        aChangeOfModelSwapsTheHold,
		"ARequestCountsInThePeriodOfItsArrival":             aRequestCountsInThePeriodOfItsArrival,
		"ConfiguringKeepsWhatWasUsed":                       configuringKeepsWhatWasUsed,
		"EachAlertComesOnceInAPeriod":                       eachAlertComesOnceInAPeriod,
	} {
		t.Run("memory/"+name, func(t *testing.T) { clause(t) })
		t.Run("redis/"+name, func(t *testing.T) {
			settings := &config.Redis{Addresses: []string{redistest.Start(t).Addr}, Timeout: time.Minute}
			link, err := redislink.Open(settings, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(link.Close)
			clause(onRedis{t, link})
		})
	}
}

// onRedis is a test whose accounts are kept in Redis.
type onRedis struct {
	testing.TB
	link *redislink.Link
}

func newAccount(t testing.TB) *testAccount {
	a := &testAccount{account: new(policy.Account), t: t, now: noon}
	if on, ok := t.(onRedis); ok {
		shared := &inRedis{clock: clocktest.At(noon)}
		store := redisquota.NewStore(on.link, redisquota.SharedLedger, shared.clock, slog.New(slog.DiscardHandler))
		t.Cleanup(store.Close)
		shared.Account = store.Open(rand.Text())
		a.account = shared
	}
	return a
}

// inRedis moves the store's clock, and reads every state back from Redis.
type inRedis struct {
	*redisquota.Account
	clock *clocktest.Stopped
}

func (a *inRedis) Take(now time.Time, h policy.Hold) policy.Decision {
	a.clock.Set(now)
	return a.Account.Take(now, h)
}

func (a *inRedis) Settle(now time.Time, u policy.Usage) policy.State {
	a.clock.Set(now)
	a.Account.Settle(now, u)
	return a.State(now)
}

func (a *inRedis) State(now time.Time) policy.State {
	a.clock.Set(now)
	a.Refresh()
	return a.Account.State(now)
}
