package status

import (
	"time"

	"github.com/sluice-gateway/sluice/policy"
)

// Lookup is the state of a DNS name that stands for many replicas or exporters.
type Lookup struct {
	Name      string    `json:"name"`
	Addresses int       `json:"addresses"` // in the last answer
	Answered  time.Time `json:"answered,omitzero"`
	Problem   string    `json:"problem,omitempty"` // why the last lookup had no answer
}

// Drained is the reply to PUT /api/v1/drain.
type Drained struct {
	policy.Drain
	InFlight int `json:"in_flight"`
	// Unserved lists the replica's models that now have no usable replica.
	Unserved []string `json:"unserved"`
}

// Backend is a replica as one model uses it. Its load is over all its models.
type Backend struct {
	Name           string   `json:"name"`
	URL            string   `json:"url"`
	Engine         string   `json:"engine"`
	Model          string   `json:"model"`
	Healthy        bool     `json:"healthy"`
	Breaker        string   `json:"breaker"`
	InFlight       int      `json:"in_flight"`
	MaxConcurrency int      `json:"max_concurrency,omitempty"`
	PendingTokens  int      `json:"pending_tokens"`
	ReportsCache   bool     `json:"reports_cache"`
	Problems       []string `json:"problems"`

	// Isolation says for each route what keeps teams' cached prompts apart: salt, marker or shared.
	Isolation map[string]string `json:"isolation,omitempty"`

	ChatTemplate *ChatTemplate `json:"chat_template"` // nil until it has been probed

	Drain *policy.Drain `json:"drain"` // nil unless it is drained

	Classes       []string `json:"classes,omitempty"` // if set, the only classes that it serves
	Concurrency   int      `json:"seats,omitempty"`   // its limit on concurrency, configured or learned
	ContextLength int      `json:"context_length,omitempty"`
	// KVTokens is the size that its prefix cache is taken to have, of which
	// IndexedTokens hold what the gateway has sent.
	KVTokens      int            `json:"kv_tokens"`
	IndexedTokens int            `json:"indexed_tokens"`
	Metrics       *EngineMetrics `json:"engine_metrics"` // nil if it gives none
	Telemetry     *Telemetry     `json:"telemetry"`      // nil for a hosted provider
}

// ChatTemplate is what a probe last found of a backend's chat template. Only Summary is set if it is not known.
type ChatTemplate struct {
	Tools       string `json:"tools,omitempty"`        // before_system, after_system or omitted
	LaterSystem string `json:"later_system,omitempty"` // in_place, before_tools, as_user, hoisted, dropped or refused
	Summary     string `json:"summary"`
}

// Layout is what the chat templates of a model's backends have in common.
type Layout struct {
	ToolsFirst    bool `json:"tools_first"`
	SystemInPlace bool `json:"system_in_place"`
}

// EngineMetrics is what an engine last said of itself. What it leaves out is 0.
type EngineMetrics struct {
	Running  int     `json:"running"`
	Waiting  int     `json:"waiting"`
	KVTokens int     `json:"kv_tokens"`
	KVUsage  float64 `json:"kv_usage"`
	HitRate  float64 `json:"hit_rate"`
}

// TelemetrySource is where a replica's busy time comes from.
type TelemetrySource string

// Without samples from the devices, busy time is estimated as the time with requests in flight.
const (
	FromDCGM     TelemetrySource = "dcgm"
	FromRequests TelemetrySource = "requests"
)

// Telemetry is how busy a self-hosted replica is.
type Telemetry struct {
	Source  TelemetrySource `json:"source"`
	Field   string          `json:"field,omitempty"` // the DCGM field that Busy comes from
	GPUType string          `json:"gpu_type,omitempty"`
	GPUs    float64         `json:"gpus,omitempty"`
	// Busy and Bandwidth are shares from 0 to 1, or nil if they are not known.
	Busy      *float64 `json:"busy"`
	Bandwidth *float64 `json:"bandwidth"`
	Problem   string   `json:"problem,omitempty"` // what is wrong with its exporter
}
