package policy

import (
	"math"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
)

// PeriodOf returns the day, week or month that holds t in a zone.
func PeriodOf(t time.Time, per config.Per, zone *time.Location) calendar.Period {
	bounds := calendar.Month
	switch per {
	case config.PerDay:
		bounds = calendar.Day
	case config.PerWeek:
		bounds = calendar.Week
	}
	start, end := bounds(t.In(zone))
	return calendar.Period{Start: start, End: end}
}

// BudgetState is the state of a budget in its present period.
type BudgetState struct {
	Terms       *config.Budget // nil if there is no budget
	Period      calendar.Period
	Spent, Held money.USD
	// Counted is false until the ledger has said what was spent earlier in the period.
	Counted bool
	// AlertDue says that [Account.Alerts] has an alert to return.
	AlertDue bool

	othersShare othersShare
}

// othersShare is the money that a gateway leaves to the other gateways while it
// decides alone: of the budget, and of what lies between the budget and its ceiling.
type othersShare struct{ ofBudget, ofCeiling money.USD }

// Limit returns how far spending may go. Downshifted requests may go on to the ceiling.
func (b *BudgetState) Limit(downshifted bool) money.USD {
	if downshifted {
		return max(b.Terms.Ceiling, b.Terms.USD)
	}
	return b.Terms.USD
}

// Remaining returns what has not been spent. Some of it may be held.
func (b *BudgetState) Remaining() money.USD { return max(b.Terms.USD-b.Spent, 0) }

// free returns what is neither spent nor held. It can be negative.
func (b *BudgetState) free(downshifted bool) money.USD {
	if b.Terms == nil {
		return unlimited
	}
	free := b.Limit(downshifted) - b.Spent - b.Held - b.othersShare.ofBudget
	if downshifted {
		free -= b.othersShare.ofCeiling
	}
	return free
}

// judge says whether the money that is available pays for a change. For the
// overdraft any money at all is enough, which keeps a nearly spent budget usable.
func (b *BudgetState) judge(c *HoldChange, available money.USD) Cause {
	cost := c.Amount.Cost
	alreadyHeld := cost - c.MoreLoad.Held
	switch {
	case b.Terms == nil || c.Downshifted && cost == 0: // the ceiling does not apply to a model that is free
		return Granted
	case b.Spent >= b.Limit(c.Downshifted):
		return BudgetSpent
	case cost == 0 || c.MoreLoad.Held <= available || c.Overdraft && available+alreadyHeld > 0:
		return Granted
	}
	return BudgetHeld
}

// Alerted is the last alert that a budget has raised. The ledger stores it, so
// that a restart repeats no alert. With another period or amount, alerts start again.
type Alerted struct {
	Period calendar.Period
	USD    money.USD
	Share  float64 // of the budget, such as 0.8
}

// budget counts a team's spending.
type budget struct {
	terms       *config.Budget
	zone        *time.Location
	period      calendar.Period
	spent       money.USD
	othersShare othersShare

	// The ledger knows best about requests that arrived before the cutoff. The
	// account has seen all later ones itself, and sinceCutoff is their cost.
	cutoff      time.Time
	sinceCutoff money.USD
	counted     bool
	// stale says that spent may be too high, so the next complete count replaces it.
	stale bool

	alerted      Alerted
	alertedKnown bool // no alert is raised until it is known which were raised before
}

func (b *budget) configure(now time.Time, terms *config.Budget, zone *time.Location) (recount bool) {
	if terms == nil {
		*b = budget{}
		return false
	}
	period := PeriodOf(now, terms.Per, zone)
	recount = b.terms == nil || !period.Equal(b.period)
	if recount {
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
	b.spent = addCosts(b.spent, cost)
	if !arrival.Before(b.cutoff) {
		b.sinceCutoff = addCosts(b.sinceCutoff, cost)
	}
}

// addCosts adds without overflowing, whatever usage a backend reports.
func addCosts(a, b money.USD) money.USD {
	const most = math.MaxInt64 / 2
	return min(min(a, most)+min(b, most), most)
}

func (b *budget) state() BudgetState {
	if b.terms == nil {
		return BudgetState{}
	}
	return BudgetState{
		Terms: b.terms, Period: b.period, Spent: b.spent, Counted: b.counted,
		AlertDue: len(b.dueAlerts()) > 0, othersShare: b.othersShare,
	}
}

// dueAlerts returns the alerts that spending has passed and that have not been raised.
func (b *budget) dueAlerts() []float64 {
	if b.terms == nil || !b.alertedKnown || b.spent == 0 {
		return nil
	}
	shares := b.terms.Alerts
	if b.alerted.USD == b.terms.USD && b.alerted.Period.Equal(b.period) {
		for len(shares) > 0 && shares[0] <= b.alerted.Share {
			shares = shares[1:]
		}
	}
	passed := 0
	for passed < len(shares) && float64(b.spent) >= math.Round(shares[passed]*float64(b.terms.USD)) {
		passed++
	}
	return shares[:passed]
}

// restoreAlerted takes in the stored alert, unless the budget already knows better.
func (b *budget) restoreAlerted(stored Alerted) {
	if !b.alertedKnown {
		b.alerted, b.alertedKnown = stored, true
	}
}
