package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/internal/wire/sse"
)

const (
	// usageWait is how long usage may take to follow the last finish reason.
	usageWait = 5 * time.Second
	// closeWait is how long a backend may take to end its reply after the last
	// event. Reading that end is what lets the connection be used again.
	closeWait = 100 * time.Millisecond
	// Events that arrive together leave together, up to this many bytes.
	largestWrite = 32 << 10
	// mostHeldBack bounds the keep-alives that gather behind an answer's opening.
	mostHeldBack = 1 << 20
)

// stream relays a backend's events. fasthttp calls WriteTo on the connection's
// goroutine once the handler has returned, and CloseWithError after it.
type stream struct {
	x         *exchange
	events    *sse.Reader
	unsent    []byte
	silence   inbound.SlidingDeadline
	hideUsage bool // the gateway asked for usage, and the client did not
	stored    bool
	winding   bool // the answer is whole, and the deadline no longer slides
	ended     bool // the last event is with the client, or next in line
	endAt     int  // where in unsent that event starts
	atEOF     bool
	swollen   bool // unsent has grown for a large event, and is not to be kept
}

// openStream waits for the backend's first output, and only then commits to it.
// Headers alone prove nothing: vLLM sends them before it has looked at the request.
func (x *exchange) openStream() *wire.Fault {
	request := x.request.Parsed()
	s := &stream{
		x: x, events: sse.NewReader(&x.call), silence: inbound.SlidingDeadline{After: x.cfg.Timeouts.Silence()},
		hideUsage: !request.WantUsage, stored: request.Stored(),
	}
	if fault := s.awaitOutput(); fault != nil {
		return fault
	}
	x.streaming = true
	s.rememberResponse()
	x.noteAnswer()
	x.request.Observe(x.seat.Replica.Number, x.record.Time)
	x.releaseBody()
	x.announce()
	if x.seat.Kind.ClosesAfterStream {
		x.call.Spoil()
	}
	switch {
	case x.headersSent:
		if degraded := x.record.Degraded; len(degraded) > 0 {
			s.unsent = slices.Concat([]byte(": x-sluice-degraded: "+strings.Join(degraded, ", ")+"\n\n"), s.unsent)
		}
		_, _ = s.WriteTo(x.out)
	case !x.http.Request.Header.IsHTTP11(): // such as nginx by default, to which fasthttp would send chunks
		_, _ = s.WriteTo(x.sendHeadersNow())
	default:
		setStreamHeaders(&x.http.Response.Header)
		x.http.SetBodyStream(s, -1)
	}
	return nil
}

// awaitOutput holds back the events that only announce an answer, so that a replica can still fail unseen.
func (s *stream) awaitOutput() *wire.Fault {
	mostOpenings := 8 + int(s.x.prompt.Choices) // each choice opens with its role
	for openings := 0; ; {
		switch event, fault := s.relayEvent(); {
		case fault != nil:
			return fault
		case event.Kind == wire.EventEnd && s.x.backendDialect.UsageOptIn:
			return wire.Broken("ended its stream without an answer")
		case event.Kind == wire.EventComment || event.Kind == wire.EventUsageOnly:
			if openings == 0 && len(s.unsent) > largestWrite {
				s.unsent = s.unsent[:0] // keep-alives that the client has not missed
			} else if len(s.unsent) > mostHeldBack {
				return nil
			}
		case !event.Opening || openings == mostOpenings:
			return nil
		default:
			openings++
		}
	}
}

// rememberResponse must come before the client can learn the response's id, or have its sealed reasoning.
func (s *stream) rememberResponse() {
	if x := s.x; s.stored && x.streaming && x.reply.ID != "" {
		x.g.responses.Begin(&x.record, x.reply.ID)
		s.stored = false
	}
	if x := s.x; x.streaming && (len(x.reply.Seals) > 0 || x.replay.Searching()) {
		x.rememberSeals()
	}
}

// WriteTo relays the rest of the stream. It returns no error even if the stream
// breaks, since the client is better told by an event that its SDK will raise.
func (s *stream) WriteTo(client io.Writer) (int64, error) {
	x := s.x
	x.out = client
	defer func() {
		if panicked := recover(); panicked != nil {
			s.unsent = s.unsent[:0] // it may have the last event, or half of one
			s.fail(x.survive(panicked))
		}
	}()
	for !s.ended {
		if x.hold.Due(&x.reply) {
			if err := x.hold.Grow(x.client.Context(), &x.reply, s.flush); err != nil {
				s.fail(cmp.Or(x.interrupted(), err))
				return 0, nil
			}
		}
		if _, fault := s.relayEvent(); fault != nil {
			s.broke(fault)
			return 0, nil
		}
	}
	if err := x.hold.CapError(&x.reply); err != nil {
		s.unsent = s.unsent[:s.endAt]
		s.fail(err)
		return 0, nil
	}
	x.finish(nil)
	s.flush()
	s.readToEnd()
	return 0, nil
}

// broke ends a stream whose backend has failed, or whose client has left.
func (s *stream) broke(fault *wire.Fault) {
	x := s.x
	if x.reply.Finished() && fault.Cause != nil {
		// The answer is whole. At most its usage was lost, and will be estimated.
		x.finish(nil)
		s.flush()
		return
	}
	err := x.interrupted()
	if errors.Is(fault.Cause, errNoReplyMemory) {
		err = bodymem.ErrExhausted()
	} else if err == nil {
		fault.Conceal(x.seat.APIKey)
		if isFailure(fault.Late()) {
			x.noteFailure(fault.Late()).NotRetried()
		}
		x.leaveAfter(fault)
		err = fault.StreamError()
	}
	s.fail(err)
}

