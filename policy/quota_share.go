package policy

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// share is what a Branch keeps while it decides alone.
type share struct {
	gateways         int
	requests, tokens int64     // used, and not known to the store
	spent            money.USD // out of this share, in the present period
	divided          budgetBasis
	givenUp          bool
}

// budgetBasis is what a share of the budget was worked out from.
type budgetBasis struct {
	start, end   int64
	usd, ceiling money.USD
	counted      bool
}

// of rounds down, but leaves a gateway at least one.
func (s *share) of(whole config.TeamLimits) config.TeamLimits {
	part := func(limit int) int { return max(limit/s.gateways, min(limit, 1)) }
	return config.TeamLimits{
		RequestsPerMinute: part(whole.RequestsPerMinute), TokensPerMinute: part(whole.TokensPerMinute), Concurrency: part(whole.Concurrency),
	}
}

// Alone reports whether the branch has left the store.
func (b *Branch) Alone() bool { return b.share != nil }

// Leave has the branch go on alone, with its share of each limit and of what is left of the budget.
func (b *Branch) Leave(now time.Time, gateways int) {
	b.advance(now)
	b.share = &share{gateways: gateways}
	b.scaleTo(b.share.of(b.limits))
	b.account.budget.othersShares = shares{ofBudget: b.others.Held}
	b.setOthers(Load{Overdrafts: 1}) // another gateway may have it, or take it
	b.divideBudget()
}

// GiveUp says, after Leave, that the store is gone and not just late. The others'
// holds will come back unseen, so from now on they count against their own shares.
func (b *Branch) GiveUp() {
	if !b.share.givenUp {
		b.share.givenUp, b.share.divided = true, budgetBasis{}
		b.setOthers(Load{})
		b.divideBudget()
	}
}

// divideBudget sets the other gateways' shares aside. So a gateway that has
// used up its own refuses for now, and does not call the budget spent.
func (b *Branch) divideBudget() {
	budget := &b.account.budget
	if b.share == nil || budget.terms == nil {
		return
	}
	basis := budgetBasis{budget.period.Start.Unix(), budget.period.End.Unix(), budget.terms.USD, budget.terms.Ceiling, budget.counted}
	if basis == b.share.divided {
		return
	}
	spent := budget.spent - b.share.spent // dividing again must not renew a share
	free, others := max(budget.terms.USD-spent, 0), &budget.othersShares
	if b.share.givenUp || b.share.divided != (budgetBasis{}) {
		others.ofBudget = 0
	} else {
		free = max(free-others.ofBudget-b.account.load.Held, 0)
	}
	beyond := max(budget.terms.Ceiling-max(budget.terms.USD, spent), 0)
	gateways := money.USD(b.share.gateways)
	b.share.divided, *others = basis, shares{others.ofBudget + free - free/gateways, beyond - beyond/gateways}
}

// HoldAlone is [Account.Hold], against the branch's share. A claim that was sent
// to the store may have been taken from the buckets there, so it is not owed again.
func (b *Branch) HoldAlone(now time.Time, c Claim, sent bool) Verdict {
	b.advance(now)
	bid := b.Bid(c)
	v := b.account.Hold(now, c)
	if v.Cause == Granted && !sent {
		if b.share.tokens += bid.Tokens; !bid.Again {
			b.share.requests++
		}
	}
	v.Standing = b.Standing(now)
	return v
}

// Rejoin ends the time alone. The next report has what was used in it.
func (b *Branch) Rejoin(now time.Time) {
	b.advance(now)
	b.requests = corrected(b.requests, -b.account.requests.unrepaid(b.share.requests), debit{})
	b.tokens = corrected(b.tokens, -b.account.tokens.unrepaid(b.share.tokens), debit{})
	b.share, b.account.budget.othersShares = nil, shares{}
	b.scaleTo(b.limits)
}

// unrepaid returns how much of an amount time has not put back yet.
func (b *bucket) unrepaid(amount int64) int64 {
	return int64(math.Ceil(max(min(float64(amount), b.size-b.level), 0)))
}

func (b *Branch) scaleTo(limits config.TeamLimits) {
	b.account.concurrency = limits.Concurrency
	b.account.requests.scale(limits.RequestsPerMinute)
	b.account.tokens.scale(limits.TokensPerMinute)
}

// scale resizes a bucket and keeps it as full as it was.
func (b *bucket) scale(perMinute int) {
	if b.size > 0 {
		b.level, b.size = b.level*float64(perMinute)/b.size, float64(perMinute)
	}
}

// ToRecount returns the budget's whole period, since a branch never sees every request.
func (b *Branch) ToRecount(now time.Time) (span Period, ok bool) {
	b.advance(now)
	return b.period, b.account.budget.terms != nil
}

// Recount takes in a count, if it is of the present period. The store adds the
// counts up, and this one serves until it has.
func (b *Branch) Recount(now time.Time, c Count) (taken bool) {
	if span, ok := b.ToRecount(now); !ok || !span.Equal(c.Span) {
		return false
	}
	budget := &b.account.budget
	if news := c.Spent - budget.spent; news > 0 {
		budget.spent = c.Spent
		if b.share != nil { // the others have spent it, out of their shares
			others := &budget.othersShares
			*others = shares{max(others.ofBudget-news, 0), max(others.ofCeiling-max(news-others.ofBudget, 0), 0)}
		}
	}
	budget.counted = budget.counted || c.Whole
	if !budget.alertedKnown {
		budget.alerted, budget.alertedKnown = c.Alerted, true
	}
	return true
}
