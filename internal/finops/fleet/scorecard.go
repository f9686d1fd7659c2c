package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// Scorecard is what was measured, with the imported weeks and releases.
type Scorecard struct {
	// Parts have their team and the query's labels. Several can share them.
	Parts []ScorePart
	// Imported is the spend of the imported weeks, and Replaced is the measured spend that they replace.
	Imported, Replaced meter.USD

	query       Query
	first, last time.Time // of anything that has a cost
	// weekIn has the first day of an imported week's spend, by the Unix time of the period that it counts in.
	weekIn map[int64]time.Time
}

// ScorePart is some of the score of a period and some labels.
type ScorePart struct {
	Start  time.Time
	Labels meter.Labels
	Score
}

// ReadScorecard joins the measured sums with imported ones. An imported week
// counts whole, on its first day, and each sum that it gives stands in place
// of the measured one: see [replacer].
func ReadScorecard(ctx context.Context, reader *ledger.Reader, q Query) (*Scorecard, error) {
	weeks, err := readWeeks(ctx, reader, q)
	if err != nil {
		return nil, err
	}
	releases, err := fleetdata.Releases.Between(ctx, reader.DB(), q.From, q.To)
	if err != nil {
		return nil, err
	}
	fine := q
	if len(weeks) > 0 {
		fine.By, fine.Period = append(slices.Clone(q.By), meter.DimModel), q.daily
	}
	measured, err := Allocate(ctx, reader, fine)
	if err != nil {
		return nil, err
	}

	c := &Scorecard{query: q, first: measured.First, last: measured.Last, weekIn: map[int64]time.Time{}}
	imported := byDay(weeks)
	var r replacer
	for _, row := range measured.Rows {
		score := scoreOf(row)
		spend := score.Spend.Value
		r.replace(&score, &row.Labels, imported[row.Start.In(q.Zone).Format(time.DateOnly)])
		c.Replaced += spend - score.Spend.Value
		c.add(row.Start, row.Labels, score)
	}
	labelsOf := func(team, model string) meter.Labels {
		labels := measured.labelsOf(team)
		labels[meter.DimModel] = model
		return labels
	}
	for _, w := range weeks {
		if labels := labelsOf(w.Team, w.Model); q.Only.Selects(&labels) && (slicer{from: q.From, to: q.To}).covers(w.start) {
			c.addWeek(&w, labels)
		}
	}
	for _, r := range releases {
		if labels := labelsOf(r.Team, r.Model); q.Only.Selects(&labels) {
			c.add(r.Live, labels, Score{LeadDays: []float64{r.Live.Sub(r.Ready).Hours() / 24}})
		}
	}
	return c, nil
}

func (c *Scorecard) add(t time.Time, labels meter.Labels, score Score) {
	part := ScorePart{Labels: Keep(&labels, c.query.By), Score: score}
	part.Labels[meter.DimTeam] = labels[meter.DimTeam]
	if c.query.Period != nil {
		part.Start, _ = c.query.Period(t)
	}
	c.Parts = append(c.Parts, part)
}

func (c *Scorecard) addWeek(w *week, labels meter.Labels) {
	c.add(w.start, labels, w.score())
	c.last = latest(c.last, w.start)
	if c.first.IsZero() || w.start.Before(c.first) {
		c.first = w.start
	}
	if w.GPUSpend != nil {
		c.Imported += *w.GPUSpend
		c.weekIn[c.Parts[len(c.Parts)-1].Start.Unix()] = w.start
	}
}

// Budget returns the fleet's budget for the period that begins at start, or for the whole report if start is zero.
//
// If the query leaves an end open, the report runs to the edge of the budget period that holds its first or last
// cost. But a query that starts inside a budget period and has no end stops at the end of today.
func (c *Scorecard) Budget(start time.Time) meter.USD {
	budget, from, to := c.query.Plan.Budget, c.query.From, c.query.To
	if !start.IsZero() {
		_, end := c.query.Period(start)
		if first, has := c.weekIn[start.Unix()]; has && end.Before(start.AddDate(0, 0, 8)) {
			return budget.Between(first, first.AddDate(0, 0, 7)) // the spend is of a whole week, wherever the report ends
		}
		from = latest(from, start)
		if to.IsZero() || end.Before(to) {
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
		// A report on the last few days must not have the budget of days that are yet to come.
		periodStart, _ := budget.Bounds(from.In(c.query.Zone))
		if _, tomorrow := calendar.Day(latest(c.query.Now, c.last).In(c.query.Zone)); from.After(periodStart) && tomorrow.Before(to) {
			to = tomorrow
		}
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
