package upstream

import (
	"context"
	"sync/atomic"
)

// Tether ends calls, one at a time, when a context ends. It registers with the
// context once, where each call would otherwise do so.
type Tether struct {
	ctx  context.Context
	stop func() bool
	held atomic.Pointer[conn]
}

// NewTether returns a Tether, which must be closed unless ctx is sure to end.
func NewTether(ctx context.Context) *Tether {
	t := &Tether{ctx: ctx}
	t.stop = context.AfterFunc(ctx, t.pull)
	return t
}

// Close lets go of the context.
func (t *Tether) Close() { t.stop() }

func (t *Tether) pull() {
	if held := t.held.Swap(nil); held != nil {
		held.abort()
	}
}

func (t *Tether) hold(c *conn) {
	if t.held.Store(c); t.ctx.Err() != nil {
		t.pull()
	}
}

// letGo reports whether the connection is unharmed.
func (t *Tether) letGo() bool { return t.held.Swap(nil) != nil }
