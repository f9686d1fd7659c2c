package gateway

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/dispatch"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/prompt"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const largestErrorReply = 1 << 20

var errReplicaHung = errors.New("the replica has stopped generating")

// admit waits for a seat on one of the model's replicas.
func (x *exchange) admit() (err error) {
	x.seat, err = x.g.dispatcher.Admit(x.client.Context(), &x.ticket, x)
	if x.record.Attempts == 0 {
		x.record.Queue = x.elapsed()
	}
	if err == nil {
		x.served, x.record.Backend = x.seat, x.seat.Name
		x.record.Route, x.record.ExpectedCached = x.seat.Route, int64(x.seat.Cached)
		x.record.Attempts++
		x.backendDialect = prompt.BackendDialect(x.api, x.seat.Kind)
	}
	return err
}

// relay sends the request to its seat's replica and passes on the answer. If it
// returns a fault, nothing has reached the client.
func (x *exchange) relay() *wire.Fault {
	timeouts, request := &x.cfg.Timeouts, x.request.Parsed()
	x.reply = x.backendDialect.NewReply(request)
	x.prepareCall(x.seat.Endpoint, http.MethodPost, x.seat.URL.API+x.backendDialect.Suffix())
	x.call.Waiter = x
	x.observeAttempt()
	wait := timeouts.Unstreamed
	if request.Stream {
		wait = timeouts.FirstToken
	}
	if err := x.call.Send(x.client.Tether(), x.outgoingBody(), timeouts.Connect, x.seat.Start.Add(wait)); err != nil {
		return x.transportFault(err)
	}
	header := x.call.Reply()
	if header.StatusCode()/100 != 2 {
		return x.readFault()
	}
	if request.Stream && !isJSON(header) {
		return x.openStream()
	}
	return x.relayWhole()
}

func isJSON(header *fasthttp.ResponseHeader) bool {
	return bytes.HasPrefix(header.ContentType(), []byte("application/json"))
}

func (x *exchange) prepareCall(to *dispatch.Endpoint, method, path string) {
	to.Prepare(&x.call, x.backendDialect, method, path)
	header := &x.call.Header
	// vLLM fails a request whose id is already running, so it gets ours and not the client's.
	header.Set(headerRequestID, x.record.ID)
	for _, name := range forwardedHeaders {
		if value := x.header(name); len(value) > 0 {
			if name != headerTraceparent { // the others are lists, which may come on several lines
				value = x.headerList(name)
			}
			header.SetBytesV(name, value)
		}
	}
}

// checkOnReplica ends the wait for a replica that has stopped working.
func (x *exchange) checkOnReplica(now time.Time) error {
	switch {
	case !x.streaming:
		if !x.failures.rescued && x.seat.ShouldRescue(&x.ticket) {
			x.failures.rescued = true // once is enough, in case it is this request that stalls engines
			return errReplicaHung
		}
	case x.timing.Started() && now.Sub(x.record.Time)-x.timing.Last() > x.cfg.Timeouts.Idle && x.seat.Replica.SeemsDead():
		return errReplicaHung
	}
	return nil
}

// renamed puts the model's name, as clients know it, in place of the backend's.
func renamed(body []byte, name jsonscan.Span, m *dispatch.Model) []byte {
	if name.Len() == 0 {
		return body
	}
	return slices.Replace(body, name.Start, name.End, m.QuotedName...)
}

// readFault reads a reply whose status is not a success.
func (x *exchange) readFault() *wire.Fault {
	x.call.SetDeadline(time.Now().Add(x.cfg.Timeouts.Idle))
	body, _ := x.call.ReadAll(nil, largestErrorReply) // the status says enough without it
	fault := wire.ParseFault(x.call.Reply().StatusCode(), body)
	fault.RetryAfter = retryAfter(x.call.Reply())
	return fault
}

// transportFault describes a failure to send a request or to read its reply.
func (x *exchange) transportFault(err error) *wire.Fault {
	fault := &wire.Fault{Cause: err, What: "closed the connection before the answer was complete"}
	switch _, unreachable := errors.AsType[*upstream.DialError](err); {
	case unreachable:
		fault.Blame, fault.What = wire.BlameUnreachable, "could not be reached"
	case errors.Is(err, upstream.ErrTooLarge):
		fault.What = "sent a reply that is too large"
	case errors.Is(err, errReplicaHung):
		fault.Blame, fault.What = wire.BlameTimeout, "has stopped generating"
	case errors.Is(err, os.ErrDeadlineExceeded):
		fault.Blame = wire.BlameTimeout
		switch timeouts := &x.cfg.Timeouts; {
		case x.timing.Started():
			fault.What = "went silent for " + timeouts.Silence().String() + " in the middle of the answer"
		case x.record.Stream:
			fault.What = "gave no first token within " + timeouts.FirstToken.String()
		default:
			fault.What = "did not answer within " + timeouts.Unstreamed.String()
		}
	}
	return fault
}
