package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// Scorecard is what was measured, with the imported weeks and releases.
type Scorecard struct {
	// Parts have their team and the query's labels. Several can share them.
	Parts []ScorePart

	query       Query
	first, last time.Time // of anything that has a cost
}

// ScorePart is some of the score of a period and some labels.
type ScorePart struct {
	Start  time.Time
	Labels ledger.Labels
	Score
}

// ReadScorecard joins the measured sums with imported ones. An imported week
// counts whole, on its first day, and each sum that it gives stands in place
// of the measured one: see [Score.yieldTo].
func ReadScorecard(ctx context.Context, reader *ledger.Reader, q Query) (*Scorecard, error) {
	weeks, err := readWeeks(ctx, reader, q)
	if err != nil {
		return nil, err
	}
	releases, err := ledger.Releases.Between(ctx, reader, q.From, q.To)
	if err != nil {
		return nil, err
	}
	fine := q
	if len(weeks) > 0 {
		fine.By, fine.Period = append(slices.Clone(q.By), ledger.Model), q.daily
	}
	measured, err := Allocate(ctx, reader, fine)
	if err != nil {
		return nil, err
	}

	c := &Scorecard{query: q, first: measured.First, last: measured.Last}
	imported := byDay(weeks)
	for _, row := range measured.Rows {
		score := scoreOf(row)
		for _, w := range imported[row.Start.In(q.Zone).Format(time.DateOnly)] {
			if w.overlaps(&row.Labels) {
				score.yieldTo(&w.WeekFacts)
			}
		}
		c.add(row.Start, row.Labels, score)
	}
	labelsOf := func(team, model string) ledger.Labels {
		labels := measured.LabelsOf(team)
		labels[ledger.Model] = model
		return labels
	}
	for _, w := range weeks {
		if (clock{from: q.From, to: q.To}).covers(w.start) {
			c.add(w.start, labelsOf(w.Team, w.Model), w.score())
			if c.last = latest(c.last, w.start); c.first.IsZero() || w.start.Before(c.first) {
				c.first = w.start
			}
		}
	}
	for _, r := range releases {
		c.add(r.Live, labelsOf(r.Team, r.Model), Score{LeadDays: []float64{r.Live.Sub(r.Ready).Hours() / 24}})
	}
	return c, nil
}

func (c *Scorecard) add(t time.Time, labels ledger.Labels, score Score) {
	part := ScorePart{Labels: Keep(&labels, c.query.By), Score: score}
	part.Labels[ledger.Team] = labels[ledger.Team]
	if c.query.Period != nil {
		part.Start, _ = c.query.Period(t)
	}
	c.Parts = append(c.Parts, part)
}

// Budget returns the fleet's budget for the period that starts at a time, or
// for the whole report at the zero time. An end that the query leaves open is
// that of the budget's own period around the costs.
func (c *Scorecard) Budget(start time.Time) meter.USD {
	budget, from, to := c.query.Plan.Budget, c.query.From, c.query.To
	if !start.IsZero() {
		_, end := c.query.Period(start)
		if from = latest(from, start); to.IsZero() || end.Before(to) {
			to = end
		}
	}
	if (from.IsZero() || to.IsZero()) && c.first.IsZero() {
		return 0
	}
	if from.IsZero() {
		from, _ = budget.Bounds(c.first.In(c.query.Zone))
	}
	if to.IsZero() {
		_, to = budget.Bounds(c.last.In(c.query.Zone))
	}
	return budget.Between(from.In(c.query.Zone), to)
}

// daily returns the query's period that holds t, cut to t's day.
func (q Query) daily(t time.Time) (start, end time.Time) {
	start, end = calendar.Day(t.In(q.Zone))
	if q.Period != nil {
		if from, to := q.Period(t); to.Sub(from) < end.Sub(start) {
			return from, to
		}
	}
	return start, end
}

// week is imported facts, placed in the report's zone.
type week struct {
	ledger.WeekFacts
	start time.Time
}

func readWeeks(ctx context.Context, reader *ledger.Reader, q Query) ([]week, error) {
	from, to := q.From, q.To // widened by more than any zone's offset
	if !from.IsZero() {
		from = from.AddDate(0, 0, -1)
	}
	if !to.IsZero() {
		to = to.AddDate(0, 0, 1)
	}
	facts, err := ledger.Weeks.Between(ctx, reader, from, to)
	weeks := make([]week, len(facts))
	for i, f := range facts {
		day, err := time.Parse(time.DateOnly, f.Week)
		if err != nil {
			return nil, fmt.Errorf("read an imported week: %w", err)
		}
		weeks[i] = week{f, calendar.StartOfDay(day.Year(), day.Month(), day.Day(), q.Zone)}
	}
	return weeks, err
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

// overlaps reports whether measured sums may be in the week's too. What has no
// team or no model, such as a bill that names neither, may be anyone's.
func (w *week) overlaps(labels *ledger.Labels) bool {
	alike := func(a, b string) bool { return a == b || a == "" || b == "" }
	return alike(w.Team, labels[ledger.Team]) && alike(w.Model, labels[ledger.Model])
}

func (w *week) score() Score {
	return Score{
		Busy: given(w.BusyGPUHours), Paid: given(w.PaidGPUHours), Committed: given(w.CommittedGPUHours), Spend: given(w.GPUSpend),
		QualifiedTasks: given(w.QualifiedTasks), GoodMinutes: given(w.GoodReqMinutes), ReqMinutes: given(w.ReqMinutes),
	}
}

// yieldTo forgets each measured sum that the facts give, and what goes with it.
func (s *Score) yieldTo(f *ledger.WeekFacts) {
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
	}
	if f.QualifiedTasks != nil {
		s.QualifiedTasks = none.QualifiedTasks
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
