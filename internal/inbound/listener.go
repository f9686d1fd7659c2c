// Package inbound is the client's side of the application port: its connections,
// and the reading of request bodies.
//
// It makes up for what fasthttp lacks. fasthttp does not tell a handler that its
// client has left, its timeouts cover a whole body or stream, and it allocates a
// body's declared length before the caller has been identified.
package inbound

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/process/direct"
)

// ShutdownGrace is how long a connection stays open after its listener's context
// has ended, so that a request which was cut can tell its client.
const ShutdownGrace = time.Second

// Settings are what a new connection takes from the configuration in force.
type Settings struct {
	TLS          *tls.Config // nil for plain HTTP
	WriteTimeout time.Duration
}

// Listener accepts connections of type *Conn.
type Listener struct {
	net.Listener
	ctx      context.Context
	settings func() Settings
	hangups  *HangupWatcher
	log      *slog.Logger
}

// NewListener wraps a TCP listener. The connections' contexts derive from ctx.
// If hangups is nil, each connection watches for its own hang-up.
func NewListener(ctx context.Context, tcp net.Listener, settings func() Settings, hangups *HangupWatcher, log *slog.Logger) *Listener {
	return &Listener{Listener: tcp, ctx: ctx, settings: settings, hangups: hangups, log: log}
}

// Accept fails only when the listener is closed, because fasthttp stops serving at any error.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err == nil {
			return l.newConn(socket), nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		// Most likely the process is out of file descriptors.
		l.log.Error("can't accept a connection", "error", err)
		time.Sleep(250 * time.Millisecond)
	}
}

func (l *Listener) newConn(socket net.Conn) *Conn {
	socket = direct.Conn(socket)
	settings := l.settings()
	c := &Conn{Conn: socket, writeDeadline: SlidingDeadline{After: settings.WriteTimeout}}
	if settings.TLS != nil {
		c.Conn = tls.Server(socket, settings.TLS)
	}
	c.ctx, c.cancel = context.WithCancelCause(l.ctx)
	c.canceller = upstream.NewCanceller(c.ctx)
	c.stopShutdownClose = context.AfterFunc(l.ctx, func() {
		time.AfterFunc(ShutdownGrace, func() { _ = socket.Close() })
	})
	c.stopHangupWatch = l.hangups.watch(socket, c.Abandon)
	return c
}
