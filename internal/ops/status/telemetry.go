package status

// TelemetrySource is where a replica's busy time comes from.
type TelemetrySource string

// Without device samples, it is estimated as the time with requests in flight.
const (
	FromDCGM     TelemetrySource = "dcgm"
	FromRequests TelemetrySource = "requests"
)

// Telemetry is how busy a self-hosted replica is.
type Telemetry struct {
	Source  TelemetrySource `json:"source"`
	Field   string          `json:"field,omitempty"` // DCGM's, that Busy is from
	GPUType string          `json:"gpu_type,omitempty"`
	GPUs    float64         `json:"gpus,omitempty"`
	// Shares from 0 to 1, or nil if not known.
	Busy      *float64 `json:"busy"`
	Bandwidth *float64 `json:"bandwidth"`
	Problem   string   `json:"problem,omitempty"` // with its exporter
}
