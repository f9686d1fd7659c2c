package policy

import (
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/money"
)

// CountInterval is the length of the intervals for which the ledger has sums ready.
const CountInterval = 15 * time.Minute

// Cutoff returns the time from which an account that is configured now sees
// every request itself. It is late enough for a reload to have taken effect, and
// it is the start of an interval, so the ledger can sum up to it quickly.
func Cutoff(now time.Time) time.Time {
	return now.Add(time.Minute + CountInterval).Truncate(CountInterval)
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Count is what the ledger says that a team has spent.
type Count struct {
	// Period is when the counted requests arrived. It comes from [Account.PeriodToRecount].
	Period calendar.Period
	Spent  money.USD
	// Complete says that no record was still on its way to the ledger.
	Complete bool
	Alerted  Alerted
	// Shared says that other gateways write to the ledger too. The account then
	// never sees every request, so from then on it has its whole period recounted.
	Shared bool

	// The rest is only for gateways that add their counts together.

	Taken      time.Time
	Repricings int64 // how often the ledger's costs had been changed
	RecentFrom time.Time
	// Recent is the part of Spent since RecentFrom, by the Unix time at which its interval starts.
	Recent map[int64]money.USD
}

// PeriodToRecount returns the part of the budget's period in which the account
// may have missed requests, if there is one.
func (a *Account) PeriodToRecount(now time.Time) (period calendar.Period, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	return a.budget.periodToRecount()
}

func (b *budget) periodToRecount() (period calendar.Period, ok bool) {
	period = b.period
	if b.cutoff.Before(period.End) {
		period.End = b.cutoff
	}
	return period, b.terms != nil && period.Start.Before(period.End)
}

// MarkStale says that past costs have changed, and reports whether there is a
// budget to recount. Until the recount, requests are judged by the old sum.
func (a *Account) MarkStale(now time.Time) (recount bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	b := &a.budget
	if b.terms != nil {
		b.cutoff, b.sinceCutoff, b.stale = Cutoff(now), 0, true
	}
	return b.terms != nil
}

// Recount takes in a count. The ledger lacks the latest requests and the account
// the earliest, so each total can only be too low. Taking the greater never
// counts a request twice, and is exact if no request was settled during the count.
func (a *Account) Recount(now time.Time, c Count) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.advanceLocked(now)
	b := &a.budget
	if period, ok := b.periodToRecount(); !ok || !period.Equal(c.Period) {
		return
	}
	if b.stale && c.Complete {
		b.spent, b.stale = 0, false
	}
	b.spent = max(b.spent, addCosts(c.Spent, b.sinceCutoff))
	b.counted = b.counted || c.Complete
	if c.Shared {
		b.cutoff, b.sinceCutoff = endOfTime, 0
	}
	b.restoreAlerted(c.Alerted)
}
