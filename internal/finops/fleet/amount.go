package fleet

import (
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/meter"
)

// Amount is some of the fleet's money and time. Times are in GPU hours.
type Amount struct {
	Spend  meter.USD // on GPUs, amortised
	Billed meter.USD // for the same GPUs, as invoiced
	// BySettings is the part of Spend that no bill covers, and that is estimated from the backends' settings.
	BySettings meter.USD

	Network, Storage, Shared meter.USD // configured, and so no part of Spend

	Paid                          float64
	Committed, OnDemand, Unpriced float64 // parts of Paid
	Busy                          float64
	Estimated                     float64 // the part of Busy that no device reported

	// These are about the time in which replicas were sampled. A replica of unknown size counts as one GPU.
	Allocated, Active, Productive float64
	KVSeen, KVUsed                float64
	OutputTokens                  float64

	// These are about the time in which bandwidth was sampled: its cost, and GB/s times hours.
	BandwidthSpend               meter.USD
	PeakBandwidth, UsedBandwidth float64
}

func (a *Amount) money() [7]*meter.USD {
	return [...]*meter.USD{&a.Spend, &a.Billed, &a.BySettings, &a.Network, &a.Storage, &a.Shared, &a.BandwidthSpend}
}

func (a *Amount) measures() [14]*float64 {
	return [...]*float64{
		&a.Paid, &a.Committed, &a.OnDemand, &a.Unpriced, &a.Busy, &a.Estimated, &a.Allocated, &a.Active, &a.Productive,
		&a.KVSeen, &a.KVUsed, &a.OutputTokens, &a.PeakBandwidth, &a.UsedBandwidth,
	}
}

// Add adds other to a.
func (a *Amount) Add(other Amount) {
	money, measures := other.money(), other.measures()
	for i, field := range a.money() {
		*field += *money[i]
	}
	for i, field := range a.measures() {
		*field += *measures[i]
	}
}

// between returns the part of a that lies between two fractions of it. Money is rounded at those two points, so
// adjoining parts from 0 to 1 add up to exactly a.
func (a Amount) between(from, to float64) Amount {
	for _, field := range a.money() {
		if *field != 0 {
			*field = finance.Scale(*field, to) - finance.Scale(*field, from)
		}
	}
	for _, field := range a.measures() {
		*field *= to - from
	}
	return a
}

// split divides all of an amount by n weights, and calls give with each part. If no weight is above zero it gives
// nothing, and reports false.
func (a Amount) split(n int, weight func(i int) float64, give func(i int, part Amount)) bool {
	var total, sum float64
	for i := range n {
		total += weight(i)
	}
	for i := range n {
		if w := weight(i); w > 0 {
			give(i, a.between(sum/total, (sum+w)/total))
			sum += w
		}
	}
	return total > 0
}

// Priced reports whether Spend is known, as opposed to being zero because there was no price.
func (a *Amount) Priced() bool { return a.Spend != 0 || a.Paid > a.Unpriced }

// AllEstimated reports whether there is spend, and none of it is on a bill.
func (a *Amount) AllEstimated() bool { return a.Billed == 0 && a.Spend != 0 && a.Spend == a.BySettings }

// Overhead returns the costs beside the GPUs.
func (a *Amount) Overhead() meter.USD { return a.Network + a.Storage + a.Shared }

// fraction returns part ÷ whole, limited to the range 0 to 1. It is 0 if whole is not positive.
func fraction[N ~int64 | ~float64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return max(0, min(float64(part)/float64(whole), 1))
}
