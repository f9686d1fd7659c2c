package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// Allocate works out the fleet's cost for each row of a query. The rows also have the sums of their calls.
func Allocate(ctx context.Context, reader *ledger.Reader, q Query) (*Allocation, error) {
	a := newAllocator(q)
	from, to := a.slicer.widened()
	var err error
	if a.history, err = readHistory(ctx, reader, from, to); err != nil {
		return nil, err
	}
	if a.providers, err = fleetdata.Providers.All(ctx, reader.DB()); err != nil {
		return nil, err
	}
	for _, name := range q.Providers {
		a.providers[name] = true
	}
	a.hour, a.slicer.lineEnds = from, a.history.lineEnds

	calls := q.Grouping
	calls.Only = rollup.Filter{} // one team's share depends on what the others used
	calls.By = append(slices.Clone(a.kept), meter.DimOrg, meter.DimProduct, meter.DimModel, meter.DimBackend)
	add := a.count
	if !a.history.isEmpty() { // without history the GPUs have no cost, and whole periods are quicker to read
		calls.From, calls.To, calls.Period, add = from, to, a.pieceAt, a.use
	}
	if err := reader.EachGroup(ctx, calls, add); err != nil {
		return nil, err
	}
	a.allocateUntil(to)
	a.closeDay()
	return a.finish(), ctx.Err()
}

// allocator goes through time once, in order. It holds the calls of only one hour at a time.
type allocator struct {
	Query
	Allocation
	slicer    slicer
	kept      []meter.Dimension
	history   history
	providers map[string]bool // by backend

	hour      time.Time // the first hour that has not been allocated
	uses      map[useKey][]use
	served    map[int64][]served // by the start of a slice
	day       day
	pools     map[string]*pool
	consumers map[meter.Labels]*consumer
	rows      map[rowKey]*Row

	period, periodEnd time.Time // caches the last result of Period
}

type rowKey struct {
	start  int64
	labels meter.Labels
}

// consumer stands for all calls that have the same labels.
type consumer struct {
	labels meter.Labels
	name   string  // to sort by
	row    *Row    // caches the last row that it was added to
	busy   float64 // GPU hours in this day
}

func newAllocator(q Query) *allocator {
	kept := append(slices.Clone(q.By), meter.DimTeam)
	if q.Only.Model != "" {
		kept = append(kept, meter.DimModel)
	}
	return &allocator{
		Query:      q,
		Allocation: Allocation{inService: map[service]float64{}, teams: map[string]meter.Labels{}, onlyModel: q.Only.Model},
		slicer:     slicer{from: q.From, to: q.To},
		kept:       kept,
		uses:       map[useKey][]use{},
		served:     map[int64][]served{},
		pools:      map[string]*pool{},
		consumers:  map[meter.Labels]*consumer{},
		rows:       map[rowKey]*Row{},
	}
}

// count adds calls to their row.
func (a *allocator) count(g *rollup.Group) error {
	row := a.rowOf(a.consumerOf(g), g.Start)
	row.Sums.Add(g.Sums)
	a.findPayer(servedOf(row, g), new(slice))
	return nil
}

// pieceAt returns the part of t's slice that is in t's period.
func (a *allocator) pieceAt(t time.Time) (start, end time.Time) {
	start, end = a.slicer.bounds(t)
	if a.Period == nil {
		return start, end
	}
	periodStart := a.periodOf(t)
	return latest(start, periodStart), earliest(end, a.periodEnd)
}

// use adds the calls of one piece to their row, as count does. It also keeps them until their hour is allocated.
func (a *allocator) use(g *rollup.Group) error {
	if hour := g.Start.Truncate(time.Hour); hour.After(a.hour) {
		a.allocateUntil(hour)
	}
	u := a.consumerOf(g)
	start, _ := a.slicer.bounds(g.Start)
	slice := start.UnixNano()
	if a.slicer.covers(g.Start) {
		row := a.rowOf(u, g.Start)
		row.Sums.Add(g.Sums)
		a.served[slice] = append(a.served[slice], servedOf(row, g))
	}
	at := useKey{slice, g.Labels[meter.DimBackend]}
	a.uses[at] = append(a.uses[at], useOf(u, &g.Sums))
	return nil
}

// allocateUntil allocates every hour before end, or all hours if end is zero.
func (a *allocator) allocateUntil(end time.Time) {
	for {
		hour, found := a.history.next(a.hour)
		if !found || !end.IsZero() && !hour.Before(end) {
			break
		}
		for _, s := range a.slicer.costHour(hour, &a.history, a.uses) {
			a.allocateSlice(s)
			a.findPayers(s.start.UnixNano(), s)
		}
		a.hour = hour.Add(time.Hour)
	}
	a.hour = end
	clear(a.uses)
	for start := range a.served {
		a.findPayers(start, new(slice))
	}
}

func (a *allocator) findPayers(start int64, s *slice) {
	for _, calls := range a.served[start] {
		a.findPayer(calls, s)
	}
	delete(a.served, start)
}

func (a *allocator) consumerOf(g *rollup.Group) *consumer {
	u := a.consumers[g.Labels]
	if u == nil {
		u = &consumer{labels: g.Labels, name: strings.Join(g.Labels[:], "\x00")}
		a.consumers[g.Labels] = u
		a.teams[g.Labels[meter.DimTeam]] = Keep(&g.Labels, []meter.Dimension{meter.DimOrg, meter.DimProduct})
	}
	return u
}

// periodOf returns the start of the row's period that holds t.
func (a *allocator) periodOf(t time.Time) time.Time {
	if a.Period != nil && (t.Before(a.period) || !t.Before(a.periodEnd)) {
		a.period, a.periodEnd = a.Period(t)
	}
	return a.period
}

func (a *allocator) rowOf(u *consumer, t time.Time) *Row {
	if u.row == nil || !u.row.Start.Equal(a.periodOf(t)) {
		u.row = a.row(&u.labels, t)
	}
	return u.row
}

func (a *allocator) row(labels *meter.Labels, t time.Time) *Row {
	start := a.periodOf(t)
	key := rowKey{start.Unix(), Keep(labels, a.kept)}
	if a.rows[key] == nil {
		a.rows[key] = &Row{Group: rollup.Group{Start: start, Labels: key.labels}}
	}
	return a.rows[key]
}

func (a *allocator) finish() *Allocation {
	a.Rows = slices.DeleteFunc(slices.Collect(maps.Values(a.rows)), func(row *Row) bool { return !a.Only.Selects(&row.Labels) })
	// Sort first, since floats that are summed in another order can round the other way.
	slices.SortFunc(a.Rows, func(x, y *Row) int {
		return cmp.Or(x.Start.Compare(y.Start), slices.Compare(x.Labels[:], y.Labels[:]))
	})
	for _, row := range a.Rows {
		for p, hours := range row.allocatedIn {
			row.BestOutput += hours * p.bestRate
		}
		if team := row.Labels[meter.DimTeam]; team != "" && row.Labels[meter.DimOrg]+row.Labels[meter.DimProduct] == "" {
			// A bill names only the team, so take its org and product from its calls.
			known := a.labelsOf(team)
			known = Keep(&known, a.kept)
			row.Labels[meter.DimOrg], row.Labels[meter.DimProduct] = known[meter.DimOrg], known[meter.DimProduct]
		}
	}
	return new(a.Allocation)
}
