package inbound

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/process/cohort"
)

// The causes with which a connection's context ends.
var (
	ErrClientLeft    = errors.New("the client left")
	ErrClientStalled = errors.New("the client stopped reading")
)

// Conn is a client's connection, with a context that ends when the client leaves.
// It belongs to the one goroutine that serves its requests.
type Conn struct {
	net.Conn
	ctx       context.Context
	cancel    context.CancelCauseFunc
	canceller *upstream.Canceller

	stopShutdownClose func() bool
	stopHangupWatch   func() // nil if the connection must watch for its own hang-up

	writeDeadline SlidingDeadline
	writes        uint64
	// replyPending is set from a request's start until the next write.
	replyPending bool

	peeking chan struct{} // closed when the background read has returned
	peeked  []byte        // what that read got, which belongs to the next request
}

// Context ends when the client leaves or stalls, or when the listener's context does.
func (c *Conn) Context() context.Context { return c.ctx }

// Canceller closes the request's connection to its backend when the context ends.
func (c *Conn) Canceller() *upstream.Canceller { return c.canceller }

// Abandon ends the context as if the client had left.
func (c *Conn) Abandon() { c.cancel(ErrClientLeft) }

// BeginRequest reports whether the new request is pipelined. If it is, fasthttp may
// still hold the reply to an earlier one, and nothing may be written past fasthttp.
func (c *Conn) BeginRequest(writeTimeout time.Duration) (pipelined bool) {
	if writeTimeout != c.writeDeadline.After {
		c.writeDeadline = SlidingDeadline{After: writeTimeout}
	}
	pipelined, c.replyPending = c.replyPending, true
	return pipelined
}

// Writes counts the calls of Write. It shows whether the connection has been quiet without a clock read for each write.
func (c *Conn) Writes() uint64 { return c.writes }

// Write fails if the client takes in nothing for the write timeout. A limit on
// the whole reply would cut a healthy stream.
func (c *Conn) Write(p []byte) (written int, err error) {
	const piece = 256 << 10
	c.writes++
	c.replyPending = false
	cohort.Yield()
	for written < len(p) && err == nil {
		if deadline, moved := c.writeDeadline.Slide(); moved {
			_ = c.SetWriteDeadline(deadline) // on a closed connection the write fails anyway
		}
		var n int
		n, err = c.Conn.Write(p[written:min(written+piece, len(p))])
		written += n
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel(ErrClientStalled)
	} else if err != nil {
		c.cancel(ErrClientLeft)
	}
	return written, err
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(c.peeked) > 0 && len(p) > 0 {
		p[0], c.peeked = c.peeked[0], nil
		return 1, nil
	}
	return c.Conn.Read(p)
}

// Close closes the connection and ends its context.
func (c *Conn) Close() error {
	c.stopShutdownClose()
	if c.stopHangupWatch != nil {
		c.stopHangupWatch()
	}
	c.cancel(ErrClientLeft)
	return c.Conn.Close()
}

// Watch makes sure that the context ends if the client leaves. The request's body
// must have been read. Where the system can't report a hang-up, a goroutine
// waits for the end of the input, until Unwatch.
func (c *Conn) Watch() {
	if c.stopHangupWatch != nil || len(c.peeked) > 0 {
		return
	}
	_ = c.SetReadDeadline(time.Time{})
	c.peeking = make(chan struct{})
	go func() {
		defer close(c.peeking)
		next := make([]byte, 1)
		n, err := c.Conn.Read(next)
		c.peeked = next[:n]
		if n == 0 && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.cancel(ErrClientLeft)
		}
	}()
}

// Unwatch hands the input back to fasthttp, for the next request.
func (c *Conn) Unwatch() {
	if c.peeking == nil {
		return
	}
	_ = c.SetReadDeadline(time.Unix(1, 0)) // a deadline in the past interrupts the read
	<-c.peeking
	c.peeking = nil
	_ = c.SetReadDeadline(time.Time{})
}

// SlidingDeadline keeps a deadline ahead of a stream without moving a timer for
// every event. The deadline is up to a sixteenth later than After, never sooner.
type SlidingDeadline struct {
	After time.Duration
	moved time.Time
}

// Slide returns a new deadline, if the last one is due to be moved.
func (d *SlidingDeadline) Slide() (deadline time.Time, moved bool) {
	slack := d.After / 16
	if !d.moved.IsZero() && time.Since(d.moved) < slack {
		return time.Time{}, false
	}
	d.moved = time.Now()
	return d.moved.Add(d.After + slack), true
}
