package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// share is one gateway's part of a team's limits and budget, while the store does not answer.
type share struct {
	gateways         int
	requests, tokens int64     // what has been used, and the store does not know of
	spent            money.USD // out of this share, in the present period
	basis            shareBasis
	storeGone        bool // the store is no longer thought to be merely late
}

// shareBasis is what a share of the budget was worked out from. The budget is divided again when it changes.
type shareBasis struct {
	start, end   int64
	usd, ceiling money.USD
	counted      bool
}

// of returns the share of each limit. It rounds down, but leaves a gateway at least one.
func (s *share) of(whole config.TeamLimits) config.TeamLimits {
	part := func(limit int) int { return max(limit/s.gateways, min(limit, 1)) }
	return config.TeamLimits{
		RequestsPerMinute: part(whole.RequestsPerMinute), TokensPerMinute: part(whole.TokensPerMinute), Concurrency: part(whole.Concurrency),
	}
}

// Alone reports whether the gateway is judging holds without the store.
func (l *LocalAccount) Alone() bool { return l.share != nil }

// GoAlone has the gateway go on without the store, with its share of each limit and
// of what is left of the budget. The store may only be late, so the other gateways'
// last known holds still count, until [LocalAccount.GiveUpOnStore].
func (l *LocalAccount) GoAlone(now time.Time, gateways int) {
	l.advance(now)
	l.share = &share{gateways: gateways}
	l.scaleTo(l.share.of(l.limits))
	l.account.budget.othersShare = othersShare{ofBudget: l.others.Held}
	l.setOthers(Load{Overdrafts: 1}) // another gateway may have the overdraft, or take it
	l.divideBudget()
}

// GiveUpOnStore says, after GoAlone, that the store is gone and not just late. The other
// gateways' holds will end unseen, so from now on they count against their own shares.
func (l *LocalAccount) GiveUpOnStore() {
	if !l.share.storeGone {
		l.share.storeGone, l.share.basis = true, shareBasis{}
		l.setOthers(Load{})
		l.divideBudget()
	}
}

// divideBudget sets the other gateways' shares aside, as if they were held. So a
// gateway that has used up its own refuses for now, and does not call the budget spent.
func (l *LocalAccount) divideBudget() {
	budget := &l.account.budget
	if l.share == nil || budget.terms == nil {
		return
	}
	basis := shareBasis{budget.period.Start.Unix(), budget.period.End.Unix(), budget.terms.USD, budget.terms.Ceiling, budget.counted}
	if basis == l.share.basis {
		return
	}
	spent := budget.spent - l.share.spent // dividing again must not renew a share
	free, others := max(budget.terms.USD-spent, 0), &budget.othersShare
	if l.share.storeGone || l.share.basis != (shareBasis{}) {
		others.ofBudget = 0
	} else {
		free = max(free-others.ofBudget-l.account.holds.load.Held, 0)
	}
	upToCeiling := max(budget.terms.Ceiling-max(budget.terms.USD, spent), 0)
	gateways := money.USD(l.share.gateways)
	*others = othersShare{others.ofBudget + free - free/gateways, upToCeiling - upToCeiling/gateways}
	l.share.basis = basis
}

// TakeAlone is [Account.Take], against the gateway's share. A hold that was already sent
// to the store may have been taken from the buckets there, so it is not reported again.
func (l *LocalAccount) TakeAlone(now time.Time, h Hold, sent bool) Decision {
	l.advance(now)
	change := l.Change(h)
	d := l.account.Take(now, h)
	if d.Cause == Granted && !sent {
		l.share.tokens += change.MoreTokens
		if !change.Replaces {
			l.share.requests++
		}
	}
	d.State = l.State(now)
	return d
}

// Rejoin has the store judge holds again. The next report says what was used meanwhile.
func (l *LocalAccount) Rejoin(now time.Time) {
	l.advance(now)
	l.requests = appendCorrection(l.requests, -l.account.requests.unrepaid(l.share.requests), debit{})
	l.tokens = appendCorrection(l.tokens, -l.account.tokens.unrepaid(l.share.tokens), debit{})
	l.share, l.account.budget.othersShare = nil, othersShare{}
	l.scaleTo(l.limits)
}

func (l *LocalAccount) scaleTo(limits config.TeamLimits) {
	l.account.concurrency = limits.Concurrency
	l.account.requests.scale(limits.RequestsPerMinute)
	l.account.tokens.scale(limits.TokensPerMinute)
}
