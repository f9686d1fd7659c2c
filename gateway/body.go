package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	// A buffer is not sized by a declared length beyond this, nor kept for reuse.
	trustedBodySize = 1 << 20
	// fasthttp reads this much of a body before the handler runs.
	prefetchedBody = 8 << 10
	lingerTime     = 10 * time.Second
)

// draft is a request's body and all that points into it.
type draft struct {
	body    []byte
	trimmed []byte // what goes in its place, if it is cut down
	request wire.Request
	out     wire.Outgoing
	pieces  [][]byte
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// readRequest reads and scans the body.
func (x *exchange) readRequest() *wire.Error {
	x.draft = drafts.Get().(*draft)
	if err := x.readBody(); err != nil {
		return err
	}
	request := &x.draft.request
	err := request.Scan(x.api, x.draft.body)
	x.record.ModelRequested, x.record.Stream = label(request.Model), request.Stream
	if err != nil {
		return err
	}
	x.record.User = label(request.User())
	return x.chooseClass(request.Value(wire.FieldServiceTier).Bytes())
}

func (x *exchange) readBody() *wire.Error {
	header, limit := &x.http.Request.Header, x.cfg.Limits.Body
	if encoding := header.ContentEncoding(); len(encoding) > 0 && !strings.EqualFold(string(encoding), "identity") {
		return wire.Errorf(http.StatusUnsupportedMediaType, wire.CodeInvalidRequest, "The request body is compressed. Send it as it is.")
	}
	declared := header.ContentLength()
	if declared > limit {
		return errTooLarge(limit)
	}
	source := x.http.RequestBodyStream()
	body := slices.Grow(x.draft.body[:0], min(max(declared, 0), trustedBodySize)+1)
	patience := slidingDeadline{after: x.cfg.Timeouts.Idle}
	for source != nil {
		if declared < 0 || declared > prefetchedBody {
			if deadline, moved := patience.slide(); moved {
				_ = x.client.SetReadDeadline(deadline) // on a closed connection the read fails anyway
			}
		}
		if len(body) == cap(body) {
			body = slices.Grow(body, min(max(len(body), prefetchedBody), limit+1-len(body)))
		}
		n, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > limit:
			return errTooLarge(limit)
		case err == io.EOF && len(body) >= declared: // a cut body can give an error that wraps EOF
			source = nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSlowRequest()
		case err != nil:
			return wire.BadRequest(wire.CodeInvalidRequest, "", "The request body was cut short, or its chunks are malformed.")
		}
	}
	x.draft.body, x.bodyRead = body, true
	return nil
}

func errTooLarge(limit int) *wire.Error {
	return wire.Errorf(http.StatusRequestEntityTooLarge, wire.CodeTooLarge,
		"The request body is over the limit of %s. Send less, or ask the operator to raise limits.body.", humanize.IBytes(uint64(limit)))
}

func errSlowRequest() *wire.Error {
	return wire.Errorf(http.StatusRequestTimeout, wire.CodeRequestTimeout, "The request stopped arriving. Send it again.")
}

// dropDraft lets go of the body, so that a long stream does not hold its prompt.
func (x *exchange) dropDraft() {
	d := x.draft
	if d == nil {
		return
	}
	x.draft = nil
	if cap(d.body) <= 2*trustedBodySize {
		d.trimmed = nil
		d.request.Reset()
		d.out.Reset()
		clear(d.pieces[:cap(d.pieces)])
		drafts.Put(d)
	}
}

// lingerOverBody sends the response to a request whose body is still arriving,
// and then throws the rest away. Closing at once would reset the connection,
// and a client that writes before it reads would never see why.
func (x *exchange) lingerOverBody() {
	if declared := x.http.Request.Header.ContentLength(); declared != -1 && declared <= prefetchedBody {
		return
	}
	response := new(fasthttp.Response)
	x.http.Response.CopyTo(response)
	response.SetConnectionClose()
	x.http.HijackSetNoResponse(true)
	x.client.writeLimit = slidingDeadline{after: lingerTime} // fasthttp clears the deadlines
	x.http.Hijack(func(conn net.Conn) {
		if _, err := response.WriteTo(conn); err == nil {
			_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
			_, _ = io.Copy(io.Discard, conn)
		}
	})
}
