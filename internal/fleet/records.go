package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// keptHours bounds a Pricer's memory over a long export.
const keptHours = 256

// Pricer gives records their GPU cost. It remembers the hours that it has read,
// so it suits one reply or one export, and is not for concurrent use.
type Pricer struct {
	reader *ledger.Reader
	clock  clock
	hours  map[int64]map[place]rate
}

// rate is what a replica's work cost in a slice.
type rate struct {
	replica *replica
	busy    meter.USD
}

// NewPricer returns a Pricer that agrees with the reports in a zone; nil is UTC.
func NewPricer(reader *ledger.Reader, zone *time.Location) *Pricer {
	return &Pricer{reader, clock{zone: cmp.Or(zone, time.UTC)}, map[int64]map[place]rate{}}
}

// Price sets each record's GPUCost to its share of its replica's busy cost, where that is known.
func (p *Pricer) Price(ctx context.Context, records []meter.Record) error {
	if len(p.hours) > keptHours {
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
		start, _ := p.clock.bounds(r.Time)
		if rate, known := p.hours[r.Time.Truncate(time.Hour).Unix()][place{start.UnixNano(), r.Backend}]; known {
			tokens := r.Tokens.Clamped()
			r.GPUCost = meter.Some(finance.Scale(rate.busy, fraction(rate.replica.weigh(tokens.Uncached(), tokens.Output), rate.replica.work)))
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
	for _, hour := range hours {
		rates := map[place]rate{}
		if len(h.replicas) > 0 {
			uses, err := p.usesIn(ctx, hour)
			if err != nil {
				return err
			}
			for _, s := range p.clock.settle(hour, &h, uses) {
				s.addRates(rates)
			}
		}
		p.hours[hour.Unix()] = rates
	}
	return nil
}

func (p *Pricer) usesIn(ctx context.Context, hour time.Time) (map[place][]use, error) {
	uses, everyone := map[place][]use{}, new(user)
	byBackend := ledger.Grouping{By: []ledger.Dimension{ledger.Backend}, From: hour, To: hour.Add(time.Hour), Period: p.clock.bounds}
	return uses, p.reader.EachGroup(ctx, byBackend, func(g *ledger.Group) error {
		uses[place{g.Start.UnixNano(), g.Labels[ledger.Backend]}] = []use{useOf(everyone, &g.Sums)}
		return nil
	})
}

func (s *slice) addRates(rates map[place]rate) {
	for _, r := range s.replicas {
		if cost := r.cost(); cost.Priced() && r.watched() > 0 {
			rates[place{s.start.UnixNano(), r.Backend}] = rate{r, finance.Scale(cost.Spend, fraction(r.busy, r.hours(r.Allocated)))}
		}
	}
}
