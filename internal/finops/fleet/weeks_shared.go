package fleet

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// fleetSums has a number for each sum that can be measured without a team or a model.
type fleetSums [4]float64

const (
	busySum = iota
	paidSum
	committedSum
	spendSum
)

func (f *fleetSums) add(more fleetSums) {
	for i := range f {
		f[i] += more[i]
	}
}

func (s *Score) fleetSums() fleetSums {
	return fleetSums{busySum: s.Busy.Value, paidSum: s.Paid.Value, committedSum: s.Committed.Value, spendSum: float64(s.Spend.Value)}
}

// measureWeeks fills in each week's own and shared sums. It reads whole weeks of the whole fleet, so that a week
// replaces the same amounts in every report.
func measureWeeks(ctx context.Context, reader *ledger.Reader, q Query, weeks []week) error {
	if len(weeks) == 0 {
		return nil
	}
	byStart := func(a, b week) int { return a.start.Compare(b.start) }
	q.Grouping = rollup.Grouping{
		By: []meter.Dimension{meter.DimModel}, From: slices.MinFunc(weeks, byStart).start, To: slices.MaxFunc(weeks, byStart).start.AddDate(0, 0, 7),
	}
	q.Period = q.daily
	measured, err := Allocate(ctx, reader, q)
	if err != nil {
		return err
	}
	days := byDay(weeks)
	for _, row := range measured.Rows {
		score := scoreOf(row)
		for _, w := range days[row.Start.In(q.Zone).Format(time.DateOnly)] {
			if w.covers(&row.Labels) {
				w.own.add(score.fleetSums())
			} else if w.overlaps(&row.Labels) {
				w.shared.add(score.fleetSums())
			}
		}
	}
	return nil
}

// sharedPortions returns what fraction of each shared sum the week replaces. That is whatever the week gives
// beyond its own measured sums.
func (w *week) sharedPortions() (shares fleetSums) {
	score := w.score()
	for i, imported := range score.fleetSums() {
		if beyond := imported - w.own[i]; beyond > 0 {
			shares[i] = beyond / max(w.shared[i], beyond)
		}
	}
	return shares
}

// replacer removes from measured scores what the imported weeks replace.
type replacer struct {
	carried float64 // the rounding error so far, which goes into the next part so that the parts add up exactly
}

func (r *replacer) replace(s *Score, labels *meter.Labels, weeks []*week) {
	var portions fleetSums
	for _, w := range weeks {
		if facts := w.WeekFacts; w.covers(labels) {
			s.dropImported(&facts)
		} else if w.overlaps(labels) {
			facts.BusyGPUHours, facts.PaidGPUHours, facts.CommittedGPUHours, facts.GPUSpend = nil, nil, nil, nil
			s.dropImported(&facts)
			portions.add(w.sharedPortions())
		}
	}
	if portions != (fleetSums{}) {
		r.shrink(s, portions)
	}
}

// shrink takes a share off each sum, and off what goes with it.
func (r *replacer) shrink(s *Score, shares fleetSums) {
	keepHours := func(share float64, sum *meter.Opt[float64], parts ...*float64) {
		for _, hours := range append(parts, &sum.Value) {
			*hours *= max(1-share, 0)
		}
		sum.Known = sum.Known && share < 1
	}
	keepHours(shares[busySum], &s.Busy, &s.MeasuredBusy, &s.NamedBusy, &s.EstimatedBusy)
	keepHours(shares[paidSum], &s.Paid, &s.Unseen)
	keepHours(shares[committedSum], &s.Committed)

	switch left := 1 - shares[spendSum]; {
	case left <= 0:
		s.dropImported(&fleetdata.WeekFacts{GPUSpend: new(meter.USD)})
	case left < 1 && s.Spend.Value != 0:
		exact := float64(s.Spend.Value)*left + r.carried
		rounded := math.Round(exact)
		r.carried = exact - rounded
		scale := func(part meter.USD) meter.USD {
			return meter.USD(math.Round(float64(part) / float64(s.Spend.Value) * rounded))
		}
		s.Billed.Value, s.BySettings = scale(s.Billed.Value), scale(s.BySettings)
		s.Spend.Value = meter.USD(rounded)
	}
}
