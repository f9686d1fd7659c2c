package gateway

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/internal/wire/sse"
)

// canary is a tiny request of the gateway's own. No caller has had a hand in it,
// so what becomes of it says something about the replica alone.
type canary struct {
	to       *member
	api      *wire.API
	streamed bool
}

// canaryResult is what became of one or more canaries.
type canaryResult uint8

// The results, from the one that says least. Of several, the highest stands.
const (
	canaryUnsupported canaryResult = iota
	canaryFailed
	canaryRefused // which may only mean that the engine dislikes so short a request
	canarySilent
	canaryPassed
)

const largestCanaryReply = 4 << 20

// sendCanaries sends each in turn, until one passes or gets no reply in time.
func sendCanaries(ctx context.Context, canaries []canary, patience time.Duration) (result canaryResult) {
	for _, c := range canaries {
		if result = max(result, c.send(ctx, patience)); result >= canarySilent {
			break
		}
	}
	return result
}

func (c canary) send(ctx context.Context, patience time.Duration) canaryResult {
	deadline := time.Now().Add(patience)
	fault := c.exchange(ctx, deadline)
	switch {
	case fault == nil || fault.Blame == wire.BlameBusy:
		return canaryPassed
	case !time.Now().Before(deadline):
		return canarySilent
	case fault.Blame == wire.BlameUnsupported:
		return canaryUnsupported
	case fault.Blame == wire.BlameRequest || fault.Blame == wire.BlameCredentials:
		return canaryRefused
	}
	return canaryFailed
}

func (c canary) exchange(ctx context.Context, deadline time.Time) *wire.Fault {
	var call upstream.Call
	defer call.Close()
	tether := upstream.NewTether(ctx)
	defer tether.Close()

	body := c.api.SmallestRequest(c.to.quotedModel, c.streamed)
	c.to.prepare(&call, c.api, http.MethodPost, c.to.URL.API+c.api.Suffix())
	call.Header.Set(headerRequestID, "canary_"+newRequestID(time.Now()))
	if err := call.Send(tether, [][]byte{body}, time.Until(deadline), deadline); err != nil {
		return wire.Broken("did not reply")
	}
	text, err := call.ReadAll(nil, largestCanaryReply)
	switch status := call.Reply().StatusCode(); {
	case status/100 != 2:
		return wire.ParseFault(status, text)
	case err != nil:
		return wire.Broken("cut its reply short")
	}
	var request wire.Request
	_ = request.Scan(c.api, body) // it is our own
	reply := wire.NewReply(&request)
	if !request.Stream || isJSON(call.Reply()) {
		reply.ReadBody(text)
		return reply.Fault
	}
	events := sse.NewReader(bytes.NewReader(append(text, "\n\n"...)))
	for reply.Fault == nil && !reply.Finished() {
		if event, ok := events.Next(); ok {
			reply.ReadEvent(event)
		} else if events.Fill() != nil {
			return wire.Broken("ended its stream before the answer was complete")
		}
	}
	return reply.Fault
}
