package upstream

import (
	"context"
	"sync/atomic"
)

// Canceller closes the connection of the current call when a context ends. It serves one
// call after another, and registers with the context once where each call would otherwise do so.
type Canceller struct {
	ctx     context.Context
	stop    func() bool
	current atomic.Pointer[conn]
}

// NewCanceller returns a Canceller, which must be closed unless ctx is sure to end.
func NewCanceller(ctx context.Context) *Canceller {
	c := &Canceller{ctx: ctx}
	c.stop = context.AfterFunc(ctx, c.cancel)
	return c
}

// Close stops watching the context.
func (c *Canceller) Close() { c.stop() }

func (c *Canceller) cancel() {
	if current := c.current.Swap(nil); current != nil {
		current.abort()
	}
}

func (c *Canceller) attach(to *conn) {
	c.current.Store(to)
	if c.ctx.Err() != nil {
		c.cancel()
	}
}

// detach reports whether the connection is still open.
func (c *Canceller) detach() bool { return c.current.Swap(nil) != nil }
