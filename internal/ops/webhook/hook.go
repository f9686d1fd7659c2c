package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

const (
	maxQueued      = 256
	attemptTimeout = 10 * time.Second
	firstPause     = time.Second
	longestPause   = time.Minute
	// patience is how old an event can be and still be tried again, and the longest Retry-After.
	patience = time.Hour
)

// Health is the state of one webhook. Its counts start when it is configured.
type Health struct {
	Name    string       `json:"name"`
	Events  []audit.Kind `json:"events"`
	Queued  int          `json:"queued"`
	Sent    int64        `json:"sent"`
	Dropped int64        `json:"dropped"` // refused, too old, or pushed out of a full queue
	// Problem says why the last attempt failed, until one succeeds.
	Problem      string    `json:"problem,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// hook is one webhook's queue, and the loop that empties it.
type hook struct {
	url     string
	clock   clock.Clock
	client  *http.Client
	log     *slog.Logger
	stop    context.CancelFunc
	closing <-chan struct{}
	added   chan struct{}

	mu     sync.Mutex
	queue  []event // the first is being sent
	health Health
}

func (h *hook) configure(w config.Webhook) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.health.Name, h.health.Events = w.Name, w.Events
}

func (h *hook) describe() Health {
	h.mu.Lock()
	defer h.mu.Unlock()
	health := h.health
	health.Queued = len(h.queue)
	return health
}

func (h *hook) enqueue(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.health.Events, e.entry.Kind) {
		return
	}
	// A full queue drops its oldest waiting event, since the newest says how things are now. The one at index 0 is
	// being sent.
	if len(h.queue) == maxQueued {
		h.queue = slices.Delete(h.queue, 1, 2)
		h.health.Dropped++
	}
	h.queue = append(h.queue, e)
	select {
	case h.added <- struct{}{}:
	default:
	}
}

func (h *hook) run(ctx context.Context) {
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2, RandomizationFactor: 0.2}
	for {
		e, ok := h.next(ctx)
		if !ok {
			break
		}
		lastChance := h.isClosing()
		failure := h.post(ctx, e.body())
		if ctx.Err() != nil && failure != nil {
			break
		}
		h.finishAttempt(e, failure)
		if failure == nil || failure.final {
			pauses.Reset()
		} else if lastChance || !h.pause(ctx, failure.retryAfter, pauses.NextBackOff()) {
			break
		}
	}
	if left := h.describe(); left.Queued > 0 && h.isClosing() {
		h.log.Warn("events were not sent to a webhook, and wait for the next start", "webhook", left.Name, "events", left.Queued)
	} else if left.Queued > 0 {
		h.log.Warn("events were not sent to a webhook; sluice audit has them", "webhook", left.Name, "events", left.Queued)
	}
}

func (h *hook) isClosing() bool {
	select {
	case <-h.closing:
		return true
	default:
		return false
	}
}

// next waits for an event, and leaves it at the head of the queue.
func (h *hook) next(ctx context.Context) (e event, ok bool) {
	for ctx.Err() == nil {
		closing := h.isClosing() // read before the queue, so that every event that came before Close is seen
		h.mu.Lock()
		if ok = len(h.queue) > 0; ok {
			e = h.queue[0]
		}
		h.mu.Unlock()
		if ok || closing {
			break
		}
		select {
		case <-h.added:
		case <-h.closing:
		case <-ctx.Done():
		}
	}
	return e, ok
}

// pause waits for the longer of the two times. Closing cuts our own back-off
// short, but not the time that the receiver has asked for.
func (h *hook) pause(ctx context.Context, asked, backOff time.Duration) bool {
	if !clock.Sleep(ctx, asked) {
		return false
	}
	select {
	case <-time.After(backOff - asked):
	case <-h.closing:
	case <-ctx.Done():
		return false
	}
	return true
}

// finishAttempt notes how an attempt went, and takes the event off the queue unless it is to be tried again.
func (h *hook) finishAttempt(e event, failed *failure) {
	h.mu.Lock()
	name, problem := h.health.Name, h.health.Problem
	dropped := failed != nil && (failed.final || h.clock.Now().Sub(e.queued) >= patience)
	if failed == nil {
		h.health.Problem, h.health.FailingSince = "", time.Time{}
		h.health.Sent++
	} else {
		h.health.Problem = failed.problem
		if problem == "" {
			h.health.FailingSince = h.clock.Now().UTC()
		}
	}
	if dropped {
		h.health.Dropped++
	}
	if failed == nil || dropped {
		h.queue = slices.Delete(h.queue, 0, 1)
	}
	h.mu.Unlock() // before logging, which can block: enqueue must never wait for that

	switch {
	case dropped:
		h.log.Error("gave up sending an event to a webhook", "webhook", name, "id", e.entry.ID, "problem", failed.problem)
	case failed != nil && failed.problem != problem:
		h.log.Warn("a webhook is failing, and will be tried again", "webhook", name, "problem", failed.problem)
	case failed == nil && problem != "":
		h.log.Info("a webhook is working again", "webhook", name)
	}
}
