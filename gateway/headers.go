package gateway

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// Header names are in the form that fasthttp keeps them in.
const (
	headerClass       = "X-Sluice-Class"
	headerTask        = "X-Sluice-Task"
	headerTags        = "X-Sluice-Tags"
	headerDegrade     = "X-Sluice-Degrade"
	headerStandardize = "X-Sluice-Standardize"
	headerTraceparent = "Traceparent"
	headerTracestate  = "Tracestate"

	headerRequestID = "X-Request-Id"
	headerModel     = "X-Sluice-Model"
	headerDegraded  = "X-Sluice-Degraded"
	headerCost      = "X-Sluice-Cost-Usd"
)

// Clients' text is kept in every record, so it is bounded.
const (
	longestLabel = 256
	mostTags     = 16
)

// forwardedHeaders are all that a backend sees of a client's. Others could steer
// an engine, as X-Vllm-Priority does, or give away the client's key.
var forwardedHeaders = [...]string{headerTraceparent, headerTracestate, "Anthropic-Version", "Anthropic-Beta", "Openai-Beta"}

func (x *exchange) header(name string) []byte {
	var key [24]byte
	return x.http.Request.Header.PeekCanonical(append(key[:0], name...))
}

// headerList returns all the lines of a header as one list.
func (x *exchange) headerList(name string) []byte {
	lines := x.http.Request.Header.PeekAll(name)
	if len(lines) == 1 {
		return lines[0]
	}
	return bytes.Join(lines, []byte(","))
}

// authenticate finds the caller by its key.
func (x *exchange) authenticate() *wire.Error {
	var key []byte
	if scheme, token, _ := bytes.Cut(x.header("Authorization"), []byte(" ")); bytes.EqualFold(scheme, []byte("Bearer")) {
		key = bytes.TrimSpace(token)
	}
	err := x.identify(key, x.header("X-Api-Key"))
	if err != nil && err.Status == http.StatusUnauthorized {
		x.http.Response.Header.Set("WWW-Authenticate", "Bearer")
	}
	return err
}

// readHeaders takes in who is calling and how it wants to be treated.
func (x *exchange) readHeaders() *wire.Error {
	r, team := &x.record, x.caller.Team
	r.Org, r.Product, r.Team, r.Key, r.Endpoint = team.Org, team.Product, team.Name, x.caller.Key, x.api.Path
	x.beginObserving()

	task := x.header(headerTask)
	if len(task) > longestLabel {
		return wire.BadRequest(wire.CodeInvalidRequest, "", "x-sluice-task is over %d bytes long. Send a shorter id.", longestLabel)
	}
	r.Task = string(task)
	for _, list := range x.http.Request.Header.PeekAll(headerTags) {
		if err := x.addTags(string(list)); err != nil {
			return err
		}
	}
	for _, option := range [...]struct{ header, value string }{{headerDegrade, "never"}, {headerStandardize, "off"}} {
		if given := x.header(option.header); len(given) > 0 && !strings.EqualFold(string(given), option.value) {
			return wire.BadRequest(wire.CodeInvalidRequest, "", "%s can only be %q. Leave it out otherwise.", strings.ToLower(option.header), option.value)
		}
	}
	return x.chooseClass(nil)
}

// optedOut reports whether the request has one of the headers that readHeaders
// has found to have its one value.
func (x *exchange) optedOut(header string) bool { return len(x.header(header)) > 0 }

func (x *exchange) chooseClass(serviceTier []byte) *wire.Error {
	name := x.header(headerClass)
	if x.class = x.cfg.directory.Class(x.caller, name, serviceTier); x.class == nil {
		return wire.Errorf(http.StatusForbidden, wire.CodeClassNotAllowed, "Team %s may not use the class %.100q. Set x-sluice-class to one of: %s.",
			x.caller.Team.Name, name, strings.Join(x.caller.Team.Classes, ", "))
	}
	x.record.Class = x.class.Name
	return nil
}

func (x *exchange) addTags(list string) *wire.Error {
	for pair := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, value, ok := strings.Cut(pair, "=")
		tag := meter.Tag{Key: strings.TrimSpace(key), Value: strings.TrimSpace(value)}
		switch {
		case !ok || tag.Key == "":
			return wire.BadRequest(wire.CodeInvalidRequest, "", "x-sluice-tags has %.100q, which is not key=value.", pair)
		case slices.ContainsFunc(x.record.Tags, func(t meter.Tag) bool { return t.Key == tag.Key }):
			return wire.BadRequest(wire.CodeInvalidRequest, "", "x-sluice-tags has the key %.100q twice. Send it once.", tag.Key)
		case len(pair) > longestLabel || len(x.record.Tags) == mostTags:
			return wire.BadRequest(wire.CodeInvalidRequest, "", "x-sluice-tags can have %d tags of %d bytes each. Send fewer or shorter ones.", mostTags, longestLabel)
		}
		x.record.Tags = append(x.record.Tags, tag)
	}
	return nil
}

// label bounds a text of the client's for the record.
func label(text string) string {
	if len(text) <= longestLabel {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:longestLabel], "")) // the record must not keep the rest alive
}

// announce tells the client which model is answering, and why if it is another.
func (x *exchange) announce() {
	header := &x.http.Response.Header
	header.Set(headerModel, x.model.Name)
	if len(x.record.Degraded) > 0 {
		header.Set(headerDegraded, strings.Join(x.record.Degraded, ", "))
	}
}

// refuse ends the exchange with an error in place of an answer.
func (x *exchange) refuse(err *wire.Error) {
	if x.finish(err); x.headersSent {
		x.refuseInStream(err)
		return
	}
	writeError(&x.http.Response, err, x.api)
}

func setStreamHeaders(header *fasthttp.ResponseHeader) {
	header.SetContentType("text/event-stream; charset=utf-8")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
}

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

// retryAfter returns the pause that a backend asks for, or 0.
func retryAfter(header *fasthttp.ResponseHeader) time.Duration {
	asked := wire.RetryAfter{Value: string(header.Peek("Retry-After")), Milliseconds: string(header.Peek("Retry-After-Ms"))}
	return asked.Wait(time.Now(), time.Minute) // a date is by the backend's clock, which is nearest the system's
}
