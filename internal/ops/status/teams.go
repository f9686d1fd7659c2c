package status

import (
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// Team is what a team may use, and what it has left.
type Team struct {
	Name   string  `json:"name"`
	Limits Limits  `json:"limits"`
	Budget *Budget `json:"budget"` // nil if it has none
	// Sharing is empty without Redis, and for a team with no limits and no budget.
	Sharing Sharing `json:"sharing,omitempty"`
}

// Sharing says whether a team's figures are those of all gateways.
type Sharing string

// While Redis is down a gateway goes on alone with its share, or refuses the team's requests.
const (
	Shared   Sharing = "shared"
	Alone    Sharing = "alone"
	Refusing Sharing = "refusing"
)

// Limits are a team's limits. Each is nil if it is not set.
type Limits struct {
	RequestsPerMinute *Limit `json:"requests_per_minute"`
	TokensPerMinute   *Limit `json:"tokens_per_minute"`
	Concurrency       *Limit `json:"concurrency"`
}

// Limit is one limit, and how much of it could be used now.
type Limit struct {
	Limit     int64 `json:"limit"`
	Remaining int64 `json:"remaining"`
}

// Budget is a team's budget in its present period.
type Budget struct {
	USD       meter.USD `json:"usd"`
	Per       string    `json:"per"`
	WhenSpent string    `json:"when_spent"`
	From      time.Time `json:"from"`
	Resets    time.Time `json:"resets"`
	Spent     meter.USD `json:"spent_usd"`
	Held      meter.USD `json:"held_usd"`      // for open requests
	Remaining meter.USD `json:"remaining_usd"` // not counting holds
	// Counted is false while the ledger has not said what was spent earlier in the period.
	Counted bool `json:"counted"`
}

// Key describes an API key.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"` // as records have it
	Team      string    `json:"team"`
	Source    string    `json:"source"` // config or api
	State     string    `json:"state"`  // active, expired, revoked or no_team
	Created   time.Time `json:"created,omitzero"`
	CreatedBy string    `json:"created_by,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Revoked   time.Time `json:"revoked,omitzero"`
	RevokedBy string    `json:"revoked_by,omitempty"`
	// Secret is only in the reply that makes the key.
	Secret string `json:"key,omitempty"`
}
