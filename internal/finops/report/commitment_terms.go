package report

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// CommitmentParameters are those that [Request.ReadCommitment] reads.
var CommitmentParameters = []string{"committed_rate", "on_demand_rate", "growth", "committed_gpus", "target_utilisation"}

// ReadCommitment overrides the terms that some parameters give.
func (req *Request) ReadCommitment(params url.Values) (err error) {
	rate := func(name string, into *meter.USD) {
		if text := params.Get(name); text != "" && err == nil {
			if *into, err = meter.ParseUSD(strings.TrimPrefix(text, "$")); err != nil {
				err = mistake("%s: %v", name, err)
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
			err = mistake("%s: %q is not a number from %g to %g, such as %s", name, text, least, most, example)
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
		return mistake("the commitment report needs --committed-rate and --on-demand-rate, in dollars for a GPU-hour, or else fleet.committed_rate and fleet.on_demand_rate")
	case c.CommittedRate > c.OnDemandRate:
		return mistake("the committed rate (%s) is above the on-demand rate (%s), so no commitment pays off; are they swapped?", c.CommittedRate, c.OnDemandRate)
	}
	return nil
}

// mostDollars is well within what a sum of [meter.USD] holds.
const mostDollars = 4e9

// AdviseAll advises on each type of GPU, once the terms have passed Check.
func (c Commitment) AdviseAll(all []Demand) ([]Advice, error) {
	if c.Present.Known && len(all) > 1 {
		return nil, mistake("--committed-gpus is for one type of GPU, and there are %d", len(all))
	}
	var advice []Advice
	var mostHours float64
	for _, d := range all {
		if c.Present.Known {
			d.Present = c.Present
			if !d.OnDemandHours.Known && len(d.Hourly) > 0 {
				d.OnDemandHours = meter.Some(hoursAbove(d.Present.Value, d.Hourly))
			}
		}
		peak := slices.Max(slices.Concat([]float64{0}, d.Hourly, d.Ran)) * cmp.Or(c.Growth, 1)
		mostHours += max(max(peak, d.Present.Value)*float64(len(d.Hourly)), d.OnDemandHours.Value)
		if mostHours*float64(c.OnDemandRate)/1e9 > mostDollars {
			return nil, mistake("that demand at those rates comes to billions of dollars: the rates are for one GPU for one hour")
		}
		advice = append(advice, c.advise(d))
	}
	return advice, nil
}
