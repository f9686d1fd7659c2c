package kv

import (
	"context"
	"encoding/json"
	"maps"
	"sync"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

// Store is a gateway's access to the tables. It reads from the ledger, and holds
// the changes that the ledger has yet to take. It is safe for concurrent use.
type Store struct {
	sqldb.Querier

	mu      sync.Mutex
	pending Changes
}

// NewStore returns a store that reads from db.
func NewStore(db sqldb.Querier) *Store { return &Store{Querier: db, pending: Changes{}} }

// Changes has the latest JSON for each value that has changed.
type Changes map[key]string

type key struct{ kind, id string }

// deleted stands in Changes for the JSON of a value that is to be removed.
const deleted = ""

func (s *Store) add(k key, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[k] = text
}

// Pending returns a copy of the changes that the ledger has yet to take.
func (s *Store) Pending() Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.pending)
}

// Committed forgets changes that the ledger has taken. A value that has changed again since stays pending.
func (s *Store) Committed(changes Changes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.pending, func(k key, text string) bool {
		written, ok := changes[k]
		return ok && written == text
	})
}

// Write makes the changes as part of a transaction.
func (c Changes) Write(ctx context.Context, tx *sqldb.Tx) error {
	if len(c) == 0 {
		return nil
	}
	var deletions, puts [][]any
	for k, text := range c {
		if text == deleted {
			deletions = append(deletions, []any{k.kind, k.id})
		} else {
			puts = append(puts, []any{k.kind, k.id, text})
		}
	}
	if err := raiseVersion(ctx, tx); err != nil {
		return err
	}
	if err := tx.ExecEach(ctx, `DELETE FROM shelves WHERE kind = $1 AND id = $2`, deletions); err != nil {
		return err
	}
	return tx.ExecEach(ctx, upsert, puts)
}

// Changed returns the value that changes put under an id, and reports whether they put one.
func (t Table[T]) Changed(changes Changes, id string) (value T, put bool, err error) {
	text := changes[key{t.kind, id}]
	if text == deleted {
		return value, false, nil
	}
	err = json.Unmarshal([]byte(text), &value)
	return value, true, err
}
