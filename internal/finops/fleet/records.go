package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// maxCachedHours bounds a Pricer's memory over a long export.
const maxCachedHours = 256

// Pricer gives records their GPU cost. It remembers the hours that it has read,
// so it suits one reply or one export, and is not for concurrent use.
type Pricer struct {
	reader *ledger.Reader
	hours  map[int64]map[string]rate // by backend
}

// rate is what a replica's busy time cost in an hour, and how much work it did in that time.
type rate struct {
	replica *replica
	busy    meter.USD
	work    float64
}

// NewPricer returns a Pricer that agrees with the reports.
func NewPricer(reader *ledger.Reader) *Pricer {
	return &Pricer{reader, map[int64]map[string]rate{}}
}

// Price sets each record's GPUCost to its share of its replica's busy cost, where that is known.
func (p *Pricer) Price(ctx context.Context, records []meter.Record) error {
	if len(p.hours) > maxCachedHours {
		clear(p.hours)
	}
	unread := map[int64]time.Time{}
	for i := range records {
		if hour := records[i].Time.Truncate(time.Hour); records[i].Backend != "" && p.hours[hour.Unix()] == nil {
			unread[hour.Unix()] = hour
		}
	}
	if err := p.read(ctx, slices.SortedFunc(maps.Values(unread), time.Time.Compare)); err != nil {
		return err
	}
	for i := range records {
		r := &records[i]
		if rate, known := p.hours[r.Time.Truncate(time.Hour).Unix()][r.Backend]; known {
			tokens := r.Tokens.Clamped()
			r.GPUCost = meter.Some(finance.Scale(rate.busy, fraction(rate.replica.weigh(tokens.Uncached(), tokens.Output), rate.work)))
		}
	}
	return nil
}

// read works out the rates of some hours, which are in order.
func (p *Pricer) read(ctx context.Context, hours []time.Time) error {
	if len(hours) == 0 {
		return nil
	}
	h, err := readHistory(ctx, p.reader, hours[0], hours[len(hours)-1].Add(time.Hour))
	if err != nil {
		return err
	}
	c := slicer{lineEnds: h.lineEnds}
	for _, hour := range hours {
		rates := map[string]rate{}
		if len(h.replicas) > 0 {
			uses, err := p.usesIn(ctx, c, hour)
			if err != nil {
				return err
			}
			for _, s := range c.costHour(hour, &h, uses) {
				s.addRates(rates)
			}
		}
		p.hours[hour.Unix()] = rates
	}
	return nil
}

func (p *Pricer) usesIn(ctx context.Context, c slicer, hour time.Time) (map[useKey][]use, error) {
	uses, everyone := map[useKey][]use{}, new(consumer)
	byBackend := rollup.Grouping{By: []meter.Dimension{meter.DimBackend}, From: hour, To: hour.Add(time.Hour), Period: c.bounds}
	return uses, p.reader.EachGroup(ctx, byBackend, func(g *rollup.Group) error {
		uses[useKey{g.Start.UnixNano(), g.Labels[meter.DimBackend]}] = []use{useOf(everyone, &g.Sums)}
		return nil
	})
}

func (s *slice) addRates(rates map[string]rate) {
	for _, r := range s.replicas {
		if cost := r.cost(); cost.Priced() && r.watched() > 0 {
			busy, before := finance.Scale(cost.Spend, fraction(r.busy, r.hours(r.Allocated))), rates[r.Backend]
			rates[r.Backend] = rate{r, before.busy + busy, before.work + r.work}
		}
	}
}
