package sharedquota

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// longestPipeline keeps a round trip short, however many teams there are.
const longestPipeline = 64

// lane carries the exchanges of the teams on one master, a pipeline at a time.
// So a burst needs no new connection, and a master that is down holds up no other.
type lane struct {
	client   redis.UniversalClient
	wake     chan struct{}
	carrying []*Account // taken, and not yet answered; only run uses it

	mu  sync.Mutex
	due []*Account
}

func (l *lane) enqueue(a *Account) {
	l.mu.Lock()
	l.due = append(l.due, a)
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) take() []*Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.due), longestPipeline)
	taken := l.due[:n:n]
	l.due = l.due[n:]
	return taken
}

func (l *lane) run(ctx context.Context) {
	defer l.dropCarried()
	for ctx.Err() == nil {
		var exchanges []*exchange
		l.carrying = l.take()
		for _, a := range l.carrying {
			exchanges = append(exchanges, a.begin())
		}
		if len(exchanges) == 0 {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
		}
		for len(exchanges) > 0 {
			exchanges = l.send(ctx, exchanges)
		}
	}
}

// dropCarried fails the exchanges that a panic has left under way, or their accounts would never send another.
func (l *lane) dropCarried() {
	for _, a := range l.carrying {
		if a != nil {
			a.abandon()
		}
	}
	l.carrying = nil
}

var errAbandoned = errors.New("a bug cut the exchange short")

func (a *Account) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inStep = false
	a.leaveLocked(a.keeper.now(), errAbandoned)
	if a.sent = nil; a.next != nil {
		a.lane.enqueue(a)
	}
}

// send returns the exchanges that must be sent again.
func (l *lane) send(ctx context.Context, exchanges []*exchange) (again []*exchange) {
	// A cluster's client would otherwise go on trying a master that has been replaced.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pipeline, results := l.client.Pipeline(), make([]*redis.Cmd, len(exchanges))
	for i, e := range exchanges {
		run := script.EvalSha
		if e.whole { // Redis may be new, so the script goes along
			run = script.Eval
		}
		results[i] = run(ctx, pipeline, e.keys, e.body)
	}
	began := time.Now()
	_, err := pipeline.Exec(ctx)
	took := time.Since(began)
	if cluster, ok := l.client.(*redis.ClusterClient); ok && err != nil {
		cluster.ReloadState(ctx)
	}
	for i, e := range exchanges {
		if results[i].Val() == nil && results[i].Err() == nil {
			results[i].SetErr(err) // it was never sent
		}
		if e.redo(results[i].Err()) {
			again = append(again, e)
		} else {
			e.end(results[i], took)
			l.carrying[slices.Index(l.carrying, e.account)] = nil
		}
	}
	return again
}
