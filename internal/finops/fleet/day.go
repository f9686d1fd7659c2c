package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// day holds idle and shared costs until it is known who was busy during the whole day. If they were shared by the
// hour, one stray call at night would pay for the whole idle fleet.
type day struct {
	end       time.Time
	consumers []*consumer
	pending   []*pendingCost
	byKey     map[pendingKey]*pendingCost
}

// pendingCost is a cost that waits for the end of its day.
type pendingCost struct {
	Amount
	line   Line
	labels meter.Labels // where it goes if nobody shares it
	models []string     // the models whose callers share it; empty for all
	pool   *pool
	at     time.Time
}

type pendingKey struct {
	rowKey
	line Line
	pool *pool
}

func (d *day) count(u *consumer, busy float64) {
	if u.busy == 0 && busy > 0 {
		d.consumers = append(d.consumers, u)
	}
	u.busy += busy
}

func (d *day) addPending(period time.Time, more pendingCost) {
	key := pendingKey{rowKey{period.Unix(), more.labels}, more.line, more.pool}
	if earlier := d.byKey[key]; earlier != nil {
		earlier.Add(more.Amount)
	} else if more.Amount != (Amount{}) {
		if d.byKey == nil {
			d.byKey = map[pendingKey]*pendingCost{}
		}
		d.byKey[key] = new(more)
		d.pending = append(d.pending, d.byKey[key])
	}
}

// closeDay applies the idle rule.
func (a *allocator) closeDay() {
	for _, d := range a.day.pending {
		if a.Plan.IdleRule == finance.ToNobody {
			a.row(&d.labels, d.at).addCost(d.line, d.Amount, d.pool)
		} else if !a.spread(d) {
			a.row(&d.labels, d.at).addCost(Unallocated, d.Amount, d.pool)
		}
	}
	for _, u := range a.day.consumers {
		u.busy = 0
	}
	a.day = day{}
}

// spread shares a cost among the day's callers of its models, by their busy hours. It reports false if there were
// none.
func (a *allocator) spread(d *pendingCost) bool {
	consumers := slices.DeleteFunc(slices.Clone(a.day.consumers), func(u *consumer) bool {
		return len(d.models) > 0 && !slices.Contains(d.models, u.labels[meter.DimModel])
	})
	return d.split(len(consumers), func(i int) float64 { return consumers[i].busy }, func(i int, part Amount) {
		labels := consumers[i].labels
		labels[meter.DimBackend] = cmp.Or(d.labels[meter.DimBackend], labels[meter.DimBackend]) // idle time stays with its replica
		a.row(&labels, d.at).addCost(d.line, part, d.pool)
	})
}
