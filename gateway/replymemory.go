package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
)

const (
	// longestMemoryWait is how long a reply waits for others to be read. Its backend's work is done, and worth a wait.
	longestMemoryWait = 15 * time.Second
	memoryPoll        = 5 * time.Millisecond
)

var errNoReplyMemory = errors.New("no memory for the reply")

// holdReplyMemory changes how many bytes of the reply are counted, and waits for memory if that is more.
func (x *exchange) holdReplyMemory(size int) error {
	return x.awaitMemory(func() bool { return x.replyMemory.Resize(size) })
}

// awaitMemory polls, which leaves requests with small bodies no waiters to wake.
func (x *exchange) awaitMemory(take func() bool) error {
	if x.replyMemory == (bodymem.Reply{}) {
		x.replyMemory = x.g.bodies.Reply(x.caller.Team.Name, x.cfg.Limits.BodyMemory)
	}
	for began := time.Now(); !take(); {
		if x.seat.Endpoint != nil && !x.record.Stream {
			x.seat.Vacate()
		}
		if time.Since(began) > min(longestMemoryWait, x.cfg.Timeouts.Idle) {
			return errNoReplyMemory
		}
		if !clock.Sleep(x.client.Context(), memoryPoll) {
			return context.Cause(x.client.Context())
		}
	}
	return nil
}
