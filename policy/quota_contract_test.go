package policy_test

import (
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/policy"
)

type account interface {
	Configure(time.Time, config.TeamLimits, *config.Budget, *time.Location) bool
	Hold(time.Time, policy.Claim) policy.Verdict
	Renew(string, time.Time)
	Settle(time.Time, policy.Outcome) policy.Standing
	Standing(time.Time) policy.Standing
	Alerts(time.Time) ([]float64, policy.Balance, policy.Alerted)
	ToRecount(time.Time) (policy.Period, bool)
	Recount(time.Time, policy.Count)
}

func TestTheContractOfAnAccount(t *testing.T) {
	for name, clause := range map[string]func(testing.TB){
		"RequestsComeBackEvenlyAndRetryAfterIsExact": requestsComeBackEvenlyAndRetryAfterIsExact,
		"TokensAreHeldAndThenSettledByUse":           tokensAreHeldAndThenSettledByUse,
		"WhatTimeHasRepaidIsNotGivenBackAgain":       whatTimeHasRepaidIsNotGivenBackAgain,
		"ARefusedCallUsesUpNothing":                  aRefusedCallUsesUpNothing,
		"TheWaitForAnOpenRequestFollowsTheirLength":  theWaitForAnOpenRequestFollowsTheirLength,
		"RepeatingAStepChangesNothing":               repeatingAStepChangesNothing,
		"OrphansExpireAndASlowRequestIsStillCharged": orphansExpireAndASlowRequestIsStillCharged,
		"ANearlySpentBudgetIsUsable":                 aNearlySpentBudgetIsUsable,
		"OneRequestAtATimeHasTheOverdraft":           oneRequestAtATimeHasTheOverdraft,
		"NewRequestsLeaveRoomForStreamsToGrow":       newRequestsLeaveRoomForStreamsToGrow,
		"DownshiftedRequestsStopAtTheCeiling":        downshiftedRequestsStopAtTheCeiling,
		"AChangeOfModelSwapsTheHold":                 aChangeOfModelSwapsTheHold,
		"ARequestCountsInThePeriodOfItsArrival":      aRequestCountsInThePeriodOfItsArrival,
		"ConfiguringKeepsWhatWasUsed":                configuringKeepsWhatWasUsed,
		"EachAlertComesOnceInAPeriod":                eachAlertComesOnceInAPeriod,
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

// onRedis is a test whose banks are kept in Redis.
type onRedis struct {
	testing.TB
	link *redislink.Link
}

func newBank(t testing.TB) *bank {
	b := &bank{account: new(policy.Account), t: t, now: noon}
	if on, ok := t.(onRedis); ok {
		keeper, shared := sharedquota.NewKeeper(on.link, sharedquota.SharedLedger, slog.New(slog.DiscardHandler)), new(inRedis)
		t.Cleanup(keeper.Close)
		shared.now.Store(new(noon))
		keeper.Clock = func() time.Time { return *shared.now.Load() }
		shared.Account = keeper.Open(rand.Text())
		b.account = shared
	}
	return b
}

// inRedis moves the keeper's clock, and reads every standing back from Redis.
type inRedis struct {
	*sharedquota.Account
	now atomic.Pointer[time.Time]
}

func (a *inRedis) Hold(now time.Time, c policy.Claim) policy.Verdict {
	a.now.Store(&now)
	return a.Account.Hold(now, c)
}

func (a *inRedis) Settle(now time.Time, o policy.Outcome) policy.Standing {
	a.now.Store(&now)
	a.Account.Settle(now, o)
	return a.Standing(now)
}

func (a *inRedis) Standing(now time.Time) policy.Standing {
	a.now.Store(&now)
	a.Refresh()
	return a.Account.Standing(now)
}
