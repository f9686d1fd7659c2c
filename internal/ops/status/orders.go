package status

import "github.com/sluice-gateway/sluice/policy"

// Ended is the reply to DELETE /api/v1/degrade.
type Ended struct {
	Model
	Order policy.Order `json:"ended"`
}
