package quota

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/policy"
)

const (
	// mostWaiting bounds the requests that one team can have waiting.
	mostWaiting = 4096
	// longestStandstill is how long a list may go without moving before its requests give up.
	longestStandstill = 10 * time.Second
	// longestStall is how long a stream may wait for its hold to grow, if no other stream is waiting too.
	longestStall = time.Second

	// The first request in the list tries often, because time or another gateway may
	// have freed something. The others try now and then, in case they need less than it does.
	firstTriesEvery, othersTryEvery = 25 * time.Millisecond, time.Second

	// A request accepts a cap once it has waited for capAfter and an answer has ended
	// meanwhile, which shows how long today's answers are. If none ends, it accepts
	// one after capAnywayAfter. For cappingLasts after that, new requests accept one at once.
	capAfter, capAnywayAfter, cappingLasts = time.Second, 3 * time.Second, 5 * time.Second
)

// waitList is where a team's requests wait on one gateway, in order, while what they
// need is only held by the team's other requests. It is safe for concurrent use.
type waitList struct {
	clock clock.Clock
	first chan struct{} // is full while a request is first in the list
	freed chan struct{} // tells that request that a hold has been settled

	waiting, stalled atomic.Int32
	spent            atomic.Int64 // the team's spending, as last seen
	// These are Unix nanoseconds.
	lastSettled, lastMoved, lastCapped atomic.Int64
}

func newWaitList(c clock.Clock) *waitList {
	return &waitList{clock: c, first: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
}

// contention describes the list to a request that has just arrived.
func (l *waitList) contention(now time.Time) policy.Contention {
	return policy.Contention{Waiting: int(l.waiting.Load()), AcceptCap: now.UnixNano()-l.lastCapped.Load() < int64(cappingLasts)}
}

// noteCap says that a request has accepted a cap.
func (l *waitList) noteCap(now time.Time) { l.lastCapped.Store(now.UnixNano()) }

// noteSettled says that a request has given back its hold.
func (l *waitList) noteSettled() {
	if l.waiting.Load() > 0 {
		now := l.clock.Now().UnixNano()
		l.lastSettled.Store(now)
		l.lastMoved.Store(now)
		select {
		case l.freed <- struct{}{}:
		default:
		}
	}
}

// noteSpent takes in the team's spending. A change shows that a request has ended, perhaps on another gateway.
func (l *waitList) noteSpent(spent money.USD) {
	if before := l.spent.Swap(int64(spent)); before != int64(spent) {
		l.noteSettled()
	}
}

// wait calls try whenever something may have been freed, until it returns true. It
// gives up when ctx ends, after the timeout, or if the list is full or stands still.
func (l *waitList) wait(ctx context.Context, timeout time.Duration, try func(policy.Contention) (done bool)) {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > mostWaiting {
		return
	}
	began := l.clock.Now()
	retry := time.NewTicker(othersTryEvery)
	defer retry.Stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// A channel serves its blocked senders in order. Only the request that is first listens to freed.
	becomeFirst := l.first
	var freed chan struct{}
	for {
		select {
		case becomeFirst <- struct{}{}:
			defer func() { <-l.first }()
			becomeFirst, freed = nil, l.freed
			retry.Reset(firstTriesEvery)
		case <-freed:
		case <-retry.C:
		case <-ctx.Done():
			return
		}
		now := l.clock.Now()
		others, waited := l.contention(now), now.Sub(began)
		others.Waiting--
		answerEnded := l.lastSettled.Load() > began.UnixNano()
		others.AcceptCap = others.AcceptCap || waited >= min(capAnywayAfter, timeout/2) || waited >= capAfter && answerEnded
		if try(others) {
			l.lastMoved.Store(now.UnixNano())
			return
		}
		if waited >= longestStandstill && now.UnixNano()-l.lastMoved.Load() >= int64(longestStandstill) {
			return
		}
	}
}

// stall is wait for a stream that is under way, which goes before all that are in the
// list. It is given how long the stream has stalled so far, and returns the new total.
// A stalled stream's engine runs on unpaid, in real time, so the more streams there are,
// the sooner each gives up.
func (l *waitList) stall(ctx context.Context, before time.Duration, try func() (done bool)) (total time.Duration) {
	l.stalled.Add(1)
	defer l.stalled.Add(-1)
	began := time.Now()
	retry := time.NewTicker(firstTriesEvery / 2)
	defer retry.Stop()
	total = before
	for done := false; !done && total < longestStall/time.Duration(l.stalled.Load()); {
		select {
		case <-retry.C:
		case <-ctx.Done():
			return total
		}
		done = try()
		total = before + time.Since(began)
	}
	return total
}
