package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// day holds idle and shared costs until it is known who was busy in the whole
// day. Spread by the hour, a night's idle fleet would fall on one stray call.
type day struct {
	end   time.Time
	users []*user
	debts []*debt
	byKey map[debtKey]*debt
}

// debt is a cost that the idle rule has yet to place.
type debt struct {
	Amount
	line   Line
	labels ledger.Labels // if nobody takes it
	models []string      // whose users share it; none is all
	pool   *pool
	at     time.Time
}

type debtKey struct {
	rowKey
	line Line
	pool *pool
}

func (d *day) count(u *user, busy float64) {
	if u.busy == 0 && busy > 0 {
		d.users = append(d.users, u)
	}
	u.busy += busy
}

func (d *day) owe(period time.Time, more debt) {
	key := debtKey{rowKey{period.Unix(), more.labels}, more.line, more.pool}
	if earlier := d.byKey[key]; earlier != nil {
		earlier.Add(more.Amount)
	} else if more.Amount != (Amount{}) {
		if d.byKey == nil {
			d.byKey = map[debtKey]*debt{}
		}
		d.byKey[key] = new(more)
		d.debts = append(d.debts, d.byKey[key])
	}
}

// closeDay applies the idle rule.
func (a *allocator) closeDay() {
	for _, d := range a.day.debts {
		if a.Plan.IdleRule == finance.ToNobody {
			a.row(&d.labels, d.at).post(d.line, d.Amount, d.pool)
		} else if !a.spread(d) {
			a.row(&d.labels, d.at).post(Unallocated, d.Amount, d.pool)
		}
	}
	for _, u := range a.day.users {
		u.busy = 0
	}
	a.day = day{}
}

// spread gives a debt to the day's users of its models, by their busy hours, if there are any.
func (a *allocator) spread(d *debt) bool {
	users := slices.DeleteFunc(slices.Clone(a.day.users), func(u *user) bool {
		return len(d.models) > 0 && !slices.Contains(d.models, u.labels[ledger.Model])
	})
	return d.split(len(users), func(i int) float64 { return users[i].busy }, func(i int, part Amount) {
		labels := users[i].labels
		labels[ledger.Backend] = cmp.Or(d.labels[ledger.Backend], labels[ledger.Backend]) // idle time stays with its replica
		a.row(&labels, d.at).post(d.line, part, d.pool)
	})
}
