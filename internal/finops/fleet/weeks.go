package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// week is imported facts, placed in the report's zone.
type week struct {
	fleetdata.WeekFacts
	start time.Time
	// own is what was measured for its team and model. Shared is what was measured without a team or a model, and
	// so may be theirs or someone else's.
	own, shared fleetSums
}

func readWeeks(ctx context.Context, reader *ledger.Reader, q Query) ([]week, error) {
	from, to := q.From, q.To // widened by more than any zone's offset
	if !from.IsZero() {
		from = from.AddDate(0, 0, -1)
	}
	if !to.IsZero() {
		to = to.AddDate(0, 0, 1)
	}
	facts, err := fleetdata.Weeks.Between(ctx, reader.DB(), from, to)
	weeks := make([]week, len(facts))
	for i, f := range facts {
		day, err := time.Parse(time.DateOnly, f.Week)
		if err != nil {
			return nil, fmt.Errorf("read an imported week: %w", err)
		}
		weeks[i] = week{WeekFacts: f, start: calendar.StartOfDay(day.Year(), day.Month(), day.Day(), q.Zone)}
	}
	if err != nil {
		return nil, err
	}
	return weeks, measureWeeks(ctx, reader, q, weeks)
}

// byDay lists the weeks under each date that they cover.
func byDay(weeks []week) map[string][]*week {
	days := map[string][]*week{}
	for i := range weeks {
		noon := weeks[i].start.Add(12 * time.Hour)
		for n := range 7 {
			date := noon.AddDate(0, 0, n).Format(time.DateOnly)
			days[date] = append(days[date], &weeks[i])
		}
	}
	return days
}

// covers reports whether measured sums are wholly of the week's team and model.
func (w *week) covers(labels *meter.Labels) bool {
	return (w.Team == "" || w.Team == labels[meter.DimTeam]) && (w.Model == "" || w.Model == labels[meter.DimModel])
}

// overlaps reports whether measured sums may be in the week's too. What has no
// team or no model, such as a bill that names neither, may be anyone's.
func (w *week) overlaps(labels *meter.Labels) bool {
	alike := func(a, b string) bool { return a == b || a == "" || b == "" }
	return alike(w.Team, labels[meter.DimTeam]) && alike(w.Model, labels[meter.DimModel])
}

func (w *week) score() Score {
	return Score{
		Busy: given(w.BusyGPUHours), Paid: given(w.PaidGPUHours), Committed: given(w.CommittedGPUHours), Spend: given(w.GPUSpend),
		QualifiedTasks: given(w.QualifiedTasks), GoodMinutes: given(w.GoodReqMinutes), ReqMinutes: given(w.ReqMinutes),
	}
}

// dropImported clears each measured sum that the facts give, along with the sums that are part of it.
func (s *Score) dropImported(f *fleetdata.WeekFacts) {
	var none Score
	if f.BusyGPUHours != nil {
		s.Busy, s.MeasuredBusy, s.NamedBusy, s.EstimatedBusy = none.Busy, 0, 0, 0
	}
	if f.PaidGPUHours != nil {
		s.Paid, s.Unseen = none.Paid, 0
	}
	if f.CommittedGPUHours != nil {
		s.Committed = none.Committed
	}
	if f.GPUSpend != nil {
		s.Spend, s.Billed, s.Unpriced = none.Spend, none.Billed, 0
		s.BySettings, s.OffFleet.UncostedTasks = 0, 0
	}
	if f.QualifiedTasks != nil {
		s.QualifiedTasks, s.OffFleet.ProviderTasks, s.OffFleet.UncostedTasks = none.QualifiedTasks, 0, 0
	}
	if f.GoodReqMinutes != nil {
		s.GoodMinutes = none.GoodMinutes
	}
	if f.ReqMinutes != nil {
		s.ReqMinutes = none.ReqMinutes
	}
}

func given[T any](value *T) (none meter.Opt[T]) {
	if value == nil {
		return none
	}
	return meter.Some(*value)
}
