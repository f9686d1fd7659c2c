package ledger

import (
	"context"
	"fmt"

	"github.com/sluice-gateway/sluice/policy"
)

// The shelves of the teams: keys by their digest, and budgets' alerts by team.
var (
	Keys         = Shelf[policy.Key]{"key"}
	BudgetAlerts = Shelf[policy.Alerted]{"budget_alert"}
)

// CatchUp waits until the ledger has every record appended so far, an earlier
// run's too. It returns an error if the ledger would not take them.
func (s *Store) CatchUp(ctx context.Context) error {
	// A turn of the loop does the shelves and then the journal, so a whole
	// drain lies between two settlings.
	for range 2 {
		if err := s.Settle(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ingestErr != nil {
		return fmt.Errorf("move the journal into the ledger: %w", s.ingestErr)
	}
	return nil
}
