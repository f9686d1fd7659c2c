package gateway

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/upstream"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	largestReply      = 512 << 20
	largestErrorReply = 1 << 20
	largestKeptReply  = 1 << 20
)

// admit waits for a seat on one of the model's replicas.
func (x *exchange) admit() (err error) {
	x.seat, err = x.g.dispatcher.admit(x.client.ctx, &x.ticket)
	if x.record.Attempts == 0 {
		x.record.Queue = x.elapsed()
	}
	if err == nil {
		x.served, x.record.Backend = x.seat, x.seat.Name
		x.record.Route, x.record.ExpectedCached = x.seat.route, int64(x.seat.cached)
		x.record.Attempts++
		x.dispatched = x.g.diagnoser.Now()
	}
	return err
}

// relay sends the request to its seat's replica and passes on the answer. If it
// returns a fault, nothing has reached the client.
func (x *exchange) relay() *wire.Fault {
	timeouts, request := &x.cfg.Timeouts, &x.draft.request
	x.reply = wire.NewReply(request)
	x.prepareCall(x.seat.member, http.MethodPost, x.seat.URL.API+x.api.Suffix())
	x.observeAttempt()
	wait := timeouts.Unstreamed
	if request.Stream {
		wait = timeouts.FirstToken
	}
	if err := x.call.Send(x.client.tether, x.outgoingBody(), timeouts.Connect, x.seat.taken.Add(wait)); err != nil {
		return x.transportFault(err)
	}
	header := x.call.Reply()
	if header.StatusCode()/100 != 2 {
		return x.readFault()
	}
	if request.Stream && !bytes.HasPrefix(header.ContentType(), []byte("application/json")) {
		return x.openStream()
	}
	return x.relayWhole()
}

func (x *exchange) prepareCall(to *member, method, path string) {
	x.call.Prepare(to.replica.client, method, path, to.APIKey)
	header := &x.call.Header
	// vLLM fails a request whose id is already running, so it gets ours and not the client's.
	header.Set(headerRequestID, x.record.ID)
	if to.APIKey != "" && x.api != nil && x.api.Anthropic {
		header.Set("X-Api-Key", to.APIKey)
	}
	for _, name := range forwardedHeaders {
		if value := x.header(name); len(value) > 0 {
			header.SetBytesV(name, value)
		}
	}
}

// relayWhole passes on a reply that is not streamed.
func (x *exchange) relayWhole() *wire.Fault {
	response := &x.http.Response
	body, err := x.call.ReadAll(response.SwapBody(nil)[:0], largestReply)
	if err != nil {
		return x.transportFault(err)
	}
	event := x.reply.ReadBody(body)
	if event.Kind == wire.EventError {
		return x.reply.Fault
	}
	if body = renamed(body, event.Model, x.model); cap(body) > largestKeptReply {
		response.SetBodyRaw(body) // an idle connection would keep a buffer that was swapped in
	} else {
		response.SwapBody(body)
	}
	response.SetStatusCode(x.call.Reply().StatusCode())
	response.Header.SetContentType("application/json")
	x.observePrompt()
	x.announce()
	x.rememberResponse(x.draft.request.Stored())
	x.call.Close()
	x.finish(nil)
	if cost := x.record.Cost; cost.Known {
		response.Header.Set(headerCost, cost.Value.Total().String())
	}
	return nil
}

// renamed puts the model's name, as clients know it, in place of the backend's.
func renamed(body []byte, name jsonscan.Span, m *model) []byte {
	if name.Len() == 0 {
		return body
	}
	return slices.Replace(body, name.Start, name.End, m.quotedName...)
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
	if _, ok := errors.AsType[*upstream.DialError](err); ok {
		fault.Blame, fault.What = wire.BlameUnreachable, "could not be reached"
	} else if errors.Is(err, upstream.ErrTooLarge) {
		fault.What = "sent a reply that is too large"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		fault.Blame = wire.BlameTimeout
		switch timeouts := &x.cfg.Timeouts; {
		case x.timing.Started():
			fault.What = "went silent for " + timeouts.Idle.String() + " in the middle of the answer"
		case x.record.Stream:
			fault.What = "gave no first token within " + timeouts.FirstToken.String()
		default:
			fault.What = "did not answer within " + timeouts.Unstreamed.String()
		}
	}
	return fault
}
