package gateway

import (
	"context"
	"errors"
	"time"
)

const (
	// longestMemoryWait is how long a reply waits for others to be read. Its backend's work is done, and worth a wait.
	longestMemoryWait = 15 * time.Second
	memoryPoll        = 5 * time.Millisecond
	// replyShare is the part of the memory beyond which a team's replies wait for its earlier ones.
	replyShare = 4
)

var errNoReplyMemory = errors.New("no memory for the reply")

// replyTurn is a team's one turn to read a large reply. The zero replyTurn has ended.
type replyTurn struct{ of *teamMemory }

func (t *replyTurn) end() {
	if t.of != nil {
		t.of.reading.Store(false)
		t.of = nil
	}
}

// awaitReplyTurn waits until the team's clients have read enough of their replies for it to have another.
func (x *exchange) awaitReplyTurn() (*replyTurn, error) {
	team := x.g.bodies.of(x.caller.Team.Name)
	return &replyTurn{team}, x.awaitMemory(func() bool {
		return team.replies.Load() < int64(x.cfg.Limits.BodyMemory/replyShare) && team.reading.CompareAndSwap(false, true)
	})
}

// holdReplyMemory changes how many bytes of the reply are counted, and waits for room if that is more.
func (x *exchange) holdReplyMemory(size int) error {
	held := &x.replyMemory
	if held.team == nil {
		*held = x.g.bodies.leaseFor(x.caller.Team.Name)
	}
	more := max(size, 0) - held.bytes
	if more <= 0 {
		held.add(more)
	} else if err := x.awaitMemory(func() bool { return held.grow(more, x.cfg.Limits.BodyMemory) }); err != nil {
		return err
	}
	held.team.replies.Add(int64(more))
	return nil
}

func (x *exchange) freeReplyMemory() {
	if x.replyMemory.bytes > 0 {
		_ = x.holdReplyMemory(0) // less always fits
	}
}

// awaitMemory polls, which leaves requests with small bodies no waiters to wake.
func (x *exchange) awaitMemory(take func() bool) error {
	for began := time.Now(); !take(); {
		if x.seat.member != nil && !x.record.Stream {
			x.g.dispatcher.vacate(&x.seat)
		}
		if time.Since(began) > min(longestMemoryWait, x.cfg.Timeouts.Idle) {
			return errNoReplyMemory
		}
		if !sleep(x.client.ctx, memoryPoll, nil) {
			return context.Cause(x.client.ctx)
		}
	}
	return nil
}
