package fleet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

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
	replicas, lines := h.take(hour)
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
		s.pay(lines)
	}
	return all
}

// pay matches the lines to the replicas, the narrowest lines first.
func (s *slice) pay(lines []ledger.BillLine) {
	var usage []charge
	for i := range lines {
		line := &lines[i]
		length := line.End.Sub(line.Start)
		from, to := fraction(s.start.Sub(line.Start), length), fraction(s.end.Sub(line.Start), length)
		if from == to {
			continue
		}
		whole := bought(line.Purchase, line.GPUHours)
		if line.Kind == ledger.Unused {
			whole = bought(ledger.Committed, line.GPUHours)
		}
		whole.Spend, whole.Billed = line.Effective, line.Billed
		if c := (charge{whole.between(from, to), line, (to - from) * length.Hours()}); line.Kind == ledger.GPUTime {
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
	for _, r := range s.replicas {
		if !r.billed {
			r.payBySettings()
		}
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
	wanted := family(line.GPUType)
	for _, r := range s.replicas {
		if line.Backend != "" && line.Backend != r.Backend || line.Backend == "" && line.Model != "" && !slices.Contains(r.Models, line.Model) {
			continue
		}
		r.billed = true
		if line.Backend != "" || wanted == "" || cmp.Or(family(r.GPUType), wanted) == wanted {
			replicas = append(replicas, r)
		}
	}
	return replicas
}

var familyPattern = regexp.MustCompile(`[A-Z]+\d+`)

// family returns H100 for "NVIDIA H100-SXM", since bills seldom name the variant.
func family(gpuType string) string { return familyPattern.FindString(strings.ToUpper(gpuType)) }
