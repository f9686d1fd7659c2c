package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/oklog/ulid/v2"
	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/ops/observe"
	"github.com/sluice-gateway/sluice/internal/prompt"
	"github.com/sluice-gateway/sluice/internal/prompt/affinity"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// exchange is one request, from its first byte to its record. It belongs to the
// goroutine of the client's connection.
type exchange struct {
	g      *Gateway
	cfg    *snapshot
	http   *fasthttp.RequestCtx
	client *inbound.Conn
	// api is the client's dialect, or nil on the routes that carry no prompt.
	api *wire.Dialect
	// backendDialect is that of the latest attempt.
	backendDialect *wire.Dialect

	caller *policy.Caller // points to holder, once the key is known
	holder policy.Caller
	class  *config.Class
	asked  *dispatch.Model // what the client named
	model  *dispatch.Model // what the request is now made ready for

	body     inbound.Body
	request  *prompt.Request // nil before the body is read, and once no retry can need it
	trimmed  bool            // it has been made ready in the form that is cut down
	ticket   dispatch.Request
	failures failures
	replay   affinity.Replay
	hold     quota.Hold
	seat     dispatch.Assignment
	served   dispatch.Assignment // the last one, kept for the record
	reply    wire.Reply
	record   meter.Record

	replyMemory bodymem.Reply
	// repliedAfter is when a large reply had come, though it may then have waited for memory. It is 0 for others.
	repliedAfter time.Duration
	// out is where a stream's events go, once the client has its headers.
	out   io.Writer
	quiet quietClock
	// inquiry closes when the replica that the client gave up on has been tested. It may be nil.
	inquiry <-chan struct{}

	observed observe.Request

	continuesHoldout bool // the stored response that it continues was left unstandardised
	streaming        bool // the client is being given one backend's answer, after the handler
	headersSent      bool // they went out past fasthttp, and the status is 200 whatever follows
	pipelined        bool // the reply to an earlier request may not have gone out
	measured         bool
	finished         bool

	*exchangeRoom
}

// exchangeRoom is the memory that is worth keeping from one exchange to the next.
type exchangeRoom struct {
	call        upstream.Call
	prompt      prompt.Summary
	timing      meter.Timing
	traceparent [observe.TraceparentLength]byte
}

var exchanges = sync.Pool{New: func() any { return &exchange{exchangeRoom: new(exchangeRoom)} }}

// serve is the whole path of a request that carries a prompt. A streamed answer
// goes on in stream.WriteTo.
func (x *exchange) serve() *wire.Error {
	if err := x.readHeaders(); err != nil {
		return err
	}
	if err := x.readRequest(); err != nil {
		return err
	}
	if err := x.findModel(); err != nil {
		return err
	}
	if err := x.renderTemplate(); err != nil {
		return err
	}
	x.client.Watch()

	for {
		x.prepare() // trim, standardise and fingerprint
		if err := x.holdQuota(); err != nil {
			return err
		}
		x.observed.Wait()
		switch err := x.admit(); { // wait, and pick a replica
		case errors.Is(err, dispatch.ErrReconsider) || x.leavesMaker(err):
			continue
		case err != nil:
			return x.refusal(err)
		}
		fault := x.relay() // on success, this records and settles
		if fault == nil {
			return nil
		}
		fault.Conceal(x.seat.APIKey)
		x.observeFault(fault)
		if x.hold.WithdrawCap(fault) {
			x.withdrawAttempt()
			continue
		}
		if err := x.searchOn(fault, x.giveUp(fault)); err != nil {
			return err
		}
	}
}

func (g *Gateway) newExchange(ctx *fasthttp.RequestCtx) *exchange {
	x := exchanges.Get().(*exchange)
	x.g, x.cfg, x.http, x.client = g, g.snapshot.Load(), ctx, ctx.Conn().(*inbound.Conn)
	x.pipelined = x.client.BeginRequest(x.cfg.Timeouts.Idle)
	arrival := ctx.Time()
	x.record = meter.Record{ID: newRequestID(arrival), Time: arrival, Gateway: x.cfg.Name}
	ctx.Response.Header.Set(headerRequestID, x.record.ID)
	return x
}

// newRequestID returns an id that sorts by time, which keeps the ledger's index compact.
func newRequestID(now time.Time) string {
	var id ulid.ULID
	_ = id.SetTime(ulid.Timestamp(now)) // fails only after the year 10000
	binary.LittleEndian.PutUint16(id[6:], uint16(rand.Uint32()))
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	text := [4 + ulid.EncodedSize]byte{'r', 'e', 'q', '_'}
	_ = id.MarshalTextTo(text[4:]) // fails only on a wrong length
	return string(text[:])
}

// elapsed returns the time since the request's arrival.
func (x *exchange) elapsed() time.Duration { return time.Since(x.record.Time) }

// interrupted returns the error of a request that is over through no doing of
// its backend, or nil.
func (x *exchange) interrupted() *wire.Error {
	switch cause := context.Cause(x.client.Context()); {
	case cause == nil:
		return nil
	case errors.Is(cause, errShutdown):
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeShuttingDown,
			"The gateway shut down before the answer was complete. Send the request again.").After(time.Second)
	case errors.Is(cause, inbound.ErrClientStalled):
		return wire.Errorf(wire.StatusClientLeft, wire.CodeClientStalled, "The client stopped reading.")
	}
	return wire.Errorf(wire.StatusClientLeft, wire.CodeClientLeft, "The client closed its side of the connection.")
}

// survive turns a panic into the error of this one request.
func (x *exchange) survive(panicked any) *wire.Error {
	x.g.log.Error("panic in a request", "id", x.record.ID, "panic", fmt.Sprint(panicked), "stack", string(debug.Stack()))
	return wire.Errorf(http.StatusInternalServerError, wire.CodeInternal,
		"The gateway failed on this request. Give the operator the x-request-id.")
}

// closeBody ends an exchange whose reply was left to fasthttp, which may have failed to write it.
func (x *exchange) closeBody() {
	if !x.finished {
		x.client.Abandon()
		x.finish(x.interrupted())
	}
	x.close()
}

// close lets go of everything that the exchange holds. Nothing may use it afterwards.
func (x *exchange) close() {
	x.call.Close()
	x.leave(dispatch.Result{}) // only a panic leaves a seat taken
	x.releaseBody()
	x.replyMemory.Free()
	if chunks, ok := x.out.(chunkWriter); ok {
		chunks.end()
	}
	x.client.Unwatch()
	x.body.DiscardRest(x.http)
	x.timing.Reset()
	x.prompt.Reset()
	*x = exchange{exchangeRoom: x.exchangeRoom}
	exchanges.Put(x)
}
