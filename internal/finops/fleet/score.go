package fleet

import (
	"math"
	"slices"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// Score is the sums behind the scorecard's numbers.
type Score struct {
	// These are measured, or come from imported weeks.
	Busy, Paid, Committed   meter.Opt[float64] // GPU hours
	Spend                   meter.Opt[meter.USD]
	QualifiedTasks          meter.Opt[int64]
	GoodMinutes, ReqMinutes meter.Opt[float64]
	LeadDays                []float64 // of each release

	// These are only ever measured.
	Billed                                 meter.Opt[meter.USD]
	BySettings                             meter.USD // part of Spend
	OffFleet                               OffFleet
	MeasuredBusy, NamedBusy, EstimatedBusy float64
	Unseen, Unpriced                       float64 // parts of Paid
	Good, Judged                           int64   // requests
}

func scoreOf(r *Row) Score {
	const microsAMinute = 60e6
	total := r.Total()
	return Score{
		Busy:           known(total.Busy, total.Allocated > 0 && total.Paid+total.Busy > 0),
		Paid:           known(total.Paid, total.Paid > 0),
		Committed:      known(total.Committed, total.Paid > 0),
		Spend:          known(total.Spend, total.Priced()),
		QualifiedTasks: known(r.QualifiedTasks, r.Tasks > 0),
		GoodMinutes:    known(float64(r.GoodMicros)/microsAMinute, r.Judged > 0),
		ReqMinutes:     known(float64(r.JudgedMicros)/microsAMinute, r.Judged > 0),
		Billed:         known(total.Billed, total.Priced() && !total.AllEstimated()),
		BySettings:     total.BySettings, OffFleet: r.OffFleet,
		MeasuredBusy: total.Busy, NamedBusy: r.NamedBusy, EstimatedBusy: total.Estimated,
		Unseen: r.Lines[Unseen].Paid, Unpriced: total.Unpriced,
		Good: r.Good, Judged: r.Judged,
	}
}

// Add adds other to s. A sum is known if either side's is.
func (s *Score) Add(other *Score) {
	add(&s.Busy, other.Busy)
	add(&s.Paid, other.Paid)
	add(&s.Committed, other.Committed)
	add(&s.Spend, other.Spend)
	add(&s.QualifiedTasks, other.QualifiedTasks)
	add(&s.GoodMinutes, other.GoodMinutes)
	add(&s.ReqMinutes, other.ReqMinutes)
	add(&s.Billed, other.Billed)
	s.BySettings += other.BySettings
	s.OffFleet.add(other.OffFleet)
	s.LeadDays = append(s.LeadDays, other.LeadDays...)
	s.MeasuredBusy += other.MeasuredBusy
	s.NamedBusy += other.NamedBusy
	s.EstimatedBusy += other.EstimatedBusy
	s.Unseen += other.Unseen
	s.Unpriced += other.Unpriced
	s.Good += other.Good
	s.Judged += other.Judged
}

// Value returns one of the scorecard's numbers, to nine decimal places. A budget of zero means that there is none.
func (s *Score) Value(n finance.Number, budget meter.USD) meter.Opt[float64] {
	value := s.leadTime(n)
	if part, whole := s.terms(n, budget); part.Known && whole > 0 {
		value = meter.Some(part.Value / whole)
	}
	value.Value = math.Round(value.Value*1e9) / 1e9
	return value
}

// TaskCost returns what GPUs and providers cost, and the qualified tasks that this paid for.
func (s *Score) TaskCost() (cost meter.Opt[meter.USD], tasks int64) {
	tasks = s.QualifiedTasks.Value - s.OffFleet.UncostedTasks
	allBought := s.OffFleet.ProviderSpend.Known && s.OffFleet.ProviderTasks == tasks
	return known(s.Spend.Value+s.OffFleet.ProviderSpend.Value, s.Spend.Known || allBought), tasks
}

// Shortfall says how much a team contributes to a breach of a threshold. It is positive for a team that does. Use
// it only to rank teams.
func (s *Score) Shortfall(n finance.Number, threshold float64) float64 {
	part, whole := s.terms(n, 0)
	switch {
	case n == finance.LeadTimeP50 || n == finance.LeadTimeP90:
		var late float64
		for _, days := range s.LeadDays {
			late += max(0, days-threshold)
		}
		return late
	case n.HasFloor():
		return threshold*whole - part.Value
	}
	return part.Value - threshold*whole
}

// terms returns the numerator and the denominator of a number that is a ratio.
func (s *Score) terms(n finance.Number, budget meter.USD) (part meter.Opt[float64], whole float64) {
	spend := known(dollars(s.Spend.Value), s.Spend.Known)
	switch n {
	case finance.BusyFraction:
		return s.Busy, s.Paid.Value
	case finance.CostPerTask:
		cost, tasks := s.TaskCost()
		return known(dollars(cost.Value), cost.Known), float64(tasks)
	case finance.SLOAttainment:
		return s.GoodMinutes, s.ReqMinutes.Value
	case finance.CommitCoverage:
		return s.Committed, s.Paid.Value
	case finance.SpendToBudget:
		return spend, dollars(budget)
	}
	return part, 0
}

// leadTime interpolates between releases, as a spreadsheet's PERCENTILE does.
func (s *Score) leadTime(n finance.Number) (days meter.Opt[float64]) {
	if len(s.LeadDays) == 0 || n != finance.LeadTimeP50 && n != finance.LeadTimeP90 {
		return days
	}
	sorted, quantile := slices.Sorted(slices.Values(s.LeadDays)), 0.5
	if n == finance.LeadTimeP90 {
		quantile = 0.9
	}
	below, beyond := math.Modf(quantile * float64(len(sorted)-1))
	low, high := sorted[int(below)], sorted[min(int(below)+1, len(sorted)-1)]
	return meter.Some(low + beyond*(high-low))
}

func dollars(amount meter.USD) float64 { return float64(amount) / 1e9 }

func known[T any](value T, is bool) meter.Opt[T] { return meter.Opt[T]{Value: value, Known: is} }

func add[N ~int64 | ~float64](sum *meter.Opt[N], more meter.Opt[N]) {
	sum.Value, sum.Known = sum.Value+more.Value, sum.Known || more.Known
}
