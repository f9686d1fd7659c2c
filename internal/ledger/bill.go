package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// ChargeKind is what a line of a bill is for.
type ChargeKind string

// Only GPU time and unused commitments count as spend. Credits and tax are listed apart.
const (
	GPUTime ChargeKind = "usage"
	Unused  ChargeKind = "unused" // committed hours that were paid for and not used
	Credit  ChargeKind = "credit"
	Tax     ChargeKind = "tax"
)

// BillLine is a charge for GPUs, for some time between Start and End.
type BillLine struct {
	Start     time.Time  `json:"start"`
	End       time.Time  `json:"end"`
	Kind      ChargeKind `json:"kind"`
	Purchase  Purchase   `json:"purchase,omitempty"`
	GPUHours  float64    `json:"gpu_hours"`
	Effective meter.USD  `json:"effective_usd"` // amortised
	Billed    meter.USD  `json:"billed_usd"`
	GPUType   string     `json:"gpu_type,omitempty"`

	// Step is the length of each row, if the line is a run of equal rows.
	Step time.Duration `json:"step,omitempty"`

	// What the bill, or a rule at its import, says that it was for.
	Backend string `json:"backend,omitempty"`
	Model   string `json:"model,omitempty"`
	Team    string `json:"team,omitempty"`
}

// WeekFacts are the scorecard's sums of a week, from elsewhere. Nil is not known.
type WeekFacts struct {
	Week  string `json:"week"` // its first day, as 2026-03-02
	Team  string `json:"team"`
	Model string `json:"model"`

	BusyGPUHours      *float64   `json:"busy_gpu_hours"`
	PaidGPUHours      *float64   `json:"paid_gpu_hours"`
	CommittedGPUHours *float64   `json:"committed_gpu_hours"`
	GPUSpend          *meter.USD `json:"gpu_spend_usd"`
	QualifiedTasks    *int64     `json:"qualified_tasks"`
	GoodReqMinutes    *float64   `json:"good_req_minutes"`
	ReqMinutes        *float64   `json:"req_minutes"`
}

// Release is a model's way from ready to serving.
type Release struct {
	Team  string    `json:"team"`
	Model string    `json:"model"`
	Ready time.Time `json:"ready_at"`
	Live  time.Time `json:"live_at"`
}

// Statements returns every statement, without its lines.
func (r *Reader) Statements(ctx context.Context) ([]Statement, error) {
	return billStatements.Between(ctx, r, time.Time{}, time.Time{})
}
