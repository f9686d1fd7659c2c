package wire

import (
	"cmp"
	"slices"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// edit replaces a span of the body. Edits never overlap.
type edit struct {
	at   jsonscan.Span
	with []byte
}

func (r *Request) replace(at jsonscan.Span, with []byte) {
	r.edits = append(r.edits, edit{at, with})
}

func (r *Request) insert(at int, text []byte) { r.replace(jsonscan.Span{Start: at, End: at}, text) }

// ToolsChanged puts the prompt's tools, as they now stand, in the places of
// those that were scanned. Call it once, after reordering or rewriting them.
func (r *Request) ToolsChanged() {
	for i, place := range r.Prompt.toolPlaces {
		r.replace(place, r.Prompt.Tools[i].Text)
	}
	r.Prompt.ToolList = nil
}

// Rewrite starts again from a copy of the body in which only the text of strings differs. Edits so far are lost.
func (r *Request) Rewrite(body []byte) {
	_ = r.Scan(r.API, body) // it is as valid as the body that it replaces
	r.rewritten = len(body)
}

// EditBytes returns the length of all that has been written for the request since it was scanned.
func (r *Request) EditBytes() int {
	n := r.rewritten + len(r.Prompt.Appended)
	for _, e := range r.edits {
		n += len(e.with)
	}
	return n
}

func byPosition(a, b edit) int {
	return cmp.Or(a.at.Start-b.at.Start, a.at.End-b.at.End)
}

// Outgoing is a request as one backend gets it. Its edits leave the Request as
// it was, for the next backend. Each field may be edited once.
type Outgoing struct {
	request *Request
	edits   []edit
}

// Begin starts again from r, keeping the room that o already has.
func (o *Outgoing) Begin(r *Request) {
	o.request, o.edits = r, append(o.edits[:0], r.edits...)
}

// Reset lets go of the request.
func (o *Outgoing) Reset() {
	clear(o.edits[:cap(o.edits)])
	o.request, o.edits = nil, o.edits[:0]
}

// Request returns the request that is being edited.
func (o *Outgoing) Request() *Request { return o.request }

// Set gives a field a value, adding it at the end if the body lacks it.
func (o *Outgoing) Set(field Field, value jsonscan.Value) {
	if at := o.request.members[field].value; at.Len() > 0 {
		o.edits = append(o.edits, edit{at, value})
		return
	}
	end := jsonscan.Span{Start: o.request.end, End: o.request.end}
	o.edits = append(o.edits, edit{end, addedKeys[field]}, edit{end, value})
}

var addedKeys = func() (keys [fieldCount][]byte) {
	for field, name := range fieldNames {
		keys[field] = []byte(`,"` + name + `":`)
	}
	return keys
}()

// Remove takes a field out of the body, if it is there.
func (o *Outgoing) Remove(field Field) { o.remove(o.request.members[field]) }

func (o *Outgoing) remove(m member) {
	if m.value.Len() == 0 {
		return
	}
	// The model always stays, so taking the comma on its side leaves valid JSON
	// whichever others go.
	at := jsonscan.Span{Start: m.prevEnd, End: m.value.End}
	if m.start < o.request.members[FieldModel].start {
		at = jsonscan.Span{Start: m.start, End: m.nextKey}
	}
	o.edits = append(o.edits, edit{at: at})
}

// AppendPieces appends the edited body to dst, as slices of the original and of
// the edits. A request with no edits is the one piece that came in.
func (o *Outgoing) AppendPieces(dst [][]byte) [][]byte {
	slices.SortStableFunc(o.edits, byPosition)
	body, done := o.request.body, 0
	for _, e := range o.edits {
		dst = append(dst, body[done:e.at.Start], e.with)
		done = e.at.End
	}
	return append(dst, body[done:])
}
