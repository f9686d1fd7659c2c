package gateway

import (
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// Load balancers hang up on a connection that has been silent for a minute. But
// the first byte fixes the status, so an error keeps its own for as long as that is safe.
const (
	firstKeepAlive = 45 * time.Second
	keepAliveEvery = 15 * time.Second
	keepAliveEvent = ": keep-alive\n\n"
)

// Wake is called every few seconds while the request waits, in the queue or for its backend.
func (x *exchange) Wake(now time.Time) error {
	if x.record.Stream {
		x.keepAlive(now)
	}
	if x.seat.Endpoint == nil {
		return nil
	}
	return x.checkOnReplica(now)
}

// quietClock times how long a client has had nothing, with no look at the clock for each write.
type quietClock struct {
	writes uint64
	since  time.Time
}

func (x *exchange) keepAlive(now time.Time) {
	out := x.out
	switch {
	case out != nil && x.quiet.writes != x.client.Writes():
		x.quiet = quietClock{x.client.Writes(), now}
		return
	case out != nil && now.Sub(x.quiet.since) >= keepAliveEvery-upstream.WakeEvery:
	case out == nil && now.Sub(x.record.Time) >= firstKeepAlive && !x.pipelined:
		if len(x.asked.Smaller) == 0 {
			x.http.Response.Header.Set(headerModel, x.asked.Name) // no other can come to answer
		}
		out = x.sendHeadersNow()
	default:
		return
	}
	_, _ = io.WriteString(out, keepAliveEvent) // a write that fails ends the client's context
	x.quiet = quietClock{x.client.Writes(), now}
}

// sendHeadersNow begins a stream inside the handler, past fasthttp, and returns where its events go.
// A drain does not wait for a hijacked connection, so the hijack only closes it afterwards.
func (x *exchange) sendHeadersNow() io.Writer {
	ctx := x.http
	setStreamHeaders(&ctx.Response.Header)
	ctx.SetConnectionClose()
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(net.Conn) {})
	x.out, x.headersSent = x.client, true
	if ctx.Request.Header.IsHTTP11() {
		ctx.Response.Header.SetContentLength(-1)
		x.out = chunkWriter{x.client}
	}
	_, _ = x.client.Write(ctx.Response.Header.Header())
	return x.out
}

// refuseInStream gives an error to a client that has had only keep-alives.
func (x *exchange) refuseInStream(err *wire.Error) {
	reply := x.reply
	if x.request != nil {
		reply = x.api.NewReply(x.request.Parsed()) // the client has none of any attempt's events
	}
	_, _ = x.out.Write(reply.ErrorEvent(err))
}

// chunkWriter frames each write as one chunk, and sends it in one system call.
type chunkWriter struct{ to *inbound.Conn }

func (w chunkWriter) Write(p []byte) (int, error) {
	_, err := fmt.Fprintf(w.to, "%x\r\n%s\r\n", len(p), p)
	return len(p), err
}

// end sends the empty chunk that ends a body.
func (w chunkWriter) end() { _, _ = w.Write(nil) }
