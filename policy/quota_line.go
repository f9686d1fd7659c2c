package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/money"
)

const (
	// longestLine bounds the requests that one team can have waiting.
	longestLine = 4096
	// standstill is how long a line may go without moving before its requests give up.
	standstill = 10 * time.Second

	// mostStall is how long a stream may wait to grow, if no other does.
	mostStall = time.Second

	// The head of a line looks this often for room that time or another gateway has
	// made, and the others this often, in case they need less than the head does.
	headLooksEvery, othersLookEvery = 25 * time.Millisecond, time.Second

	// A request accepts a cap once it has waited for shareAfter and an answer has
	// ended meanwhile, which shows how long today's answers are. If none ends, it
	// does after shareBlindlyAfter. Those that follow within crowdedFor need not wait.
	shareAfter, shareBlindlyAfter, crowdedFor = time.Second, 3 * time.Second, 5 * time.Second
)

// TeamQuota is what a request in a Line waits for.
const TeamQuota Reason = "its team's other requests to end"

// Line is where a team's requests wait on one gateway, in order, while what they
// need is only held by others. The zero Line is empty. It is safe for concurrent use.
type Line struct {
	waiting, stalled atomic.Int32
	spent            atomic.Int64
	// These are Unix nanoseconds.
	settled, moved, shared atomic.Int64

	once sync.Once
	head chan struct{} // holds a token while a request is at the head
	news chan struct{}
}

// Crowd describes the line to a request that has just arrived.
func (l *Line) Crowd(now time.Time) Crowd {
	return Crowd{Waiting: int(l.waiting.Load()), Share: now.UnixNano()-l.shared.Load() < int64(crowdedFor)}
}

// NoteCap says that a request has accepted a cap.
func (l *Line) NoteCap(now time.Time) { l.shared.Store(now.UnixNano()) }

// NoteSettled says that a request has given back its hold.
func (l *Line) NoteSettled() {
	if l.waiting.Load() > 0 {
		now := time.Now().UnixNano()
		l.settled.Store(now)
		l.moved.Store(now)
		select {
		case l.news <- struct{}{}:
		default:
		}
	}
}

// NoteSpent takes in the team's spending. A change shows that a request has ended, perhaps on another gateway.
func (l *Line) NoteSpent(spent money.USD) {
	if before := l.spent.Swap(int64(spent)); before != int64(spent) {
		l.NoteSettled()
	}
}

// Wait calls try whenever there may be room, until it returns true. It gives up
// when ctx ends, after patience, or if the line is full or stands still.
func (l *Line) Wait(ctx context.Context, patience time.Duration, try func(Crowd) (done bool)) {
	l.once.Do(func() { l.head, l.news = make(chan struct{}, 1), make(chan struct{}, 1) })
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > longestLine {
		return
	}
	began := time.Now()
	look := time.NewTicker(othersLookEvery)
	defer look.Stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	var news chan struct{}
	for turn := l.head; ; {
		select {
		case turn <- struct{}{}:
			defer func() { <-l.head }()
			turn, news = nil, l.news
			look.Reset(headLooksEvery)
		case <-news:
		case <-look.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		crowd, waited := l.Crowd(now), now.Sub(began)
		crowd.Waiting--
		crowd.Share = crowd.Share || waited >= min(shareBlindlyAfter, patience/2) || waited >= shareAfter && l.settled.Load() > began.UnixNano()
		if try(crowd) {
			l.moved.Store(now.UnixNano())
			return
		}
		if waited >= standstill && now.UnixNano()-l.moved.Load() >= int64(standstill) {
			return
		}
	}
}

// Stall is Wait for a stream under way, which goes before all that wait. It
// returns how long the stream has stalled in all, given how long it had before.
// Stalled streams' engines run on unpaid, so the more there are, the sooner each gives up.
func (l *Line) Stall(ctx context.Context, before time.Duration, try func() (done bool)) (stalled time.Duration) {
	l.stalled.Add(1)
	defer l.stalled.Add(-1)
	began := time.Now()
	look := time.NewTicker(headLooksEvery / 2)
	defer look.Stop()
	for stalled = before; stalled < mostStall/time.Duration(l.stalled.Load()); {
		select {
		case <-look.C:
		case <-ctx.Done():
			return stalled
		}
		done := try()
		if stalled = before + time.Since(began); done {
			break
		}
	}
	return stalled
}
