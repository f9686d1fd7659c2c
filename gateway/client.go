package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/convoy"
	"github.com/sluice-gateway/sluice/internal/direct"
)

var (
	errClientLeft    = errors.New("the client left")
	errClientStalled = errors.New("the client stopped reading")
)

// clientListener makes each connection a clientConn, with TLS if it is configured.
type clientListener struct {
	net.Listener
	gateway *Gateway
}

func (l *clientListener) Accept() (net.Conn, error) {
	g := l.gateway
	for {
		socket, err := l.Listener.Accept()
		if err == nil {
			return g.newClientConn(socket), nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		// Most likely the process is out of descriptors. fasthttp would stop serving for good.
		g.log.Error("can't accept a connection", "error", err)
		time.Sleep(250 * time.Millisecond)
	}
}

// clientConn is a client's connection. fasthttp does not tell a handler that
// its client has left, so the connection carries a context that does.
type clientConn struct {
	net.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc
	tether *upstream.Tether // of its calls to backends

	// forget undoes what the connection has registered elsewhere.
	forgetLife   func() bool
	forgetHangup func() // nil if the connection must watch for itself

	writeLimit slidingDeadline
	writes     uint64
	// replyPending is set from a request's start to the next write. If it is still
	// set at another's start, fasthttp holds a reply that nothing may overtake.
	replyPending bool

	peeking chan struct{} // closed when the background read has returned
	peeked  []byte        // what it read, which belongs to the next request
}

func (g *Gateway) newClientConn(socket net.Conn) *clientConn {
	socket = direct.Conn(socket)
	cfg := g.snapshot.Load()
	c := &clientConn{Conn: socket, writeLimit: slidingDeadline{after: cfg.Timeouts.Idle}}
	if cfg.tls != nil {
		c.Conn = tls.Server(socket, cfg.tls)
	}
	c.ctx, c.cancel = context.WithCancelCause(g.life)
	c.tether = upstream.NewTether(c.ctx)
	c.forgetLife = context.AfterFunc(g.life, func() {
		time.AfterFunc(farewell, func() { _ = socket.Close() })
	})
	c.forgetHangup = g.hangups.watch(socket, func() { c.cancel(errClientLeft) })
	return c
}

// Write fails if the client takes in nothing for the idle timeout. A limit on
// the whole reply would cut a healthy stream.
func (c *clientConn) Write(p []byte) (written int, err error) {
	const piece = 256 << 10
	c.writes, c.replyPending = c.writes+1, false
	convoy.Join()
	for written < len(p) && err == nil {
		if deadline, moved := c.writeLimit.slide(); moved {
			_ = c.SetWriteDeadline(deadline) // on a closed connection the write fails anyway
		}
		var n int
		n, err = c.Conn.Write(p[written:min(written+piece, len(p))])
		written += n
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel(errClientStalled)
	} else if err != nil {
		c.cancel(errClientLeft)
	}
	return written, err
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.peeked) > 0 && len(p) > 0 {
		p[0], c.peeked = c.peeked[0], nil
		return 1, nil
	}
	return c.Conn.Read(p)
}

func (c *clientConn) Close() error {
	c.forgetLife()
	if c.forgetHangup != nil {
		c.forgetHangup()
	}
	c.cancel(errClientLeft)
	return c.Conn.Close()
}

// watch makes sure that the context ends if the client leaves. The request's
// body must have been read. Where the system can't report a hang-up, a
// goroutine waits for the end of the input, until unwatch.
func (c *clientConn) watch() {
	if c.forgetHangup != nil || len(c.peeked) > 0 {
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
			c.cancel(errClientLeft)
		}
	}()
}

func (c *clientConn) unwatch() {
	if c.peeking == nil {
		return
	}
	_ = c.SetReadDeadline(time.Unix(1, 0))
	<-c.peeking
	c.peeking = nil
	_ = c.SetReadDeadline(time.Time{})
}

// slidingDeadline keeps a deadline ahead of a stream without moving a timer for
// every event. The deadline is up to a sixteenth later than asked, never sooner.
type slidingDeadline struct {
	after time.Duration
	moved time.Time
}

func (d *slidingDeadline) slide() (deadline time.Time, moved bool) {
	slack := d.after / 16
	if !d.moved.IsZero() && time.Since(d.moved) < slack {
		return time.Time{}, false
	}
	d.moved = time.Now()
	return d.moved.Add(d.after + slack), true
}

// setAfter changes the wait, from the next slide on.
func (d *slidingDeadline) setAfter(after time.Duration) {
	if after != d.after {
		*d = slidingDeadline{after: after}
	}
}
