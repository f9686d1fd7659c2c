package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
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

// spreadByWatchedTime puts each long row where its replicas were seen to run. Spread evenly, a
// monthly row would pay for GPUs at night that only ran by day. Narrow and short rows choose first.
func spreadByWatchedTime(rows []*billRow, replicas []ledger.ReplicaHour, c clock) {
	if len(replicas) == 0 || !slices.ContainsFunc(rows, (*billRow).isLong) {
		return
	}
	s := spreader{clock: c, replicas: map[int64][]*ledger.ReplicaHour{}, unpaid: map[int64][]float64{}}
	for i := range replicas {
		hour := replicas[i].Start.Unix()
		s.replicas[hour] = append(s.replicas[hour], &replicas[i])
	}
	order := func(a, b *billRow) int {
		return cmp.Or(compareScopes(&a.BillLine, &b.BillLine), cmp.Compare(a.length(), b.length()), a.Start.Compare(b.Start))
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row *billRow) bool { return row.Kind != ledger.GPUTime })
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
	clock    clock
	replicas map[int64][]*ledger.ReplicaHour // by the start of their hour
	unpaid   map[int64][]float64             // of each of those, by the start of a slice
}

// opening is a slice of a row's time.
type opening struct {
	end    time.Time
	hours  float64    // on the clock
	unpaid []*float64 // of the replicas that the row can pay for
	room   float64    // the GPU hours that they can take
	paid   float64
}

// spread gives one curve to rows that share their scope and their time.
func (s *spreader) spread(rows []*billRow) {
	var paid, room float64
	for _, row := range rows {
		paid += row.GPUHours
	}
	if paid <= 0 {
		return
	}
	openings := s.openingsOf(rows[0])
	for _, o := range openings {
		room += o.room
	}
	if room == 0 {
		return
	}
	taken := min(1, paid/room)
	for _, o := range openings {
		o.paid = o.room * taken
		var unpaid float64
		for _, hours := range o.unpaid {
			unpaid += *hours
		}
		for _, hours := range o.unpaid {
			*hours *= 1 - fraction(o.paid, unpaid)
		}
	}
	if even := paid > room && level(openings, paid); even || !rows[0].isLong() {
		return
	}
	shape := curveOf(rows[0].Start, openings)
	for _, row := range rows {
		row.curve = shape
	}
}

func (s *spreader) openingsOf(row *billRow) (openings []*opening) {
	for t := row.Start; t.Before(row.End); t = openings[len(openings)-1].end {
		start, end := s.clock.bounds(t)
		replicas := s.replicas[start.Truncate(time.Hour).Unix()]
		unpaid, begun := s.unpaid[start.Unix()]
		if !begun && len(replicas) > 0 {
			for _, r := range replicas {
				unpaid = append(unpaid, r.GPUs*r.Allocated.Hours()*end.Sub(start).Hours())
			}
			s.unpaid[start.Unix()] = unpaid
		}
		o := &opening{end: earliest(end, row.End)}
		o.hours = o.end.Sub(t).Hours()
		for i, r := range replicas {
			if names(&row.BillLine, r) && fitsType(&row.BillLine, r) {
				o.unpaid, o.room = append(o.unpaid, &unpaid[i]), o.room+min(unpaid[i], r.GPUs*o.hours)
			}
		}
		openings = append(openings, o)
	}
	return openings
}

// level puts the hours that nobody watched where the fewest GPUs were seen, so that
// the row stays as even as it can. It reports whether that makes it quite even.
func level(openings []*opening, paid float64) (even bool) {
	var hours float64
	for _, o := range openings {
		hours += o.hours
	}
	fullestFirst := slices.SortedStableFunc(slices.Values(openings), func(a, b *opening) int { return cmp.Compare(b.room/b.hours, a.room/a.hours) })
	rest := fullestFirst
	for ; len(rest) > 1 && rest[0].room/rest[0].hours > paid/hours; rest = rest[1:] {
		paid, hours = paid-rest[0].room, hours-rest[0].hours
	}
	for _, o := range rest {
		o.paid = max(0, paid) * fraction(o.hours, hours)
	}
	return len(rest) == len(openings)
}

func curveOf(start time.Time, openings []*opening) curve {
	points, sum := curve{{time: start}}, 0.0
	for _, o := range openings {
		sum += o.paid
		points = append(points, curvePoint{o.end, sum})
	}
	for i := range points {
		points[i].share /= sum
	}
	return points
}
