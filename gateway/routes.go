package gateway

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/process/convoy"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	modelsPath    = "/v1/models"
	responsesPath = "/v1/responses/"
)

// handle takes every request on the application port.
func (g *Gateway) handle(ctx *fasthttp.RequestCtx) {
	convoy.Join()
	x := g.newExchange(ctx)
	defer func() {
		// What panicked once can do so again while the request is recorded.
		if panicked := recover(); panicked != nil {
			writeError(&ctx.Response, x.survive(panicked), x.api)
		}
		// A chunked stream outlives its handler, and closes the exchange itself.
		if !ctx.IsBodyStream() {
			x.close()
		}
	}()
	defer func() {
		if panicked := recover(); panicked != nil {
			x.refuse(x.survive(panicked))
		}
	}()
	if !ctx.Request.Header.IsHTTP11() {
		ctx.SetConnectionClose() // sendUnchunked must not overtake an earlier reply
	}
	if g.retiring.Load() {
		ctx.SetConnectionClose()
	}
	if err := x.route(); err != nil {
		x.refuse(err)
	}
}

// route matches the path as it was sent. fasthttp's own Path decodes and tidies
// it, which would let one path stand for another.
func (x *exchange) route() *wire.Error {
	target := x.http.Request.Header.RequestURI()
	path, query, _ := bytes.Cut(target, []byte("?"))

	if x.api = wire.Route(path); x.api != nil {
		if x.api.IDHeader != "" {
			x.http.Response.Header.Set(x.api.IDHeader, x.record.ID)
		}
		return x.guarded(x.serve, http.MethodPost)
	}
	if string(path) == modelsPath {
		return x.guarded(x.listModels, http.MethodGet)
	}
	if string(path) == "/v1/usage" {
		return x.guarded(x.showUsage, http.MethodGet)
	}
	if string(path) == outcomesPath {
		return x.guarded(x.takeOutcomes, http.MethodPost)
	}
	if name, ok := bytes.CutPrefix(path, []byte(modelsPath+"/")); ok {
		return x.guarded(func() *wire.Error { return x.showModel(string(name)) }, http.MethodGet)
	}
	if id, ok := bytes.CutPrefix(path, []byte(responsesPath)); ok && wire.ValidResponseID(id) {
		return x.guarded(func() *wire.Error { return x.serveStored(string(id), string(query)) }, http.MethodGet, http.MethodDelete)
	}
	return wire.Errorf(http.StatusNotFound, wire.CodeNotFound,
		"There is no route %.200q. The base URL ends in /v1, and requests go to paths such as /v1/chat/completions.", path)
}

// guarded serves a route to a known caller who uses one of its methods.
func (x *exchange) guarded(serve func() *wire.Error, methods ...string) *wire.Error {
	if !slices.Contains(methods, string(x.http.Method())) {
		allowed := strings.Join(methods, ", ")
		x.http.Response.Header.Set("Allow", allowed)
		return wire.Errorf(http.StatusMethodNotAllowed, wire.CodeMethodNotAllowed, "This route takes only %s.", allowed)
	}
	if err := x.refuseWebPages(); err != nil {
		return err
	}
	if err := x.authenticate(); err != nil {
		return err
	}
	return serve()
}

// refuseMalformed answers a request that fasthttp could not read.
func refuseMalformed(ctx *fasthttp.RequestCtx, cause error) {
	err := wire.BadRequest(wire.CodeInvalidRequest, "", "The request is not valid HTTP/1.1.")
	if _, tooLong := errors.AsType[*fasthttp.ErrSmallBuffer](cause); tooLong {
		err = wire.Errorf(http.StatusRequestHeaderFieldsTooLarge, wire.CodeTooLarge,
			"The request's headers are over the limit of %d KiB. Send fewer or shorter ones.", headerLimit>>10)
	} else if errors.Is(cause, os.ErrDeadlineExceeded) {
		err = inbound.ErrSlowRequest()
	}
	ctx.Response.Header.Set(headerRequestID, newRequestID(time.Now()))
	writeError(&ctx.Response, err, nil)
}
