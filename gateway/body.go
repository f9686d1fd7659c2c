package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/wire"
)

const (
	// slowestUpload is the least that a body must average, in bytes a second, after the idle timeout.
	slowestUpload = 32 << 10
	// fasthttp reads this much of a body before the handler runs.
	prefetchedBody = 8 << 10
	lingerTime     = 10 * time.Second
)

// draft is a request's body and all that points into it.
type draft struct {
	lease   lease
	memory  int // limits.body_memory
	buffer  *buffer
	body    []byte // in the buffer, unless a template made it
	context []byte // of its template, to be appended
	trimmed []byte // what goes in its place, if it is cut down
	edited  int    // bytes that the lease has for editing
	request wire.Request
	out     wire.Outgoing
	pieces  [][]byte
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// readRequest reads and scans the body.
func (x *exchange) readRequest() *wire.Error {
	if err := x.readBody(); err != nil {
		return err
	}
	request := &x.draft.request
	err := request.Scan(x.api, x.draft.body)
	x.record.ModelRequested, x.record.Stream = label(request.Model), request.Stream
	if err != nil {
		return err
	}
	if !x.draft.countSpans(x.cfg.Limits.BodyMemory) {
		return errNoMemory()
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
	d := drafts.Get().(*draft)
	x.draft, d.lease = d, x.g.bodies.leaseFor(x.caller.Team.Name)
	d.memory, d.request.Team = x.cfg.Limits.BodyMemory, x.caller.Team.Name
	// Beyond a small body, room is given for bytes that have come, and not for those that are promised.
	if !d.reserve(min(declared, smallBody), x.cfg.Limits.BodyMemory) {
		return errNoMemory()
	}
	patience := slidingDeadline{after: x.cfg.Timeouts.Idle}
	for source := x.http.RequestBodyStream(); source != nil; {
		if declared < 0 || declared > prefetchedBody {
			if deadline, moved := patience.slide(); moved {
				if x.elapsed() > patience.after+time.Duration(len(d.body))*time.Second/slowestUpload {
					return errSlowRequest()
				}
				_ = x.client.SetReadDeadline(deadline) // on a closed connection the read fails anyway
			}
		}
		if len(d.body) == cap(d.body) && !d.reserve(believed(len(d.body), declared), x.cfg.Limits.BodyMemory) {
			return errNoMemory()
		}
		n, err := source.Read(d.body[len(d.body):cap(d.body)])
		d.body = d.body[:len(d.body)+n]
		switch {
		case len(d.body) > limit:
			return errTooLarge(limit)
		case err == io.EOF && len(d.body) >= declared: // a cut body can give an error that wraps EOF
			source = nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errSlowRequest()
		case err != nil:
			return wire.BadRequest(wire.CodeInvalidRequest, "", "The request body was cut short, or its chunks are malformed.")
		}
	}
	x.bodyRead = true
	return nil
}

// believed is the length to make room for. Taking the declared one once an eighth has come saves most of the copying.
func believed(come, declared int) int {
	if declared > 8*come {
		return come
	}
	return max(come, declared)
}

// reserve moves the body to a buffer that holds n bytes, if there is memory for one.
func (d *draft) reserve(n, memory int) bool {
	size := bufferSize(n)
	if !d.lease.grow(size-d.lease.bytes, memory) {
		return false
	}
	larger := getBuffer(size)
	d.body = append(larger.bytes, d.body...)
	d.buffer.free()
	d.buffer = larger
	return true
}

// countSpans counts what is noted of each message and tool, if that outweighs the body. Tiny ones can, many times over.
func (d *draft) countSpans(memory int) bool {
	const each = 256
	size := each * (len(d.request.Prompt.Messages) + len(d.request.Prompt.Tools))
	return size <= d.lease.bytes || d.lease.grow(size, memory)
}

// Take implements cache.Memory. The room is held until countEdits.
func (d *draft) Take(bytes int) bool {
	if !d.lease.grow(bytes, d.memory) {
		return false
	}
	d.edited += bytes
	return true
}

func (d *draft) giveBack(bytes int) {
	d.lease.add(-bytes)
	d.edited -= bytes
}

// render makes the body with its template in place, and scans that.
func (d *draft) render(template *cache.Template) *wire.Error {
	if !d.Take(template.Memory()) {
		return errNoMemory()
	}
	body, context, err := template.Render()
	if err != nil {
		return err
	}
	// These two stay. The rest of the room is for appending the context.
	d.body, d.context, d.edited = body, context, d.edited-cap(body)-cap(context)
	return d.request.Scan(d.request.API, body)
}

// trim cuts the body down, if there is memory for the copy.
func (d *draft) trim(how *wire.Trim) {
	if d.Take(2 * d.request.Size()) {
		d.setTrimmed(d.request.Trimmed(how))
		d.giveBack(2 * d.request.Size())
	}
}

func (d *draft) setTrimmed(body []byte) {
	if more := cap(body) - cap(d.trimmed); more != 0 {
		d.lease.add(more)
	}
	d.trimmed = body
}

// countEdits keeps as much of the room that was taken as the edits have filled.
func (d *draft) countEdits() {
	if spare := d.edited - d.request.EditBytes(); spare != 0 {
		d.giveBack(spare)
	}
}

func errTooLarge(limit int) *wire.Error {
	return wire.Errorf(http.StatusRequestEntityTooLarge, wire.CodeTooLarge,
		"The request body is over the limit of %s. Send less, or ask the operator to raise limits.body.", humanize.IBytes(uint64(limit)))
}

func errSlowRequest() *wire.Error {
	return wire.Errorf(http.StatusRequestTimeout, wire.CodeRequestTimeout, "The request stopped arriving, or came too slowly. Send it again.")
}

// dropDraft lets go of the body, so that a long stream does not hold its prompt.
func (x *exchange) dropDraft() {
	d := x.draft
	if d == nil {
		return
	}
	x.draft = nil
	d.lease.end()
	d.buffer.free()
	d.buffer, d.body, d.context, d.trimmed, d.edited = nil, nil, nil, nil, 0
	x.plan.Context, x.plan.Memory = nil, nil
	d.request.Reset()
	d.out.Reset()
	clear(d.pieces[:cap(d.pieces)])
	drafts.Put(d)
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
