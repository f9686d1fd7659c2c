package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// slice is a stretch of an hour, with the bill matched to its replicas.
type slice struct {
	start, end time.Time
	replicas   []*replica
	loose      []charge // that no replica took
}

// charge is a slice's part of a line of the bill.
type charge struct {
	Amount
	line  *ledger.BillLine
	hours float64 // on the clock; zero once a replica has some of the line
}

// place says whose uses these are.
type place struct {
	slice   int64 // its start, in Unix nanoseconds
	backend string
}

// settle cuts an hour into slices, and works out what each replica did and cost in each.
func (c clock) settle(hour time.Time, h *history, uses map[place][]use) []*slice {
	replicas, rows := h.take(hour)
	var all []*slice
	for t := hour; t.Before(hour.Add(time.Hour)); t = all[len(all)-1].end {
		s := new(slice)
		s.start, s.end = c.bounds(t)
		all = append(all, s)
	}
	for i := range replicas {
		parts := make([]*replica, len(all))
		for j, s := range all {
			r := &replica{ReplicaHour: &replicas[i], share: s.end.Sub(s.start).Hours(), uses: uses[place{s.start.UnixNano(), replicas[i].Backend}]}
			// A fixed order gives the same rounding at every run.
			slices.SortFunc(r.uses, func(a, b use) int { return cmp.Compare(a.user.name, b.user.name) })
			for _, u := range r.uses {
				r.work += r.weigh(u.uncached, u.output)
			}
			parts[j], s.replicas = r, append(s.replicas, r)
		}
		placeBusyTime(parts)
	}
	for _, s := range all {
		s.pay(rows)
		for _, r := range s.replicas {
			if !r.billed {
				r.payBySettings(h.settingsAreBilled(r.ReplicaHour))
			}
		}
	}
	return all
}

// pay matches the lines to the replicas, the narrowest lines first.
func (s *slice) pay(rows []*billRow) {
	var usage []charge
	for _, row := range rows {
		line, overlap := &row.BillLine, earliest(s.end, row.End).Sub(latest(s.start, row.Start))
		if overlap <= 0 {
			continue
		}
		from, to := row.shareUntil(s.start), row.shareUntil(s.end)
		if from == to {
			s.within(line) // its hours ran at other times, but the bill does cover this one
			continue
		}
		whole := bought(line.Purchase, line.GPUHours)
		if line.Kind == ledger.Unused {
			whole = bought(ledger.Committed, line.GPUHours)
		}
		whole.Spend, whole.Billed = line.Effective, line.Billed
		if c := (charge{whole.between(from, to), line, overlap.Hours()}); line.Kind == ledger.GPUTime {
			usage = append(usage, c)
		} else {
			s.loose = append(s.loose, c)
		}
	}
	slices.SortStableFunc(usage, func(a, b charge) int { return compareScopes(a.line, b.line) })
	for len(usage) > 0 {
		n := 1
		for n < len(usage) && compareScopes(usage[0].line, usage[n].line) == 0 {
			n++
		}
		s.cover(usage[:n])
		usage = usage[n:]
	}
}

// compareScopes puts a line that names something before one that does not.
func compareScopes(a, b *ledger.BillLine) int {
	return cmp.Or(cmp.Compare(b.Backend, a.Backend), cmp.Compare(b.Model, a.Model), cmp.Compare(b.GPUType, a.GPUType))
}

// cover spreads charges of one scope over the replicas in it, at their blended
// rate. Hours beyond those replicas' go to any of unknown size, or else are unseen.
func (s *slice) cover(charges []charge) {
	var paid, room, unsized float64
	for _, c := range charges {
		paid += c.Paid
	}
	takers := s.within(charges[0].line)
	weights := make([]float64, len(takers)+1) // the last is for the unseen
	for i, r := range takers {
		if r.GPUs == 0 {
			unsized += r.hours(r.Allocated)
		} else if weights[i] = r.GPUs * r.hours(r.Allocated); paid > 0 { // a charge with no hours needs no room
			weights[i] = max(0, weights[i]-r.covered)
		}
		room += weights[i]
	}
	over := paid - room
	switch {
	case room == 0:
		over = 1
	case over < paid*1e-9: // none, but for rounding
		over = 0
	}
	for i, r := range takers {
		if r.GPUs == 0 {
			weights[i] = over * fraction(r.hours(r.Allocated), unsized)
		}
	}
	if unsized == 0 {
		weights[len(takers)] = over
	}
	for _, c := range charges {
		c.split(len(weights), func(i int) float64 { return weights[i] }, func(i int, part Amount) {
			switch {
			case i < len(takers):
				takers[i].take(charge{Amount: part, line: c.line})
			case len(takers) > 0:
				s.loose = append(s.loose, charge{Amount: part, line: c.line})
			default:
				s.loose = append(s.loose, c)
			}
		})
	}
}

func (r *replica) take(c charge) {
	if r.covered += c.Paid; c.line.Team == "" {
		r.paid.Add(c.Amount)
	} else {
		r.direct = append(r.direct, c)
	}
}

// within returns the replicas that a line can pay for. Those of another GPU
// type are marked as billed too, so that a misnamed type can't count twice.
func (s *slice) within(line *ledger.BillLine) (replicas []*replica) {
	for _, r := range s.replicas {
		if !names(line, r.ReplicaHour) {
			continue
		}
		if r.billed = true; fitsType(line, r.ReplicaHour) {
			replicas = append(replicas, r)
		}
	}
	return replicas
}

// names reports whether a line names a replica, or else one of its models, or nothing.
func names(line *ledger.BillLine, r *ledger.ReplicaHour) bool {
	if line.Backend != "" {
		return line.Backend == r.Backend
	}
	return line.Model == "" || slices.Contains(r.Models, line.Model)
}

func fitsType(line *ledger.BillLine, r *ledger.ReplicaHour) bool {
	if line.Backend != "" || line.GPUType == "" || line.GPUType == r.GPUType {
		return true
	}
	billed, running := gpu.Family(line.GPUType), gpu.Family(r.GPUType)
	return billed == running || billed == "" || running == ""
}
