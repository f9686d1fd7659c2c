package supervise

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// Tally counts the panics that are logged. Every part of a gateway already has
// the gateway's logger, so none needs to be given a counter. The zero value is ready.
type Tally struct {
	mu     sync.Mutex
	byTask map[string]Failing
}

// Failing is a task that has panicked.
type Failing struct {
	Task   string    `json:"task"`
	Panics int64     `json:"panics"`
	Last   time.Time `json:"last"`
	Error  string    `json:"error"` // of the last panic
}

// Watch returns a handler that counts panics, and passes every record on to next.
func (t *Tally) Watch(next slog.Handler) slog.Handler { return watcher{next, t} }

// Tasks lists those that have panicked, by name.
func (t *Tally) Tasks() []Failing {
	t.mu.Lock()
	defer t.mu.Unlock()
	tasks := []Failing{}
	for _, name := range slices.Sorted(maps.Keys(t.byTask)) {
		tasks = append(tasks, t.byTask[name])
	}
	return tasks
}

func (t *Tally) count(p *PanicError, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTask == nil {
		t.byTask = map[string]Failing{}
	}
	t.byTask[p.Task] = Failing{Task: p.Task, Panics: t.byTask[p.Task].Panics + 1, Last: at.UTC(), Error: p.Value}
}

type watcher struct {
	slog.Handler
	tally *Tally
}

func (w watcher) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == panicMessage {
		record.Attrs(func(attr slog.Attr) bool {
			if p, ok := attr.Value.Any().(*PanicError); ok {
				w.tally.count(p, record.Time)
			}
			return true
		})
	}
	return w.Handler.Handle(ctx, record)
}

func (w watcher) WithAttrs(attrs []slog.Attr) slog.Handler {
	return watcher{w.Handler.WithAttrs(attrs), w.tally}
}

func (w watcher) WithGroup(name string) slog.Handler {
	return watcher{w.Handler.WithGroup(name), w.tally}
}
