package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	exact "github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/meter"
)

// enoughHours is the history below which advice comes with a warning.
const enoughHours = 4 * 7 * 24

// Commitment is the terms on which GPUs can be bought.
type Commitment struct {
	CommittedRate, OnDemandRate meter.USD // for a GPU-hour
	Growth                      float64   // multiplies demand; 0 means 1

	Present meter.Opt[float64] // the GPUs that are committed, if the ledger is not to say
}

// Demand is what was needed and bought of one type of GPU.
type Demand struct {
	GPUType string
	Hourly  []float64 // the GPUs that had to be in service, in any order
	// Ran is the GPUs that did run in each of those hours, but for spot ones. A file of demand has none.
	Ran     []float64
	HadSpot bool

	Present       meter.Opt[float64] // GPUs committed
	OnDemandHours meter.Opt[float64] // paid for
}

// Advice is how many GPUs to commit to. Its costs are over the hours of the demand, grown.
type Advice struct {
	GPUType string
	Hours   int

	CommitGPUs, PresentGPUs, ChangeGPUs meter.Opt[float64]
	Cost, PresentCost, Saving           meter.Opt[meter.USD]
	// SavingAsRun is Saving for the GPUs that did run, which is all there is to save if the fleet is not resized.
	SavingAsRun meter.Opt[meter.USD]

	OnDemandHours meter.Opt[float64]
	Premium       meter.Opt[meter.USD] // what those hours cost beyond the committed rate

	Warnings []string

	demand []float64 // grown, from the quietest hour to the busiest
}

// advise commits each GPU that would be used more often than the ratio of the rates.
func (c Commitment) advise(d Demand) Advice {
	a := Advice{GPUType: d.GPUType, Hours: len(d.Hourly), PresentGPUs: d.Present, OnDemandHours: d.OnDemandHours}
	if d.OnDemandHours.Known {
		a.Premium = meter.Some(priced(d.OnDemandHours.Value, c.OnDemandRate-c.CommittedRate))
	}
	if a.Hours == 0 {
		a.Warnings = append(a.Warnings, "There is no demand to go by: give backends their gpu settings, or use --demand FILE.")
		return a
	}
	if a.Hours < enoughHours {
		a.Warnings = append(a.Warnings, fmt.Sprintf("This is less than four weeks of history (%d of %d hours).", a.Hours, enoughHours))
	}
	if d.HadSpot {
		a.Warnings = append(a.Warnings, "Some of the demand ran on spot GPUs, which these costs price as on demand.")
	}

	grown := c.grown(d.Hourly)
	a.demand = grown
	commit := quantile(grown, 1-float64(c.CommittedRate)/float64(c.OnDemandRate))
	a.CommitGPUs, a.Cost = meter.Some(commit), meter.Some(c.cost(commit, grown))
	if !d.Present.Known {
		a.Warnings = append(a.Warnings, "The present commitment is not known: give --committed-gpus N.")
		return a
	}
	a.ChangeGPUs, a.PresentCost = meter.Some(commit-d.Present.Value), meter.Some(c.cost(d.Present.Value, grown))
	a.Saving = meter.Some(a.PresentCost.Value - a.Cost.Value)
	if ran := c.grown(d.Ran); len(ran) > 0 {
		a.SavingAsRun = meter.Some(c.cost(d.Present.Value, ran) - c.cost(commit, ran))
	}
	if loss := -a.SavingAsRun.Value; loss > 0 && a.Saving.Value > 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("The saving needs a fleet that is sized to demand. With the GPUs that ran, this advice would have cost %s more.",
			strings.TrimSuffix(readable("loss_usd", money(loss)), ".00")))
	}
	return a
}

// grown returns hourly GPUs after growth, in order of size.
func (c Commitment) grown(hourly []float64) []float64 {
	sorted := slices.Sorted(slices.Values(hourly))
	for i := range sorted {
		sorted[i] *= cmp.Or(c.Growth, 1)
	}
	return sorted
}

// cost pays for the committed GPUs in every hour, and for the rest on demand.
func (c Commitment) cost(committed float64, hourly []float64) meter.USD {
	return priced(committed*float64(len(hourly)), c.CommittedRate) + priced(hoursAbove(committed, hourly), c.OnDemandRate)
}

func hoursAbove(committed float64, hourly []float64) (hours float64) {
	for _, gpus := range hourly {
		hours += max(0, gpus-committed)
	}
	return hours
}

// quantile interpolates linearly between sorted values.
func quantile(sorted []float64, q float64) float64 {
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + fraction*(sorted[above]-sorted[below])
}

// priced rounds hours to a millionth, so that a float's last digit can't show in the money.
func priced(hours float64, rate meter.USD) meter.USD {
	return meter.USD(exact.NewFromFloat(hours).Round(6).Mul(exact.NewFromInt(int64(rate))).Round(0).IntPart())
}

// totalAdvice adds up what is known of each figure.
func totalAdvice(all []Advice) (total Advice) {
	for _, a := range all {
		total.Hours = max(total.Hours, a.Hours)
		addKnown(&total.CommitGPUs, a.CommitGPUs)
		addKnown(&total.PresentGPUs, a.PresentGPUs)
		addKnown(&total.ChangeGPUs, a.ChangeGPUs)
		addKnown(&total.Cost, a.Cost)
		addKnown(&total.PresentCost, a.PresentCost)
		addKnown(&total.Saving, a.Saving)
		addKnown(&total.SavingAsRun, a.SavingAsRun)
		addKnown(&total.OnDemandHours, a.OnDemandHours)
		addKnown(&total.Premium, a.Premium)
		for _, warning := range a.Warnings {
			if !slices.Contains(total.Warnings, warning) {
				total.Warnings = append(total.Warnings, warning)
			}
		}
	}
	return total
}

func addKnown[T float64 | meter.USD](sum *meter.Opt[T], part meter.Opt[T]) {
	sum.Value, sum.Known = sum.Value+part.Value, sum.Known || part.Known
}
