package policy

import "time"

// Drain is an operator's latest decision on whether a replica gets new requests.
// Restoring one is a Drain too, so that of any two the later can win.
type Drain struct {
	Backend string    `json:"backend"` // the replica's name
	Drained bool      `json:"drained"`
	Changed time.Time `json:"changed,omitzero"`
	By      string    `json:"by,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}
