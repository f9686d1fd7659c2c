package upstream

import (
	"errors"
	"net"
	"os"
	"time"
)

// WakeEvery is how often a Waiter is woken.
const WakeEvery = 2 * time.Second

// Waiter has something to do while a call waits for its backend. It is woken on
// the goroutine that reads, so it needs no lock and no timer of its own.
type Waiter interface {
	// Wake returns an error to end the wait, and the read then fails with it.
	Wake(now time.Time) error
}

// wakingReader reads a connection until a deadline, and wakes its waiter on the way.
type wakingReader struct {
	from     net.Conn
	waiter   Waiter // may be nil
	deadline time.Time
	wakeAt   time.Time
}

func (r *wakingReader) begin(now, deadline time.Time, waiter Waiter) {
	r.waiter, r.wakeAt = waiter, now.Add(WakeEvery)
	r.setDeadline(deadline)
}

func (r *wakingReader) setDeadline(deadline time.Time) {
	r.deadline = deadline
	if r.waiter != nil && r.wakeAt.Before(deadline) {
		deadline = r.wakeAt
	}
	_ = r.from.SetReadDeadline(deadline) // on a closed connection the next read fails anyway
}

func (r *wakingReader) Read(p []byte) (int, error) {
	for {
		n, err := r.from.Read(p)
		if err == nil || r.waiter == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil // TLS looks ahead for an alert, and the next read meets the deadline again
		}
		now := time.Now()
		if !now.Before(r.deadline) {
			return 0, err
		}
		if err := r.waiter.Wake(now); err != nil {
			return 0, err
		}
		r.begin(now, r.deadline, r.waiter)
	}
}
