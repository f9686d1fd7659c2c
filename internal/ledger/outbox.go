package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// outbox has the audit entries that editors have written, until a gateway takes them. An editor
// can be another process, which knows neither the gateway's log nor its webhooks.
var outbox = Shelf[audit.Entry]{"outbox"}

// TakeEditorsEntries removes and returns the entries that no gateway has announced yet, oldest first.
// Of several gateways, only one gets each.
func (s *Store) TakeEditorsEntries(ctx context.Context) ([]audit.Entry, error) {
	// Looking first spares the writer's lock while there is nothing to take.
	if waiting, err := outbox.All(ctx, s.Reader()); err != nil || len(waiting) == 0 {
		return nil, err
	}
	texts, err := column[string](ctx, s.writer.db, `DELETE FROM shelves WHERE kind = $1 RETURNING json`, outbox.kind)
	if err != nil {
		return nil, fmt.Errorf("take from the outbox: %w", err)
	}
	entries := make([]audit.Entry, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &entries[i]); err != nil {
			return nil, fmt.Errorf("take from the outbox: %w", err)
		}
	}
	slices.SortFunc(entries, func(a, b audit.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	return entries, nil
}
