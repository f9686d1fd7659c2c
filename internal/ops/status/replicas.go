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
