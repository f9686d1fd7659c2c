package policy

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// Period is a span of time. End is exclusive.
type Period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// PeriodOf returns the day, week or month that holds t in a zone.
func PeriodOf(t time.Time, per config.Per, zone *time.Location) Period {
	bounds := calendar.Month
	switch per {
	case config.PerDay:
		bounds = calendar.Day
	case config.PerWeek:
		bounds = calendar.Week
	}
	start, end := bounds(t.In(zone))
	return Period{start, end}
}

// Equal reports whether two periods are the same, in whatever zones.
func (p Period) Equal(other Period) bool { return p.Start.Equal(other.Start) && p.End.Equal(other.End) }

// Balance is the state of a budget in its present period.
type Balance struct {
	Terms       *config.Budget // nil if there is no budget
	Period      Period
	Spent, Held money.USD
	// Counted is false until the ledger has said what was spent earlier in the period.
	Counted bool
	// AlertDue says that [Account.Alerts] has something.
	AlertDue bool

	othersShares shares
}

// shares is what a gateway that decides alone leaves to the others.
type shares struct{ ofBudget, ofCeiling money.USD }

// Limit returns how far spending may go.
func (b *Balance) Limit(downshifted bool) money.USD {
	if downshifted {
		return max(b.Terms.Ceiling, b.Terms.USD)
	}
	return b.Terms.USD
}

// free returns what is neither spent nor held. It can be negative.
func (b *Balance) free(downshifted bool) money.USD {
	if b.Terms == nil {
		return unlimited
	}
	free := b.Limit(downshifted) - b.Spent - b.Held - b.othersShares.ofBudget
	if downshifted {
		free -= b.othersShares.ofCeiling
	}
	return free
}

// judge says whether a bid fits in so much room. For the overdraft any room at all
// is enough, which keeps a nearly spent budget usable.
func (b *Balance) judge(bid *Bid, room money.USD) Cause {
	own := bid.Hold.Cost - bid.Change.Held
	switch {
	case b.Terms == nil || bid.Downshifted && bid.Hold.Cost == 0: // a model that is free has no ceiling
		return Granted
	case b.Spent >= b.Limit(bid.Downshifted):
		return BudgetSpent
	case bid.Hold.Cost == 0 || bid.Change.Held <= room || bid.Overdraft && room+own > 0:
		return Granted
	}
	return BudgetHeld
}

// Remaining returns what has not been spent, holds aside.
func (b Balance) Remaining() money.USD { return max(b.Terms.USD-b.Spent, 0) }

// budget counts a team's spending.
type budget struct {
	terms  *config.Budget
	zone   *time.Location
	period Period
	spent  money.USD

	othersShares shares

	// The ledger knows best about requests that arrived before the cutoff, and
	// the account about the rest, whose cost is sinceCutoff.
	cutoff      time.Time
	sinceCutoff money.USD
	counted     bool
	doubted     bool // spent may be too high, so the next whole count replaces it

	alerted      Alerted
	alertedKnown bool
}

func (b *budget) configure(now time.Time, terms *config.Budget, zone *time.Location) (recount bool) {
	if terms == nil {
		*b = budget{}
		return false
	}
	period := PeriodOf(now, terms.Per, zone)
	if recount = b.terms == nil || !period.Equal(b.period); recount {
		if period.Start.After(b.period.Start) {
			b.spent = 0 // some of it may be from before the new period
		}
		b.cutoff, b.sinceCutoff, b.counted = Cutoff(now), 0, false
	}
	b.terms, b.zone, b.period = terms, zone, period
	return recount
}

// roll starts a new period when it is time. A clock that is set back does not
// bring back an old one.
func (b *budget) roll(now time.Time) {
	if b.terms != nil && !now.Before(b.period.End) {
		b.period = PeriodOf(now, b.terms.Per, b.zone)
		b.spent, b.sinceCutoff, b.counted, b.alertedKnown = 0, 0, true, true
	}
}

func (b *budget) spend(arrival time.Time, cost money.USD) {
	if b.terms == nil || arrival.Before(b.period.Start) {
		return
	}
	b.spent = plus(b.spent, cost)
	if !arrival.Before(b.cutoff) {
		b.sinceCutoff = plus(b.sinceCutoff, cost)
	}
}

// plus adds without overflowing, whatever usage a backend reports.
func plus(a, b money.USD) money.USD {
	const most = math.MaxInt64 / 2
	return min(min(a, most)+min(b, most), most)
}

func (b *budget) balance() Balance {
	if b.terms == nil {
		return Balance{}
	}
	return Balance{Terms: b.terms, Period: b.period, Spent: b.spent, Counted: b.counted, AlertDue: len(b.due()) > 0, othersShares: b.othersShares}
}
