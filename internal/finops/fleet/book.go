package fleet

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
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

// piecesOf returns none for a slice that is outside the report.
func (a *allocator) piecesOf(s *slice) (pieces []piece) {
	length := s.end.Sub(s.start)
	for t := s.start; t.Before(s.end) && a.clock.covers(t); {
		_, end := a.pieceAt(t)
		pieces = append(pieces, piece{t, fraction(t.Sub(s.start), length), fraction(end.Sub(s.start), length)})
		t = end
	}
	return pieces
}

// book puts a slice's costs in the rows. One outside the report only tells who was busy in its day.
func (a *allocator) book(s *slice) {
	if !s.start.Before(a.day.end) {
		a.closeDay()
		a.day.end = s.start.Truncate(dayLength).Add(dayLength)
	}
	pieces := a.piecesOf(s)
	for _, r := range s.replicas {
		a.bookReplica(r, pieces)
	}
	if len(pieces) == 0 || len(s.replicas)+len(s.loose) == 0 {
		return
	}
	a.First, a.Last = cmp.Or(a.First, s.start), s.end.Add(-1)
	for _, c := range s.loose {
		labels := ledger.Labels{ledger.Team: c.line.Team, ledger.Model: c.line.Model, ledger.Backend: c.line.Backend}
		if !a.Only.Selects(&labels) {
			continue
		}
		switch c.line.Kind {
		case ledger.Credit:
			a.Credits.add(c)
		case ledger.Tax:
			a.Tax.add(c)
		case ledger.Unused:
			a.post(pieces, &labels, Unused, c.Amount, nil)
		case ledger.GPUTime:
			a.post(pieces, &labels, Unseen, c.Amount, nil)
		}
	}
	a.bookService(s, pieces)
}

func (j *Adjustment) add(c charge) { j.Effective, j.Billed = j.Effective+c.Spend, j.Billed+c.Billed }

func (a *allocator) bookReplica(r *replica, pieces []piece) {
	name := strings.Join(r.Models, "\x00")
	if a.pools[name] == nil {
		a.pools[name] = new(pool)
	}
	p, home := a.pools[name], r.labels()
	busy, idle, unseen := r.divide()
	inside := len(pieces) > 0

	var output float64
	explained := busy.split(len(r.shares), func(i int) float64 { return r.shares[i].busy }, func(i int, part Amount) {
		u := r.shares[i]
		if inside || !u.moved {
			a.day.count(u.user, part.Active)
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
			row, amount := a.rowOf(u.user, piece.start), piece.of(part)
			if row.post(Busy, amount, p); u.user.labels[ledger.Product] != "" {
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
		a.post(pieces, &home, Unallocated, busy, p)
	}
	if unseen != (Amount{}) {
		a.post(pieces, &home, Unseen, unseen, p)
	}
	a.owe(pieces, debt{line: Idle, labels: home, models: r.Models, pool: p, Amount: idle})
	for _, c := range r.direct {
		home[ledger.Team], home[ledger.Model] = c.line.Team, cmp.Or(c.line.Model, r.labels()[ledger.Model])
		a.post(pieces, &home, Direct, c.Amount, p)
	}
}

func (a *allocator) post(pieces []piece, labels *ledger.Labels, line Line, amount Amount, p *pool) {
	for _, piece := range pieces {
		a.row(labels, piece.start).post(line, piece.of(amount), p)
	}
}

func (a *allocator) owe(pieces []piece, whole debt) {
	for _, piece := range pieces {
		part := whole
		part.at, part.Amount = piece.start, piece.of(whole.Amount)
		a.day.owe(a.periodOf(piece.start), part)
	}
}

func (r *Row) post(line Line, amount Amount, p *pool) {
	r.Lines[line].Add(amount)
	if amount.Allocated > 0 {
		if r.allocatedIn == nil {
			r.allocatedIn = map[*pool]float64{}
		}
		r.allocatedIn[p] += amount.Allocated
	}
}

// bookService counts the time in service, and the overhead that runs meanwhile.
// Where no replica was seen, that is the time that the bill covers.
func (a *allocator) bookService(s *slice, pieces []piece) {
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
	for _, c := range s.loose {
		if c.line.Kind == ledger.GPUTime {
			serve(c.line.Backend, []string{c.line.Model}, c.hours)
		}
	}
	for key, h := range hours {
		if key.backend == "" {
			a.oweOverhead(key.model, pieces, h)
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

// oweOverhead charges a model's, or without one the whole fleet's.
func (a *allocator) oweOverhead(model string, pieces []piece, hours float64) {
	rate, d := a.Plan.Overhead, debt{line: Shared}
	if model != "" {
		rate, d.models, d.labels[ledger.Model] = a.Plan.ModelOverhead[model], []string{model}, model
	}
	d.Amount = Amount{Network: rate.Network, Storage: rate.Storage, Shared: rate.Shared}.between(0, hours)
	a.owe(pieces, d)
}
