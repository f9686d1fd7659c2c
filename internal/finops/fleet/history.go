package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// history holds the replicas' hours and the bill. It is consumed once, in order of time.
type history struct {
	replicas []fleetdata.ReplicaHour
	upcoming []*billRow // rows that start after the current hour
	current  []*billRow

	lineEnds   []time.Time
	statements []fleetdata.Statement
}

// billRow is a line of the bill, with how it is spread over its time.
type billRow struct {
	fleetdata.BillLine
	curve curve // nil spreads it evenly
}

func (r *billRow) length() time.Duration { return r.End.Sub(r.Start) }

// isLong reports whether the row spans several hours, and so does not say in which of them its GPUs ran.
func (r *billRow) isLong() bool { return r.Kind == fleetdata.GPUTime && r.length() > time.Hour }

// shareUntil returns the part of the row that falls before t.
func (r *billRow) shareUntil(t time.Time) float64 {
	if r.curve == nil {
		return fraction(t.Sub(r.Start), r.length())
	}
	return r.curve.at(t)
}

// readHistory reads a period, widened to the whole of any long row that overlaps it. Such a row is then spread in
// the same way in every report.
func readHistory(ctx context.Context, reader *ledger.Reader, from, to time.Time) (h history, err error) {
	for widened := true; widened; {
		if h.upcoming, err = readBill(ctx, reader, from, to); err != nil {
			return h, err
		}
		widened = false
		for _, row := range h.upcoming {
			if row.isLong() && row.Start.Before(from) {
				from, widened = row.Start.Truncate(time.Hour), true
			}
			if row.isLong() && !to.IsZero() && row.End.After(to) {
				to, widened = row.End.Add(time.Hour-1).Truncate(time.Hour), true
			}
		}
	}
	if h.replicas, err = fleetdata.ReplicaHours.Between(ctx, reader.DB(), from, to); err != nil {
		return h, err
	}
	h.lineEnds = endsWithinHours(h.upcoming)
	spreadByWatchedTime(h.upcoming, h.replicas, slicer{lineEnds: h.lineEnds})
	h.statements, err = fleetdata.Statements.All(ctx, reader.DB())
	return h, err
}

// readBill returns the rows that overlap a period, in order. The ledger stores a run of equal rows as one line,
// which is expanded again here.
func readBill(ctx context.Context, reader *ledger.Reader, from, to time.Time) (rows []*billRow, err error) {
	lines, err := fleetdata.BillLines.Between(ctx, reader.DB(), from, to)
	for _, line := range lines {
		end, count := latest(line.End, line.Start.Add(1)), int64(1)
		step := end.Sub(line.Start)
		if line.Step > 0 && line.Step < step {
			step, count = line.Step, int64(step/line.Step)
		}
		line.GPUHours, line.Effective, line.Billed = line.GPUHours/float64(count), line.Effective/meter.USD(count), line.Billed/meter.USD(count)
		for ; line.Start.Before(end) && (to.IsZero() || line.Start.Before(to)); line.Start = line.End {
			line.End = line.Start.Add(step)
			if line.End.After(from) {
				rows = append(rows, &billRow{BillLine: line})
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b *billRow) int { return a.Start.Compare(b.Start) })
	return rows, err
}

// endsWithinHours finds where rows start or end inside a UTC hour, as days do in some zones. It keeps only quarter
// hours, since those are the finest sums that remain once records have expired.
func endsWithinHours(rows []*billRow) (ends []time.Time) {
	for _, row := range rows {
		for _, t := range []time.Time{row.Start, row.End} {
			if t.Equal(t.Truncate(15*time.Minute)) && !t.Equal(t.Truncate(time.Hour)) {
				ends = append(ends, t)
			}
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	return slices.CompactFunc(ends, time.Time.Equal)
}

func (h *history) isEmpty() bool { return len(h.replicas)+len(h.upcoming) == 0 }

// settingsAreBilled reports whether the cost of an hour counts as billed although it comes from the backend's
// settings. Format 1 counted it so, and its hours keep their figures. The exception is an hour within a quarter of
// an imported bill: there is then an invoice, which the billed cost must agree with.
func (h *history) settingsAreBilled(hour *fleetdata.ReplicaHour) bool {
	const quarter = 92 * dayLength
	return !hour.PriceIsEstimate && !slices.ContainsFunc(h.statements, func(s fleetdata.Statement) bool {
		return s.From.Sub(hour.Start) < quarter && hour.Start.Sub(s.To) < quarter
	})
}

// next returns the first UTC hour, from one on, of which anything is known.
func (h *history) next(from time.Time) (hour time.Time, found bool) {
	var starts []time.Time
	if len(h.replicas) > 0 {
		starts = append(starts, h.replicas[0].Start)
	}
	if len(h.upcoming) > 0 {
		starts = append(starts, h.upcoming[0].Start)
	}
	if len(h.current) > 0 {
		starts = append(starts, from)
	}
	if len(starts) == 0 {
		return hour, false
	}
	return latest(from, slices.MinFunc(starts, time.Time.Compare).Truncate(time.Hour)), true
}

// take moves on to an hour. The rows are valid until the next call.
func (h *history) take(hour time.Time) (replicas []fleetdata.ReplicaHour, rows []*billRow) {
	end := hour.Add(time.Hour)
	for ; len(h.replicas) > 0 && h.replicas[0].Start.Before(end); h.replicas = h.replicas[1:] {
		if !h.replicas[0].Start.Before(hour) {
			replicas = append(replicas, h.replicas[0])
		}
	}
	for ; len(h.upcoming) > 0 && h.upcoming[0].Start.Before(end); h.upcoming = h.upcoming[1:] {
		h.current = append(h.current, h.upcoming[0])
	}
	h.current = slices.DeleteFunc(h.current, func(row *billRow) bool { return !row.End.After(hour) })
	return replicas, h.current
}