func (s *stream) fail(err *wire.Error) {
	s.x.finish(err)
	s.unsent = append(s.unsent, s.x.reply.ErrorEvent(err)...)
	s.flush()
}

// readToEnd passes on whatever trails the last event.
func (s *stream) readToEnd() {
	s.x.call.SetDeadline(time.Now().Add(closeWait))
	for {
		event, err := s.nextEvent()
		if err != nil {
			s.flush()
			return
		}
		s.unsent = append(s.unsent, event.Raw...)
	}
}

// relayEvent meters the next event and lines it up for the client.
func (s *stream) relayEvent() (wire.Event, *wire.Fault) {
	x := s.x
	raw, err := s.nextEvent()
	if err != nil {
		return wire.Event{}, x.transportFault(err)
	}
	event := x.reply.ReadEvent(raw)
	switch event.Kind {
	case wire.EventError:
		return event, x.reply.Fault
	case wire.EventToken:
		first := !x.timing.Started()
		x.timing.Token(x.elapsed())
		x.seat.CountToken()
		if first {
			x.seat.FirstToken()
		}
	case wire.EventEnd:
		s.ended, s.endAt = true, len(s.unsent)
	case wire.EventComment:
		// Keep-alives hold off the idle timeout, but a proxy can send them for an engine that has hung.
		if limit := max(x.cfg.Timeouts.FirstToken, x.cfg.Timeouts.Idle); x.timing.Started() && x.elapsed()-x.timing.Last() > limit {
			return event, &wire.Fault{Blame: wire.BlameTimeout, What: "sent only keep-alives for " + limit.String() + " in the middle of the answer"}
		}
	}
	if x.reply.Finished() && !s.winding {
		// The engine has done all its work, so its usage is worth waiting for
		// even if the client is not.
		s.winding = true
		x.call.Detach()
		x.call.SetDeadline(time.Now().Add(min(usageWait, s.silence.After)))
	} else if s.winding && event.Kind == wire.EventToken {
		// Its finish reason came too soon. It goes on for as long as the client stays.
		if cause := context.Cause(x.client.Context()); cause != nil {
			return event, x.transportFault(cause)
		}
		x.call.SetDeadline(time.Now().Add(min(x.cfg.Timeouts.Idle, s.silence.After)))
	}
	s.rememberResponse()
	if event.Kind != wire.EventUsageOnly || !s.hideUsage {
		s.lineUp(raw.Raw, event)
	}
	return event, nil
}

func (s *stream) lineUp(raw []byte, event wire.Event) {
	s.swollen = s.swollen || len(raw) > sse.Large
	if name := event.Model; name.Len() > 0 {
		s.unsent = append(append(s.unsent, raw[:name.Start]...), s.x.model.QuotedName...)
		raw = raw[name.End:]
	}
	s.unsent = append(s.unsent, raw...)
}

// nextEvent returns the backend's next event. Before it waits for one, the
// client gets all that is lined up.
func (s *stream) nextEvent() (sse.Event, error) {
	call := &s.x.call
	for {
		if event, ok := s.events.Next(); ok {
			return event, nil
		}
		if !call.Buffered() || len(s.unsent) >= largestWrite {
			s.flush()
		}
		if s.x.timing.Started() && !s.winding {
			if deadline, moved := s.silence.Slide(); moved {
				call.SetDeadline(deadline)
				s.x.hold.Renew()
			}
		}
		if err := s.events.Fill(); err != nil {
			return s.lastEvent(err)
		}
		// A large event is held twice over, for as long as its client takes to read it.
		if size := 2 * s.events.Size(); size > bodymem.Small || s.x.replyMemory.Bytes() > 0 {
			if err := s.x.holdReplyMemory(size + cap(s.unsent) - bodymem.Small); err != nil {
				return sse.Event{}, err
			}
		}
	}
}

// lastEvent returns a final event that lacks only its blank line, else err.
func (s *stream) lastEvent(err error) (sse.Event, error) {
	rest := s.events.Rest()
	whole := bytes.HasSuffix(rest.Raw, []byte("\n")) || string(rest.Data) == "[DONE]"
	if err != io.EOF || s.atEOF || rest.Data == nil || !whole { //nolint:errorlint // only a clean end counts
		return sse.Event{}, err
	}
	s.atEOF = true
	rest.Raw = append(bytes.TrimRight(rest.Raw, "\r\n"), "\n\n"...)
	return rest, nil
}

// flush needs no error: a write that fails ends the client's context, which
// closes the call, and so the next read.
func (s *stream) flush() {
	if s.x.streaming && len(s.unsent) > 0 {
		_, _ = s.x.out.Write(s.unsent)
		if s.unsent = s.unsent[:0]; s.swollen {
			s.unsent, s.swollen = nil, false
		}
	}
}

// CloseWithError ends the exchange, whether or not WriteTo ran.
func (s *stream) CloseWithError(error) error {
	if x := s.x; x != nil {
		s.x = nil
		x.closeBody()
	}
	return nil
}

// SupportsBodyWriteTo has fasthttp call WriteTo, where each write is flushed.
func (*stream) SupportsBodyWriteTo() bool { return true }

func (*stream) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }
