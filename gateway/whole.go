package gateway

import (
	"errors"
	"io"
	"slices"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const largestReply = 512 << 20

// relayWhole passes on a reply that is not streamed.
func (x *exchange) relayWhole() *wire.Fault {
	if x.headersSent {
		return wire.Broken("did not stream its answer")
	}
	response := &x.http.Response
	body, err := x.readWhole(response.SwapBody(nil)[:0])
	if err != nil {
		return x.transportFault(err)
	}
	event := x.reply.ReadBody(body)
	if event.Kind == wire.EventError {
		return x.reply.Fault
	}
	response.SetStatusCode(x.call.Reply().StatusCode())
	response.Header.SetContentType("application/json")
	x.noteAnswer()
	x.request.Observe(x.seat.Replica.Number, x.record.Time)
	x.noteCap()
	x.announce()
	if x.request.Parsed().Stored() && x.reply.ID != "" {
		x.g.responses.Begin(&x.record, x.reply.ID)
	}
	x.rememberSeals()
	x.call.Close()
	x.sendWhole(renamed(body, event.Model, x.model))
	if cost := x.record.Cost; cost.Known {
		response.Header.Set(headerCost, cost.Value.Total().String())
	}
	return nil
}

// readWhole reads the reply's body. Beyond a small size it counts against the team's memory.
func (x *exchange) readWhole(dst []byte) ([]byte, error) {
	length := x.call.Length()
	if length > largestReply {
		return nil, upstream.ErrTooLarge
	}
	if length <= bodymem.Small {
		var err error
		if dst, err = x.call.ReadAll(dst, bodymem.Small); !errors.Is(err, upstream.ErrTooLarge) {
			return dst, err
		}
	}
	x.repliedAfter = x.elapsed()
	if err := x.awaitMemory(x.replyMemory.TakeTurn); err != nil {
		return nil, err
	}
	defer x.replyMemory.EndTurn()
	const roomToRename = 1 << 10
	for size := max(length, 2*len(dst)); ; size = min(2*len(dst), largestReply) {
		if err := x.holdReplyMemory(size + roomToRename); err != nil {
			return nil, err
		}
		if length >= 0 {
			x.replyMemory.EndTurn()
		}
		var err error
		dst, err = x.call.ReadAll(append(make([]byte, 0, size+roomToRename), dst...), size)
		if !errors.Is(err, upstream.ErrTooLarge) || size == largestReply {
			return dst, err
		}
	}
}

// sendWhole gives the client a body, and finishes the request.
func (x *exchange) sendWhole(body []byte) {
	if len(body) <= bodymem.Small {
		x.http.Response.SwapBody(body)
		x.finish(nil)
		return
	}
	x.conclude(nil)
	x.releaseBody()
	x.streaming = true
	if x.metered() { // the headers leave before it is settled
		x.hold.ReadRates()
		x.hold.SetHeaders(&x.http.Response.Header)
	}
	x.http.SetBodyStream(&largeReply{x, body}, len(body))
}

// largeReply is a body too large to leave with the kernel. Until its client has
// read it, the request stays open: it counts against memory and its team's concurrency.
type largeReply struct {
	x    *exchange
	body []byte
}

// WriteTo holds the last byte back until the record is written.
func (r *largeReply) WriteTo(client io.Writer) (written int64, err error) {
	x := r.x
	defer func() {
		if panicked := recover(); panicked != nil {
			err = x.survive(panicked)
		}
	}()
	const piece = 1 << 20
	last := len(r.body) - 1
	for part := range slices.Chunk(r.body[:last], piece) {
		n, err := client.Write(part)
		if written += int64(n); err != nil {
			return written, err
		}
		x.hold.Renew()
	}
	x.finish(nil)
	n, err := client.Write(r.body[last:])
	return written + int64(n), err
}

// CloseWithError ends the exchange, whether or not WriteTo ran.
func (r *largeReply) CloseWithError(error) error {
	if x := r.x; x != nil {
		*r = largeReply{}
		x.closeBody()
	}
	return nil
}

// SupportsBodyWriteTo has fasthttp call WriteTo.
func (*largeReply) SupportsBodyWriteTo() bool { return true }

func (*largeReply) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }
