package gateway

import (
	"sync"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/inbound"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// draft is a request's body and all that points into it.
type draft struct {
	memory  *bodymem.Allocation
	body    []byte // as the client sent it, unless a template made it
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
	d := drafts.Get().(*draft)
	x.draft, d.body, d.memory, d.request.Team = d, x.body.Bytes(), &x.body.Memory, x.caller.Team.Name
	request := &x.draft.request
	err := request.Scan(x.api, x.draft.body)
	x.record.ModelRequested, x.record.Stream = label(request.Model), request.Stream
	if err != nil {
		return err
	}
	if !x.draft.countSpans() {
		return bodymem.ErrExhausted()
	}
	x.record.User = label(request.User())
	return x.chooseClass(request.Value(wire.FieldServiceTier).Bytes())
}

func (x *exchange) readBody() *wire.Error {
	memory := x.g.bodies.Allocation(x.caller.Team.Name, x.cfg.Limits.BodyMemory)
	return x.body.Read(x.http, memory, inbound.BodyLimits{Size: x.cfg.Limits.Body, Idle: x.cfg.Timeouts.Idle})
}

// countSpans counts what is noted of each message and tool, if that outweighs the body. Tiny ones can, many times over.
func (d *draft) countSpans() bool {
	const each = 256
	size := each * (len(d.request.Prompt.Messages) + len(d.request.Prompt.Tools))
	return size <= d.memory.Bytes() || d.memory.Grow(size)
}

// Take implements cache.Memory. The room is held until countEdits.
func (d *draft) Take(bytes int) bool {
	if !d.memory.Grow(bytes) {
		return false
	}
	d.edited += bytes
	return true
}

func (d *draft) giveBack(bytes int) {
	d.memory.Add(-bytes)
	d.edited -= bytes
}

// render makes the body with its template in place, and scans that.
func (d *draft) render(template *cache.Template) *wire.Error {
	if !d.Take(template.Memory()) {
		return bodymem.ErrExhausted()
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
		d.memory.Add(more)
	}
	d.trimmed = body
}

// countEdits keeps as much of the room that was taken as the edits have filled.
func (d *draft) countEdits() {
	if spare := d.edited - d.request.EditBytes(); spare != 0 {
		d.giveBack(spare)
	}
}

// dropDraft lets go of the body, so that a long stream does not hold its prompt.
func (x *exchange) dropDraft() {
	x.body.Release()
	d := x.draft
	if d == nil {
		return
	}
	x.draft = nil
	d.memory, d.body, d.context, d.trimmed, d.edited = nil, nil, nil, nil, 0
	x.plan.Context, x.plan.Memory = nil, nil
	d.request.Reset()
	d.out.Reset()
	clear(d.pieces[:cap(d.pieces)])
	drafts.Put(d)
}
