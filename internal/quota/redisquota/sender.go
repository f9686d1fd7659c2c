package redisquota

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// longestPipeline keeps a round trip short, however many teams there are.
const longestPipeline = 64

// sender sends the calls of the teams on one Redis master, a pipeline at a time.
// So a burst needs no new connection, and a master that is down holds up no other.
type sender struct {
	client redis.UniversalClient
	wake   chan struct{}
	// inFlight has the accounts whose calls have not been answered yet. Only run uses it.
	inFlight []*Account

	mu    sync.Mutex
	queue []*Account // the accounts that have a call to send
}

func (s *sender) enqueue(a *Account) {
	s.mu.Lock()
	s.queue = append(s.queue, a)
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *sender) dequeue() []*Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(s.queue), longestPipeline)
	taken := s.queue[:n:n]
	s.queue = s.queue[n:]
	return taken
}

func (s *sender) run(ctx context.Context) {
	defer s.abandonInFlight()
	for ctx.Err() == nil {
		var calls []*call
		s.inFlight = s.dequeue()
		for _, a := range s.inFlight {
			calls = append(calls, a.beginCall())
		}
		if len(calls) == 0 {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
		}
		for len(calls) > 0 {
			calls = s.send(ctx, calls)
		}
	}
}

// abandonInFlight fails the calls that a panic has left under way. Otherwise their accounts would never send another.
func (s *sender) abandonInFlight() {
	for _, a := range s.inFlight {
		if a != nil {
			a.abandonCall()
		}
	}
	s.inFlight = nil
}

// send makes one round trip, and returns the calls that must be sent again.
func (s *sender) send(ctx context.Context, calls []*call) (again []*call) {
	// A cluster's client would otherwise go on trying a master that has been replaced.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pipeline, results := s.client.Pipeline(), make([]*redis.Cmd, len(calls))
	for i, c := range calls {
		run := script.EvalSha
		if c.full { // Redis may be new, so the script's text is sent too
			run = script.Eval
		}
		results[i] = run(ctx, pipeline, c.keys, c.body)
	}
	began := time.Now()
	_, err := pipeline.Exec(ctx)
	took := time.Since(began)
	if cluster, ok := s.client.(*redis.ClusterClient); ok && err != nil {
		cluster.ReloadState(ctx)
	}
	for i, c := range calls {
		if results[i].Val() == nil && results[i].Err() == nil {
			results[i].SetErr(err) // it was never sent
		}
		if c.prepareRetry(results[i].Err()) {
			again = append(again, c)
		} else {
			c.finish(results[i], took)
			s.inFlight[slices.Index(s.inFlight, c.account)] = nil
		}
	}
	return again
}
