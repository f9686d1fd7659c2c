package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	responsesInMemory = 100_000
	// ledgerWait bounds the few reads of the ledger that anything waits for.
	ledgerWait = time.Second
)

// responseHome is whose a stored response is, and where it is kept.
type responseHome struct {
	team, model, backend string
	holdout              bool
	context              int64 // its tokens, once it has ended
}

// responseIndex finds the homes of stored responses: recent ones in memory, and
// older ones, or those from before a restart, by their records.
type responseIndex struct {
	recent *lru.Cache[string, responseHome]
	ledger *ledger.Reader
	shared bool // another gateway may have made a response a moment ago

	conversations *lru.Cache[storedConversation, int64] // the tokens of each
}

func newResponseIndex(reader *ledger.Reader, shared bool) *responseIndex {
	recent, _ := lru.New[string, responseHome](responsesInMemory) // fails only for a size below 1
	conversations, _ := lru.New[storedConversation, int64](responsesInMemory)
	return &responseIndex{recent: recent, conversations: conversations, ledger: reader, shared: shared}
}

func (x *responseIndex) find(ctx context.Context, id string) (responseHome, error) {
	const lookAgain = 25 * time.Millisecond
	for began := time.Now(); ; {
		home, err := x.look(ctx, id)
		if err == nil || !x.shared || time.Since(began) > ledgerWait || !sleep(ctx, lookAgain, nil) {
			return home, err
		}
	}
}

func (x *responseIndex) look(ctx context.Context, id string) (responseHome, error) {
	if home, ok := x.recent.Get(id); ok {
		return home, nil
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	record, err := x.ledger.ByResponseID(ctx, id)
	if err != nil {
		return responseHome{}, err
	}
	home := responseHome{record.Team, record.Model, record.Backend, record.Holdout, contextAfter(&record.Tokens)}
	x.recent.Add(id, home)
	return home, nil
}

// rememberResponse notes where the reply is kept, if it is. An id that a backend
// gives out twice stays with its first owner.
func (x *exchange) rememberResponse(stored bool) {
	if id := x.reply.ID; stored && id != "" {
		home := responseHome{team: x.record.Team, model: x.model.Name, backend: x.seat.Name, holdout: x.record.Holdout}
		if taken, _ := x.g.responses.recent.ContainsOrAdd(id, home); !taken {
			x.record.ResponseID = id
			x.g.desk.announceResponse(id, home)
		}
	}
}

// homeOf finds one of the caller's own stored responses.
func (x *exchange) homeOf(id string) (responseHome, *wire.Error) {
	home, err := x.g.responses.find(x.client.Context(), id)
	switch {
	case errors.Is(err, ledger.ErrNotFound) || err == nil && home.team != x.caller.Team.Name:
		return home, wire.Errorf(http.StatusNotFound, wire.CodeResponseNotFound,
			"Your team has no stored response %.100q. Send the whole conversation instead.", id)
	case err != nil:
		x.g.log.Warn("can't look up a stored response", "id", x.record.ID, "error", err)
		return home, wire.Errorf(http.StatusServiceUnavailable, wire.CodeInternal,
			"The gateway can't look up stored responses just now. Try again shortly.").After(time.Second)
	}
	return home, nil
}

// followResponse ties the request to the replica that keeps the response it continues.
func (x *exchange) followResponse(id string) *wire.Error {
	home, err := x.homeOf(id)
	switch {
	case err != nil && err.Status == http.StatusNotFound && len(x.cfg.Teams) == 0:
		return nil // it may be from before the gateway, and there is nobody to keep it from
	case err != nil:
		return err.About("previous_response_id")
	case !x.g.dispatcher.any(x.asked.pool, func(m *member) bool { return m.Name == home.backend }):
		return wire.Errorf(http.StatusNotFound, wire.CodeResponseNotFound,
			"The response was made by the model %q, on a replica that does not serve %q. Send the whole conversation instead.",
			home.model, x.asked.Name).About("previous_response_id")
	}
	x.ticket.home, x.continuesHoldout, x.prompt.StoredContext = home.backend, home.holdout, home.context
	return nil
}

func errHomeDown() *wire.Error {
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeNoBackend,
		"The replica that keeps this response is not healthy, or is drained. Try again shortly, or send the whole conversation.").After(lookEvery)
}

// serveStored reads or deletes a stored response. That is no work for an engine,
// so it takes no seat and leaves no record.
func (x *exchange) serveStored(id, query string) *wire.Error {
	home, err := x.homeOf(id)
	if err != nil {
		return err
	}
	var keeper *member
	if x.model = x.cfg.models[home.model]; x.model == nil || !x.g.dispatcher.any(x.model.pool, func(m *member) bool {
		keeper = m
		return m.Name == home.backend
	}) {
		return wire.Errorf(http.StatusNotFound, wire.CodeResponseNotFound, "The replica that kept the response %q is no longer in service.", id)
	}

	path := keeper.URL.API + "/responses/" + id
	if query != "" {
		path += "?" + query
	}
	x.prepareCall(keeper, string(x.http.Method()), path)
	timeouts := &x.cfg.Timeouts
	if err := x.call.Send(x.client.Tether(), nil, timeouts.Connect, time.Now().Add(timeouts.Unstreamed)); err != nil {
		return x.transportFault(err).ClientError()
	}
	if x.call.Reply().StatusCode()/100 != 2 {
		fault := x.readFault()
		fault.Conceal(keeper.APIKey)
		return fault.ClientError()
	}
	body, readErr := x.readWhole(nil)
	if errors.Is(readErr, errNoReplyMemory) {
		return bodymem.ErrExhausted()
	} else if readErr != nil {
		return x.transportFault(readErr).ClientError()
	}
	x.announce()
	x.http.SetStatusCode(x.call.Reply().StatusCode())
	x.http.SetContentTypeBytes(x.call.Reply().ContentType())
	x.sendWhole(renamed(body, wire.ModelSpan(body), x.model))
	return nil
}
