package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/policy"
)

// Shelf is one kind of thing that must outlast a restart, kept as JSON by id.
type Shelf[T any] struct{ kind string }

// The shelves. Their kinds and their values' JSON are part of the stored format.
var (
	Secrets       = Shelf[Secret]{"secret"}
	Orders        = Shelf[policy.Order]{"order"}
	VolatileLines = Shelf[cache.VolatileLine]{"volatile_line"}
)

// All returns what is on the shelf, by id.
func (s Shelf[T]) All(ctx context.Context, r *Reader) (map[string]T, error) {
	return s.read(ctx, r.db)
}

func (s Shelf[T]) read(ctx context.Context, q querier) (map[string]T, error) {
	rows, err := q.QueryContext(ctx, `SELECT id, json FROM shelves WHERE kind = $1`, s.kind)
	if err != nil {
		return nil, fmt.Errorf("read each %s: %w", s.kind, err)
	}
	defer rows.Close()
	all := map[string]T{}
	for rows.Next() {
		var id, text string
		var value T
		if err := rows.Scan(&id, &text); err != nil {
			return nil, fmt.Errorf("read each %s: %w", s.kind, err)
		}
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return nil, fmt.Errorf("read the %s %s: %w", s.kind, id, err)
		}
		all[id] = value
	}
	return all, rows.Err()
}

// Put stores a value in the background, trying until it succeeds. It does not block.
func (s Shelf[T]) Put(store *Store, id string, value T) {
	text, _ := json.Marshal(value) // the shelves' types always encode
	store.unshelved.add(shelfKey{s.kind, id}, string(text))
}

// Delete removes a value, as Put stores one.
func (s Shelf[T]) Delete(store *Store, id string) { store.unshelved.add(shelfKey{s.kind, id}, "") }

// Settle waits until all that has been put on a shelf or in the audit log so far is on disk.
func (s *Store) Settle(ctx context.Context) error {
	u := &s.unshelved
	u.mu.Lock()
	stored := make(chan struct{})
	u.waiting = append(u.waiting, stored)
	u.mu.Unlock()
	select {
	case s.hurry <- struct{}{}:
	default:
	}
	select {
	case <-stored:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the ledger has not stored it yet: %w", ctx.Err())
	}
}

type shelfKey struct{ kind, id string }

// unshelved is the changes that the ledger has yet to take. Only the last for each key is kept.
type unshelved struct {
	mu      sync.Mutex
	changes map[shelfKey]string // "" deletes
	waiting []chan struct{}

	entries        []audit.Entry
	droppedEntries int64
}

func (u *unshelved) add(key shelfKey, text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.changes == nil {
		u.changes = map[shelfKey]string{}
	}
	u.changes[key] = text
}

// flush hands the changes to write, and forgets those that it has stored.
func (u *unshelved) flush(write func(map[shelfKey]string, []audit.Entry) error) error {
	u.mu.Lock()
	changes, entries, served := maps.Clone(u.changes), u.entries, len(u.waiting)
	u.mu.Unlock()
	if err := write(changes, entries); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.changes, func(key shelfKey, text string) bool {
		written, ok := changes[key]
		return ok && written == text
	})
	u.entries = slices.Clone(u.entries[len(entries):])
	for _, stored := range u.waiting[:served] {
		close(stored)
	}
	u.waiting = u.waiting[served:]
	return nil
}

// unstoredEntries returns the audit entries that wait, and how many found no room to.
func (u *unshelved) unstoredEntries() (waiting []audit.Entry, dropped int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.entries, u.droppedEntries
}
