package report

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	exact "github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// minHistoryHours is the history below which advice comes with a warning.
const minHistoryHours = 4 * 7 * 24

// Commitment is the terms on which GPUs can be bought.
type Commitment struct {
	CommittedRate, OnDemandRate meter.USD // for a GPU-hour
	Growth                      float64   // multiplies demand; 0 means 1

	Present meter.Opt[float64] // the GPUs that are committed, if the ledger is not to say
}

// Demand is how many GPUs of one type were needed, and how they were bought.
type Demand struct {
	GPUType string
	Hourly  []float64 // the GPUs that had to be in service, in any order
	// Ran is how many GPUs did run in each of those hours, not counting spot ones. It is empty if the demand came
	// from a file.
	Ran     []float64
	HadSpot bool

	Present       meter.Opt[float64] // GPUs committed
	OnDemandHours meter.Opt[float64] // paid for
}

// Advice is how many GPUs to commit to. Its costs are for the hours of the demand, after growth.
type Advice struct {
	GPUType string
	Hours   int

	CommitGPUs, PresentGPUs, ChangeGPUs meter.Opt[float64]
	Cost, PresentCost, Saving           meter.Opt[meter.USD]
	// SavingAsRun is the saving on the GPUs that really ran. That is all that is saved unless the fleet is resized
	// to its demand.
	SavingAsRun meter.Opt[meter.USD]

	OnDemandHours meter.Opt[float64]
	Premium       meter.Opt[meter.USD] // what those hours cost beyond the committed rate

	Warnings []string

	demand []float64 // after growth, from the quietest hour to the busiest
}

// advise commits each GPU that is needed in a larger share of the hours than CommittedRate ÷ OnDemandRate.
func (c Commitment) advise(d Demand) Advice {
	a := Advice{GPUType: d.GPUType, Hours: len(d.Hourly), PresentGPUs: d.Present, OnDemandHours: d.OnDemandHours}
	if d.OnDemandHours.Known {
		a.Premium = meter.Some(priced(d.OnDemandHours.Value, c.OnDemandRate-c.CommittedRate))
	}
	if a.Hours == 0 {
		a.Warnings = append(a.Warnings, "There is no demand to go by: give backends their gpu settings, or use --demand FILE.")
		return a
	}
	if a.Hours < minHistoryHours {
		a.Warnings = append(a.Warnings, fmt.Sprintf("This is less than four weeks of history (%d of %d hours).", a.Hours, minHistoryHours))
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

// priced multiplies hours by a rate. It first rounds the hours to a millionth, so that a float's error can't show
// in the money.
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

// CommitmentParameters are those that [Request.ReadCommitment] reads.
var CommitmentParameters = []string{"committed_rate", "on_demand_rate", "growth", "committed_gpus", "target_utilisation"}

// ReadCommitment sets the terms of a commitment from the parameters that are present.
func (req *Request) ReadCommitment(params url.Values) (err error) {
	rate := func(name string, into *meter.USD) {
		if text := params.Get(name); text != "" && err == nil {
			if *into, err = meter.ParseUSD(strings.TrimPrefix(text, "$")); err != nil {
				err = requestErrorf("%s: %v", name, err)
			}
		}
	}
	number := func(name string, into *float64, least, most float64, example string) bool {
		text := params.Get(name)
		if text == "" || err != nil {
			return false
		}
		n, parseErr := strconv.ParseFloat(text, 64)
		if within := n >= least && n <= most; parseErr != nil || !within {
			err = requestErrorf("%s: %q is not a number from %g to %g, such as %s", name, text, least, most, example)
		}
		*into = n
		return true
	}
	c := &req.Commitment
	rate("committed_rate", &c.CommittedRate)
	rate("on_demand_rate", &c.OnDemandRate)
	number("growth", &c.Growth, 0.01, 100, "1.2 for a fifth more")
	number("target_utilisation", &req.TargetUtilisation, 0.01, 1, "0.7")
	c.Present.Known = number("committed_gpus", &c.Present.Value, 0, 999_999, "64") || c.Present.Known
	return err
}

// DefaultTo takes the terms that are not set from the fleet's plan.
func (req *Request) DefaultTo(plan finance.Plan) {
	c := &req.Commitment
	c.CommittedRate, c.OnDemandRate = cmp.Or(c.CommittedRate, plan.CommittedRate), cmp.Or(c.OnDemandRate, plan.OnDemandRate)
	req.TargetUtilisation = cmp.Or(req.TargetUtilisation, plan.TargetUtilisation)
}

// Check returns a [RequestError] for terms that can't be advised on.
func (c Commitment) Check() error {
	switch {
	case c.CommittedRate <= 0 || c.OnDemandRate <= 0:
		return requestErrorf("the commitment report needs --committed-rate and --on-demand-rate, in dollars for a GPU-hour, or else fleet.committed_rate and fleet.on_demand_rate")
	case c.CommittedRate > c.OnDemandRate:
		return requestErrorf("the committed rate (%s) is above the on-demand rate (%s), so no commitment pays off; are they swapped?", c.CommittedRate, c.OnDemandRate)
	}
	return nil
}

// maxDollars bounds the cost of a demand, well below where a [meter.USD] would overflow.
const maxDollars = 4e9

// AdviseAll advises on each type of GPU, once the terms have passed Check.
func (c Commitment) AdviseAll(all []Demand) ([]Advice, error) {
	if c.Present.Known && len(all) > 1 {
		return nil, requestErrorf("--committed-gpus is for one type of GPU, and there are %d", len(all))
	}
	var advice []Advice
	var worstHours float64
	for _, d := range all {
		if c.Present.Known {
			d.Present = c.Present
			if !d.OnDemandHours.Known && len(d.Hourly) > 0 {
				d.OnDemandHours = meter.Some(hoursAbove(d.Present.Value, d.Hourly))
			}
		}
		peak := slices.Max(slices.Concat([]float64{0}, d.Hourly, d.Ran)) * cmp.Or(c.Growth, 1)
		worstHours += max(max(peak, d.Present.Value)*float64(len(d.Hourly)), d.OnDemandHours.Value)
		if worstHours*float64(c.OnDemandRate)/1e9 > maxDollars {
			return nil, requestErrorf("that demand at those rates comes to billions of dollars: the rates are for one GPU for one hour")
		}
		advice = append(advice, c.advise(d))
	}
	return advice, nil
}
