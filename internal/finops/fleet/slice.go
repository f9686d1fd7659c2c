package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// slice is a part of an hour, with the bill matched to its replicas.
type slice struct {
	start, end time.Time
	replicas   []*replica
	unmatched  []charge // charges that are for no known replica
}

// charge is a slice's part of a line of the bill.
type charge struct {
	Amount
	line  *fleetdata.BillLine
	hours float64 // the wall-clock hours that it covers; zero if a replica took some of its line
}

// useKey identifies the calls of one backend in one slice.
type useKey struct {
	slice   int64 // its start, in Unix nanoseconds
	backend string
}

// costHour cuts an hour into slices, and works out what each replica did and cost in each.
func (c slicer) costHour(hour time.Time, h *history, uses map[useKey][]use) []*slice {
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
			r := &replica{ReplicaHour: &replicas[i], share: s.end.Sub(s.start).Hours(), uses: uses[useKey{s.start.UnixNano(), replicas[i].Backend}]}
			// A fixed order gives the same rounding at every run.
			slices.SortFunc(r.uses, func(a, b use) int { return cmp.Compare(a.consumer.name, b.consumer.name) })
			for _, u := range r.uses {
				r.work += r.weigh(u.uncached, u.output)
			}
			parts[j], s.replicas = r, append(s.replicas, r)
		}
		placeBusyTime(parts)
	}
	for _, s := range all {
		s.matchBill(rows)
		for _, r := range s.replicas {
			if !r.billed {
				r.payBySettings(h.settingsAreBilled(r.ReplicaHour))
			}
		}
	}
	return all
}

// matchBill matches the bill's rows to the slice's replicas. The most specific rows go first.
func (s *slice) matchBill(rows []*billRow) {
	var usage []charge
	for _, row := range rows {
		line, overlap := &row.BillLine, earliest(s.end, row.End).Sub(latest(s.start, row.Start))
		if overlap <= 0 {
			continue
		}
		from, to := row.shareUntil(s.start), row.shareUntil(s.end)
		if from == to {
			s.replicasPaidBy(line) // its hours ran at other times, but the bill does cover this one
			continue
		}
		whole := bought(line.Purchase, line.GPUHours)
		if line.Kind == fleetdata.Unused {
			whole = bought(fleetdata.Committed, line.GPUHours)
		}
		whole.Spend, whole.Billed = line.Effective, line.Billed
		if c := (charge{whole.between(from, to), line, overlap.Hours()}); line.Kind == fleetdata.GPUTime {
			usage = append(usage, c)
		} else {
			s.unmatched = append(s.unmatched, c)
		}
	}
	slices.SortStableFunc(usage, func(a, b charge) int { return compareScopes(a.line, b.line) })
	for len(usage) > 0 {
		n := 1
		for n < len(usage) && compareScopes(usage[0].line, usage[n].line) == 0 {
			n++
		}
		s.payForReplicas(usage[:n])
		usage = usage[n:]
	}
}

// compareScopes puts a line that names something before one that does not.
func compareScopes(a, b *fleetdata.BillLine) int {
	return cmp.Or(cmp.Compare(b.Backend, a.Backend), cmp.Compare(b.Model, a.Model), cmp.Compare(b.GPUType, a.GPUType))
}

// payForReplicas spreads charges of one scope over the replicas in that scope, at their blended rate. GPU hours
// beyond what those replicas ran go to replicas of unknown size if there are any, and are otherwise unseen.
func (s *slice) payForReplicas(charges []charge) {
	var paid, capacity, unsized float64
	for _, c := range charges {
		paid += c.Paid
	}
	candidates := s.replicasPaidBy(charges[0].line)
	weights := make([]float64, len(candidates)+1) // the last is for the unseen
	for i, r := range candidates {
		if r.GPUs == 0 {
			unsized += r.hours(r.Allocated)
		} else if weights[i] = r.GPUs * r.hours(r.Allocated); paid > 0 { // a charge with no hours is shared even by replicas that are already paid for
			weights[i] = max(0, weights[i]-r.covered)
		}
		capacity += weights[i]
	}
	over := paid - capacity
	switch {
	case capacity == 0:
		over = 1
	case over < paid*1e-9: // none, but for rounding
		over = 0
	}
	for i, r := range candidates {
		if r.GPUs == 0 {
			weights[i] = over * fraction(r.hours(r.Allocated), unsized)
		}
	}
	if unsized == 0 {
		weights[len(candidates)] = over
	}
	for _, c := range charges {
		c.split(len(weights), func(i int) float64 { return weights[i] }, func(i int, part Amount) {
			switch {
			case i < len(candidates):
				candidates[i].take(charge{Amount: part, line: c.line})
			case len(candidates) > 0:
				s.unmatched = append(s.unmatched, charge{Amount: part, line: c.line})
			default:
				s.unmatched = append(s.unmatched, c)
			}
		})
	}
}

func (r *replica) take(c charge) {
	r.covered += c.Paid
	if c.line.Team == "" {
		r.paid.Add(c.Amount)
	} else {
		r.direct = append(r.direct, c)
	}
}

// replicasPaidBy returns the replicas that a line can pay for. It also marks replicas of another GPU type as
// billed. If a bill misnames a type, the cost then can't count twice: once from the bill, and once from the
// settings.
func (s *slice) replicasPaidBy(line *fleetdata.BillLine) (replicas []*replica) {
	for _, r := range s.replicas {
		if !lineNames(line, r.ReplicaHour) {
			continue
		}
		r.billed = true
		if fitsType(line, r.ReplicaHour) {
			replicas = append(replicas, r)
		}
	}
	return replicas
}

// lineNames reports whether a line is for a replica: it names that replica, or one of its models, or nothing at
// all.
func lineNames(line *fleetdata.BillLine, r *fleetdata.ReplicaHour) bool {
	if line.Backend != "" {
		return line.Backend == r.Backend
	}
	return line.Model == "" || slices.Contains(r.Models, line.Model)
}

func fitsType(line *fleetdata.BillLine, r *fleetdata.ReplicaHour) bool {
	if line.Backend != "" || line.GPUType == "" || line.GPUType == r.GPUType {
		return true
	}
	billed, running := gpu.Family(line.GPUType), gpu.Family(r.GPUType)
	return billed == running || billed == "" || running == ""
}
