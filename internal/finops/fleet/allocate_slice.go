package fleet

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// pool is the replicas that serve the same models.
type pool struct {
	bestRate float64 // output tokens for a GPU hour, in the best slice of any of them
}

// piece is the part of a slice that is in one period.
type piece struct {
	start    time.Time
	from, to float64 // as shares of the slice
}

func (p piece) of(amount Amount) Amount { return amount.between(p.from, p.to) }

// piecesOf cuts a slice at the ends of the query's periods. A slice outside the query has no pieces.
func (a *allocator) piecesOf(s *slice) (pieces []piece) {
	length := s.end.Sub(s.start)
	for t := s.start; t.Before(s.end) && a.slicer.covers(t); {
		_, end := a.pieceAt(t)
		pieces = append(pieces, piece{t, fraction(t.Sub(s.start), length), fraction(end.Sub(s.start), length)})
		t = end
	}
	return pieces
}

// allocateSlice adds a slice's costs to the rows. A slice outside the query adds no cost, but its callers still
// count when their day's idle cost is shared.
func (a *allocator) allocateSlice(s *slice) {
	if !s.start.Before(a.day.end) {
		a.closeDay()
		a.day.end = s.start.Truncate(dayLength).Add(dayLength)
	}
	pieces := a.piecesOf(s)
	for _, r := range s.replicas {
		a.allocateReplica(r, pieces)
	}
	if len(pieces) == 0 || len(s.replicas)+len(s.unmatched) == 0 {
		return
	}
	a.First, a.Last = cmp.Or(a.First, s.start), s.end.Add(-1)
	for _, c := range s.unmatched {
		labels := meter.Labels{meter.DimTeam: c.line.Team, meter.DimModel: c.line.Model, meter.DimBackend: c.line.Backend}
		if !a.Only.Selects(&labels) {
			continue
		}
		switch c.line.Kind {
		case fleetdata.Credit:
			a.Credits.add(c)
		case fleetdata.Tax:
			a.Tax.add(c)
		case fleetdata.Unused:
			a.addCost(pieces, &labels, Unused, c.Amount, nil)
		case fleetdata.GPUTime:
			a.addCost(pieces, &labels, Unseen, c.Amount, nil)
		}
	}
	a.countService(s, pieces)
}

func (j *Adjustment) add(c charge) { j.Effective, j.Billed = j.Effective+c.Spend, j.Billed+c.Billed }

func (a *allocator) allocateReplica(r *replica, pieces []piece) {
	name := strings.Join(r.Models, "\x00")
	if a.pools[name] == nil {
		a.pools[name] = new(pool)
	}
	p, own := a.pools[name], r.labels()
	busy, idle, unseen := r.divide()
	inside := len(pieces) > 0

	var output float64
	explained := busy.split(len(r.shares), func(i int) float64 { return r.shares[i].busy }, func(i int, part Amount) {
		u := r.shares[i]
		if inside || !u.moved {
			a.day.count(u.consumer, part.Active)
		}
		if !inside {
			return
		}
		part.Productive = part.Active * (1 - fraction(r.weigh(u.wastedUncached, u.wastedOutput), r.weigh(u.uncached, u.output)))
		if !u.moved {
			part.OutputTokens = float64(u.output)
		}
		output += part.OutputTokens
		for _, piece := range pieces {
			row, amount := a.rowOf(u.consumer, piece.start), piece.of(part)
			row.addCost(Busy, amount, p)
			if u.consumer.labels[meter.DimProduct] != "" {
				row.NamedBusy += amount.Busy
			}
		}
	})
	if !inside {
		return
	}
	if allocated := busy.Allocated + idle.Allocated; allocated > 0 {
		p.bestRate = max(p.bestRate, output/allocated)
	}
	if !explained && busy != (Amount{}) {
		a.addCost(pieces, &own, Unallocated, busy, p)
	}
	if unseen != (Amount{}) {
		a.addCost(pieces, &own, Unseen, unseen, p)
	}
	a.addPending(pieces, pendingCost{line: Idle, labels: own, models: r.Models, pool: p, Amount: idle})
	for _, c := range r.direct {
		own[meter.DimTeam], own[meter.DimModel] = c.line.Team, cmp.Or(c.line.Model, r.labels()[meter.DimModel])
		a.addCost(pieces, &own, Direct, c.Amount, p)
	}
}

func (a *allocator) addCost(pieces []piece, labels *meter.Labels, line Line, amount Amount, p *pool) {
	for _, piece := range pieces {
		a.row(labels, piece.start).addCost(line, piece.of(amount), p)
	}
}

func (a *allocator) addPending(pieces []piece, whole pendingCost) {
	for _, piece := range pieces {
		part := whole
		part.at, part.Amount = piece.start, piece.of(whole.Amount)
		a.day.addPending(a.periodOf(piece.start), part)
	}
}

func (r *Row) addCost(line Line, amount Amount, p *pool) {
	r.Lines[line].Add(amount)
	if amount.Allocated > 0 {
		if r.allocatedIn == nil {
			r.allocatedIn = map[*pool]float64{}
		}
		r.allocatedIn[p] += amount.Allocated
	}
}

// countService counts the time in service, and the overhead that runs meanwhile.
// Where no replica was seen, that is the time that the bill covers.
func (a *allocator) countService(s *slice, pieces []piece) {
	hours := map[service]float64{}
	serve := func(backend string, models []string, h float64) {
		keys := []service{{}, {backend: backend}}
		for _, model := range models {
			keys = append(keys, service{model: model})
		}
		for _, key := range keys {
			hours[key] = max(hours[key], h)
		}
	}
	for _, r := range s.replicas {
		serve(r.Backend, r.Models, r.hours(r.InService))
	}
	for _, c := range s.unmatched {
		if c.line.Kind == fleetdata.GPUTime {
			serve(c.line.Backend, []string{c.line.Model}, c.hours)
		}
	}
	for key, h := range hours {
		if key.backend == "" {
			a.addOverhead(key.model, pieces, h)
		}
		key.period = time.Time{}.Unix()
		a.inService[key] += h
		for _, piece := range pieces {
			if period := a.periodOf(piece.start); !period.IsZero() {
				key.period = period.Unix()
				a.inService[key] += h * (piece.to - piece.from)
			}
		}
	}
}

// addOverhead adds the overhead of a model or, if model is empty, of the whole fleet.
func (a *allocator) addOverhead(model string, pieces []piece, hours float64) {
	rate, d := a.Plan.Overhead, pendingCost{line: Shared}
	if model != "" {
		rate, d.models, d.labels[meter.DimModel] = a.Plan.ModelOverhead[model], []string{model}, model
	}
	d.Amount = Amount{Network: rate.Network, Storage: rate.Storage, Shared: rate.Shared}.between(0, hours)
	a.addPending(pieces, d)
}
