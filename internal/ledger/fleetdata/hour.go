// Package fleetdata stores what the ledger knows of the GPUs: the hours that
// gateways have watched each replica, and the bills, weekly figures and releases
// that operators have imported. The package finops/fleet works out costs from them.
//
// Storing the same thing twice counts it once. Time that several gateways have
// watched is not added up, and a corrected import replaces the earlier one.
package fleetdata

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// Purchase is how GPU hours were bought.
type Purchase string

// The ways to buy them.
const (
	Committed Purchase = "committed"
	OnDemand  Purchase = "on-demand"
	Spot      Purchase = "spot"
)

// ReplicaHour is what one self-hosted replica did in one UTC hour. Its durations
// are the replica's own. Multiplied by GPUs, they give GPU time.
type ReplicaHour struct {
	Start   time.Time `json:"start"`
	Backend string    `json:"backend"` // as in records
	Models  []string  `json:"models"`  // the models that it served, sorted

	// Covered is when a gateway watched it. In a shared ledger, time that is covered twice counts once.
	Covered Coverage `json:"covered,omitempty"`

	// These come from the replica's gpu settings, and are zero without them.
	GPUType    string     `json:"gpu_type,omitempty"`
	GPUs       float64    `json:"gpus,omitempty"` // a MIG slice is a fraction
	Purchase   Purchase   `json:"purchase,omitempty"`
	PerGPUHour *meter.USD `json:"usd_per_gpu_hour,omitempty"`
	PeakGBs    float64    `json:"peak_gb_per_s,omitempty"` // of one whole GPU
	// PriceIsEstimate says that PerGPUHour never counts as billed. Format 1 lacks it.
	PriceIsEstimate bool `json:"price_is_estimate,omitempty"`

	Allocated time.Duration `json:"allocated"`  // how long it was configured while a gateway ran
	InService time.Duration `json:"in_service"` // the part of Allocated in which it was healthy

	Busy      Gauge `json:"busy"`      // from device samples
	Worked    Gauge `json:"worked"`    // whether it had work, over the allocated time that Busy does not cover
	Bandwidth Gauge `json:"bandwidth"` // the share of its memory's peak
	KVUse     Gauge `json:"kv_use"`

	// The measured time for a token of each kind, or zero if it is not known.
	PrefillPerToken time.Duration `json:"prefill_per_token,omitempty"`
	DecodePerToken  time.Duration `json:"decode_per_token,omitempty"`
	// Timed is the time with work over which those two were measured.
	Timed time.Duration `json:"timed,omitempty"`
}

// Gauge is a share from 0 to 1 summed over time: its mean is Used ÷ Seen.
type Gauge struct {
	Seen time.Duration `json:"seen"`
	Used time.Duration `json:"used"`
}

// Plus joins a later part of the same hour. Where the settings differ, GPUs and
// PerGPUHour become the means that keep the hour's GPU time and cost what they
// were; the type and the purchase are the later ones.
func (h ReplicaHour) Plus(later ReplicaHour) ReplicaHour {
	gpuTime, laterGPUTime := h.GPUs*h.Allocated.Seconds(), later.GPUs*later.Allocated.Seconds()
	sum := ReplicaHour{
		Start: h.Start, Backend: h.Backend, Covered: h.Covered.with(later.Covered),
		Models: slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Models, later.Models)))),

		GPUType:  cmp.Or(later.GPUType, h.GPUType),
		GPUs:     mean(h.GPUs, h.Allocated.Seconds(), later.GPUs, later.Allocated.Seconds()),
		Purchase: cmp.Or(later.Purchase, h.Purchase),
		PeakGBs:  cmp.Or(later.PeakGBs, h.PeakGBs),

		PriceIsEstimate: h.PriceIsEstimate || later.PriceIsEstimate,

		Allocated: h.Allocated + later.Allocated,
		InService: h.InService + later.InService,
		Busy:      h.Busy.joined(later.Busy),
		Worked:    h.Worked.joined(later.Worked),
		Bandwidth: h.Bandwidth.joined(later.Bandwidth),
		KVUse:     h.KVUse.joined(later.KVUse),

		PrefillPerToken: meanPace(h.PrefillPerToken, h.Timed, later.PrefillPerToken, later.Timed),
		DecodePerToken:  meanPace(h.DecodePerToken, h.Timed, later.DecodePerToken, later.Timed),
		Timed:           h.Timed + later.Timed,
	}
	if h.PerGPUHour != nil || later.PerGPUHour != nil {
		sum.PerGPUHour = new(meter.USD(math.Round(mean(h.priceOrZero(), gpuTime, later.priceOrZero(), laterGPUTime))))
	}
	return sum
}

func (h ReplicaHour) priceOrZero() float64 {
	if h.PerGPUHour == nil {
		return 0
	}
	return float64(*h.PerGPUHour)
}

func (g Gauge) joined(other Gauge) Gauge { return Gauge{g.Seen + other.Seen, g.Used + other.Used} }

// mean returns a weighted mean. It is exact for equal values, so a setting that never changes never drifts.
func mean(a, weightOfA, b, weightOfB float64) float64 {
	if weightOfA == 0 {
		return b
	}
	return a + (b-a)*weightOfB/(weightOfA+weightOfB)
}

// meanPace returns all the time over all the tokens, given the time for a token in each of two periods.
func meanPace(a, lengthOfA, b, lengthOfB time.Duration) time.Duration {
	if a == 0 || b == 0 || lengthOfA+lengthOfB == 0 {
		return cmp.Or(b, a)
	}
	tokens := float64(lengthOfA)/float64(a) + float64(lengthOfB)/float64(b)
	return time.Duration(math.Round(float64(lengthOfA+lengthOfB) / tokens))
}

// maxJitter is the widest gap between two samples that still counts as no gap.
const maxJitter = 10 * time.Millisecond

// Coverage is the parts of an hour that have been counted, in order and without overlap.
// Each is a start and an end, measured from the start of the hour.
type Coverage [][2]time.Duration

func (c Coverage) length() (sum time.Duration) {
	for _, part := range c {
		sum += part[1] - part[0]
	}
	return sum
}

func (c Coverage) with(other Coverage) (joined Coverage) {
	all := slices.Concat(c, other)
	slices.SortFunc(all, func(a, b [2]time.Duration) int { return cmp.Compare(a[0], b[0]) })
	for _, part := range all {
		if n := len(joined); n > 0 && part[0] <= joined[n-1][1]+maxJitter {
			joined[n-1][1] = max(joined[n-1][1], part[1])
		} else {
			joined = append(joined, part)
		}
	}
	return joined
}

func (c Coverage) overlap(other Coverage) (sum time.Duration) {
	for _, a := range c {
		for _, b := range other {
			sum += max(0, min(a[1], b[1])-max(a[0], b[0]))
		}
	}
	return sum
}

// beyond returns the share of a part of an hour that has not been counted yet.
// Its gauges are taken to have been steady, which over a few seconds they nearly are.
func (h ReplicaHour) beyond(counted Coverage) ReplicaHour {
	repeated := h.Covered.overlap(counted)
	if repeated == 0 {
		return h
	}
	share := 1 - float64(repeated)/float64(h.Covered.length())
	for _, length := range []*time.Duration{
		&h.Allocated, &h.InService, &h.Timed, &h.Busy.Seen, &h.Busy.Used, &h.Worked.Seen, &h.Worked.Used,
		&h.Bandwidth.Seen, &h.Bandwidth.Used, &h.KVUse.Seen, &h.KVUse.Used,
	} {
		*length = time.Duration(math.Round(float64(*length) * share))
	}
	return h
}
