package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// curve is the share of a row that has been used by each of some instants, from 0 at its start to 1 at its end.
type curve []curvePoint

type curvePoint struct {
	time  time.Time
	share float64
}

func (c curve) at(t time.Time) float64 {
	i, exact := slices.BinarySearchFunc(c, t, func(p curvePoint, t time.Time) int { return p.time.Compare(t) })
	switch {
	case i == len(c):
		return 1
	case exact || i == 0:
		return c[i].share
	}
	before, after := c[i-1], c[i]
	return before.share + (after.share-before.share)*fraction(t.Sub(before.time), after.time.Sub(before.time))
}

// spreadByWatchedTime spreads each long row over the hours in which its replicas were seen to run. If a monthly
// row were spread evenly, it would pay at night for GPUs that ran only by day. Specific rows go before general
// ones, and short ones before long ones.
func spreadByWatchedTime(rows []*billRow, replicas []fleetdata.ReplicaHour, c slicer) {
	if len(replicas) == 0 || !slices.ContainsFunc(rows, (*billRow).isLong) {
		return
	}
	s := spreader{slicer: c, replicas: map[int64][]*fleetdata.ReplicaHour{}, unpaid: map[int64][]float64{}}
	for i := range replicas {
		hour := replicas[i].Start.Unix()
		s.replicas[hour] = append(s.replicas[hour], &replicas[i])
	}
	order := func(a, b *billRow) int {
		return cmp.Or(compareScopes(&a.BillLine, &b.BillLine), cmp.Compare(a.length(), b.length()), a.Start.Compare(b.Start))
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row *billRow) bool { return row.Kind != fleetdata.GPUTime })
	slices.SortFunc(rows, order)
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && order(rows[0], rows[n]) == 0 {
			n++
		}
		s.spread(rows[:n])
		rows = rows[n:]
	}
}

// spreader knows the watched GPU hours that no row has paid for yet.
type spreader struct {
	slicer   slicer
	replicas map[int64][]*fleetdata.ReplicaHour // by the start of their hour
	unpaid   map[int64][]float64                // by the start of a slice, what no bill has covered of each of those replicas
}

// rowSlice is one slice of a row's time.
type rowSlice struct {
	end      time.Time
	hours    float64    // on the clock
	unpaid   []*float64 // of the replicas that the row can pay for
	capacity float64    // the GPU hours that they can take
	paid     float64
}

// spread gives one curve to rows that share their scope and their time.
func (s *spreader) spread(rows []*billRow) {
	var paid, capacity float64
	for _, row := range rows {
		paid += row.GPUHours
	}
	if paid <= 0 {
		return
	}
	rowSlices := s.slicesOf(rows[0])
	for _, o := range rowSlices {
		capacity += o.capacity
	}
	if capacity == 0 {
		return
	}
	taken := min(1, paid/capacity)
	for _, o := range rowSlices {
		o.paid = o.capacity * taken
		var unpaid float64
		for _, hours := range o.unpaid {
			unpaid += *hours
		}
		for _, hours := range o.unpaid {
			*hours *= 1 - fraction(o.paid, unpaid)
		}
	}
	if even := paid > capacity && spreadSurplus(rowSlices, paid); even || !rows[0].isLong() {
		return
	}
	shape := curveOf(rows[0].Start, rowSlices)
	for _, row := range rows {
		row.curve = shape
	}
}

func (s *spreader) slicesOf(row *billRow) (rowSlices []*rowSlice) {
	for t := row.Start; t.Before(row.End); t = rowSlices[len(rowSlices)-1].end {
		start, end := s.slicer.bounds(t)
		replicas := s.replicas[start.Truncate(time.Hour).Unix()]
		unpaid, begun := s.unpaid[start.Unix()]
		if !begun && len(replicas) > 0 {
			for _, r := range replicas {
				unpaid = append(unpaid, r.GPUs*r.Allocated.Hours()*end.Sub(start).Hours())
			}
			s.unpaid[start.Unix()] = unpaid
		}
		o := &rowSlice{end: earliest(end, row.End)}
		o.hours = o.end.Sub(t).Hours()
		for i, r := range replicas {
			if lineNames(&row.BillLine, r) && fitsType(&row.BillLine, r) {
				o.unpaid, o.capacity = append(o.unpaid, &unpaid[i]), o.capacity+min(unpaid[i], r.GPUs*o.hours)
			}
		}
		rowSlices = append(rowSlices, o)
	}
	return rowSlices
}

// spreadSurplus places the hours that were paid for and never seen. They go where the fewest GPUs were seen, to
// keep the row as even as possible. It reports whether the row ends up completely even.
func spreadSurplus(rowSlices []*rowSlice, paid float64) (even bool) {
	var hours float64
	for _, o := range rowSlices {
		hours += o.hours
	}
	fullestFirst := slices.SortedStableFunc(slices.Values(rowSlices), func(a, b *rowSlice) int { return cmp.Compare(b.capacity/b.hours, a.capacity/a.hours) })
	rest := fullestFirst
	for ; len(rest) > 1 && rest[0].capacity/rest[0].hours > paid/hours; rest = rest[1:] {
		paid, hours = paid-rest[0].capacity, hours-rest[0].hours
	}
	for _, o := range rest {
		o.paid = max(0, paid) * fraction(o.hours, hours)
	}
	return len(rest) == len(rowSlices)
}

func curveOf(start time.Time, rowSlices []*rowSlice) curve {
	points, sum := curve{{time: start}}, 0.0
	for _, o := range rowSlices {
		sum += o.paid
		points = append(points, curvePoint{o.end, sum})
	}
	for i := range points {
		points[i].share /= sum
	}
	return points
}
