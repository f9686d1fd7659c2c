package ledger

import (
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

// ReplicaHour is what one self-hosted replica did in one UTC hour. Its times
// are the replica's own: times GPUs, they are GPU time.
type ReplicaHour struct {
	Start   time.Time `json:"start"`
	Backend string    `json:"backend"` // as in records
	Models  []string  `json:"models"`  // that it served, sorted

	// Covered is when it was watched. In a shared ledger, time that is covered twice counts once.
	Covered Coverage `json:"covered,omitempty"`

	// From its gpu settings, and zero without them.
	GPUType    string     `json:"gpu_type,omitempty"`
	GPUs       float64    `json:"gpus,omitempty"` // a MIG slice is a fraction
	Purchase   Purchase   `json:"purchase,omitempty"`
	PerGPUHour *meter.USD `json:"usd_per_gpu_hour,omitempty"`
	PeakGBs    float64    `json:"peak_gb_per_s,omitempty"` // of one whole GPU
	// PriceIsEstimate says that PerGPUHour never counts as billed. Format 1 lacks it.
	PriceIsEstimate bool `json:"price_is_estimate,omitempty"`

	Allocated time.Duration `json:"allocated"`  // for which it was configured and a gateway ran
	InService time.Duration `json:"in_service"` // the part of that for which it was healthy

	Busy      Gauge `json:"busy"`      // from device samples
	Worked    Gauge `json:"worked"`    // whether it had work, over the allocated time that Busy does not cover
	Bandwidth Gauge `json:"bandwidth"` // the share of its memory's peak
	KVUse     Gauge `json:"kv_use"`

	// What a token of each kind cost it, as measured; zero if not known.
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
