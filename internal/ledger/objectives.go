package ledger

import "github.com/sluice-gateway/sluice/internal/ops/slo"

// The shelves about objectives.
var (
	// Targets has each class's as they last were, for a report that has no configuration.
	Targets = Shelf[slo.Targets]{"targets"}
	// BurnAlerts has those that are active, so that a restart does not raise them again.
	BurnAlerts = Shelf[slo.Alert]{"burn_alert"}
)
