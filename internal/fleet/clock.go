package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
)

// clock cuts time into slices: at UTC hours, local hours, and the ends of a report.
type clock struct {
	zone     *time.Location
	from, to time.Time // zero sets no limit
}

// bounds returns the slice that holds t.
func (c clock) bounds(t time.Time) (start, end time.Time) {
	start, end = calendar.Hour(t.In(c.zone))
	hour := t.Truncate(time.Hour)
	for _, cut := range []time.Time{hour, hour.Add(time.Hour), c.from, c.to} {
		switch {
		case cut.After(start) && !cut.After(t):
			start = cut
		case cut.After(t) && cut.Before(end):
			end = cut
		}
	}
	return start.In(c.zone), end.In(c.zone)
}

func (c clock) covers(t time.Time) bool {
	return !t.Before(c.from) && (c.to.IsZero() || t.Before(c.to))
}

// widened returns the whole UTC hours around the whole days that the report touches.
func (c clock) widened() (from, to time.Time) {
	if !c.from.IsZero() {
		from, _ = calendar.Day(c.from.In(c.zone))
	}
	if !c.to.IsZero() {
		_, to = calendar.Day(c.to.Add(-1).In(c.zone))
		to = to.Add(time.Hour - 1)
	}
	return from.Truncate(time.Hour), to.Truncate(time.Hour)
}

// history is the replicas' hours and the bill, to be gone through once, in order.
type history struct {
	replicas []ledger.ReplicaHour
	later    []ledger.BillLine // that have not begun
	current  []ledger.BillLine
}

func readHistory(ctx context.Context, reader *ledger.Reader, from, to time.Time) (h history, err error) {
	if h.replicas, err = ledger.ReplicaHours.Between(ctx, reader, from, to); err == nil {
		h.later, err = ledger.BillLines.Between(ctx, reader, from, to)
	}
	return h, err
}

// next returns the first UTC hour, from one on, of which anything is known.
func (h *history) next(from time.Time) (hour time.Time, found bool) {
	var starts []time.Time
	if len(h.replicas) > 0 {
		starts = append(starts, h.replicas[0].Start)
	}
	if len(h.later) > 0 {
		starts = append(starts, h.later[0].Start)
	}
	if len(h.current) > 0 {
		starts = append(starts, from)
	}
	if len(starts) == 0 {
		return hour, false
	}
	return latest(from, slices.MinFunc(starts, time.Time.Compare).Truncate(time.Hour)), true
}

// take moves on to an hour. The lines are valid until the next call.
func (h *history) take(hour time.Time) (replicas []ledger.ReplicaHour, lines []ledger.BillLine) {
	end := hour.Add(time.Hour)
	for ; len(h.replicas) > 0 && h.replicas[0].Start.Before(end); h.replicas = h.replicas[1:] {
		if !h.replicas[0].Start.Before(hour) {
			replicas = append(replicas, h.replicas[0])
		}
	}
	for ; len(h.later) > 0 && h.later[0].Start.Before(end); h.later = h.later[1:] {
		line := h.later[0]
		line.End = latest(line.End, line.Start.Add(1))
		h.current = append(h.current, line)
	}
	h.current = slices.DeleteFunc(h.current, func(l ledger.BillLine) bool { return !l.End.After(hour) })
	return replicas, h.current
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
