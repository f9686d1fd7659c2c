package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// request is an HTTP request on the application port. It is all that a route needs
// unless the route carries a prompt, which takes an exchange.
type request struct {
	g    *Gateway
	cfg  *snapshot
	http *fasthttp.RequestCtx
	conn *inbound.Conn

	id      string
	arrival time.Time     // by the gateway's clock
	dialect *wire.Dialect // the client's; nil on the routes that carry no prompt
	caller  policy.Caller // its Team is nil until the key has been checked
	body    inbound.Body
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
func (r *request) elapsed() time.Duration { return time.Since(r.http.Time()) }

// header returns a header's first value. The name must be in canonical form.
func (r *request) header(name string) []byte {
	var key [24]byte
	return r.http.Request.Header.PeekCanonical(append(key[:0], name...))
}

// headerList joins all the lines of a header into one list.
func (r *request) headerList(name string) []byte {
	lines := r.http.Request.Header.PeekAll(name)
	if len(lines) == 1 {
		return lines[0]
	}
	return bytes.Join(lines, []byte(","))
}

func (r *request) readBody() *wire.Error {
	memory := r.g.Bodies.Allocation(r.caller.Team.Name, r.cfg.Limits.BodyMemory)
	return r.body.Read(r.http, memory, inbound.BodyLimits{Size: r.cfg.Limits.Body, Idle: r.cfg.Timeouts.Idle})
}

// interrupted returns an error if the client has gone or the gateway is shutting down, and otherwise nil.
func (r *request) interrupted() *wire.Error {
	switch cause := context.Cause(r.conn.Context()); {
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

// recovered logs a panic, and turns it into the error of this one request.
func (r *request) recovered(panicked any) *wire.Error {
	r.g.Log.Error("panic in a request", "id", r.id, "panic", fmt.Sprint(panicked), "stack", string(debug.Stack()))
	return wire.Errorf(http.StatusInternalServerError, wire.CodeInternal,
		"The gateway failed on this request. Give the operator the x-request-id.")
}

func (r *request) sendJSON(value any) {
	r.http.SetContentType("application/json")
	_ = json.NewEncoder(r.http).Encode(value) // plain structs always encode, and the writer is memory
}

// writeError makes an error the whole response. The client's dialect may be nil.
func writeError(response *fasthttp.Response, err *wire.Error, client *wire.Dialect) {
	response.SetStatusCode(err.Status)
	response.Header.SetContentType("application/json")
	if err.RetryAfter > 0 {
		response.Header.Set("Retry-After", strconv.Itoa(int((err.RetryAfter+time.Second-1)/time.Second)))
		response.Header.Set("Retry-After-Ms", strconv.FormatInt(max(err.RetryAfter.Milliseconds(), 1), 10))
	}
	if err.Permanent {
		response.Header.Set("X-Should-Retry", "false")
	}
	response.SetBody(cmp.Or(client, wire.Chat).ErrorBody(err))
}
