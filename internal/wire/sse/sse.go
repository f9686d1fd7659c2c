// Package sse splits a stream of server-sent events, keeping each one's bytes
// so that it can be passed on as it came.
package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// maxEvent bounds one event. The last event of a Responses stream repeats
	// the whole answer, so it can be large.
	maxEvent = 32 << 20

	// Large is the most memory that is worth keeping from one event to the next.
	// The first events of a Responses stream repeat its request's instructions and tools.
	Large = 8 << 10

	firstBuffer = 1 << 10
)

// ErrTooLarge is returned for an event longer than maxEvent.
var ErrTooLarge = errors.New("event too large")

// Event is one event, or a block of comments. Its slices last until the
// Reader's next call.
type Event struct {
	Raw    []byte // every line, through the blank one that ends it
	Name   []byte
	Data   []byte // nil for a block of comments; else Raw[DataAt:][:len(Data)]
	DataAt int
}

// Reader splits events whose lines end in LF or CRLF.
type Reader struct {
	src      io.Reader
	buf      []byte
	start    int // where the next event starts
	lineAt   int // where the first line that may be incomplete starts
	searched int // no line ends between lineAt and here
	err      error
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader {
	return &Reader{src: src, buf: make([]byte, 0, firstBuffer)}
}

// Next returns the next event if all of it has been read. It never waits: when
// it reports false, call Fill.
func (r *Reader) Next() (Event, bool) {
	for {
		n := bytes.IndexByte(r.buf[r.searched:], '\n')
		if n < 0 {
			r.searched = len(r.buf)
			return Event{}, false
		}
		line := r.buf[r.lineAt : r.searched+n]
		r.searched += n + 1
		r.lineAt = r.searched
		if len(line) == 0 || len(line) == 1 && line[0] == '\r' {
			raw := r.buf[r.start:r.lineAt]
			r.start = r.lineAt
			return parse(raw), true
		}
	}
}

// Fill reads once from the source, and returns its error once the bytes that
// came with the error have been offered.
func (r *Reader) Fill() error {
	if r.err != nil {
		return r.err
	}
	if r.start > 0 {
		rest := r.buf[r.start:]
		if cap(r.buf) > Large && len(rest) < firstBuffer {
			r.buf = make([]byte, 0, firstBuffer)
		}
		r.buf = append(r.buf[:0], rest...)
		r.lineAt -= r.start
		r.searched -= r.start
		r.start = 0
	}
	if len(r.buf) == cap(r.buf) {
		if len(r.buf) >= maxEvent {
			return ErrTooLarge
		}
		r.buf = slices.Grow(r.buf, len(r.buf))
	}
	var n int
	n, r.err = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
	if n > 0 {
		return nil
	}
	return r.err
}

// Size returns the memory that the Reader holds.
func (r *Reader) Size() int { return cap(r.buf) }

// Rest returns what came after the last whole event, as an event. Some servers
// leave the blank line off their last one; others were cut in the middle of it.
func (r *Reader) Rest() Event { return parse(r.buf[r.start:]) }

func parse(raw []byte) Event {
	event := Event{Raw: raw}
	for at := 0; at < len(raw); {
		line, next := lineAt(raw, at)
		if data, ok := field(line, "data:"); ok {
			if event.Data != nil {
				return parse(joinData(raw))
			}
			event.Data, event.DataAt = data, at+len(line)-len(data)
		} else if name, ok := field(line, "event:"); ok {
			event.Name = name
		}
		at = next
	}
	return event
}

// joinData rewrites an event with its data on one line. The data is JSON, to
// which a space is as good as a line break.
func joinData(raw []byte) []byte {
	var others []byte
	joined := []byte("data:")
	for at := 0; at < len(raw); {
		line, next := lineAt(raw, at)
		if data, ok := field(line, "data:"); ok {
			joined = append(append(joined, ' '), data...)
		} else if len(line) > 0 {
			others = append(append(others, line...), '\n')
		}
		at = next
	}
	return slices.Concat(others, joined, []byte("\n\n"))
}

func lineAt(raw []byte, at int) (line []byte, next int) {
	line, next = raw[at:], len(raw)
	if n := bytes.IndexByte(line, '\n'); n >= 0 {
		line, next = line[:n], at+n+1
	}
	return bytes.TrimSuffix(line, []byte("\r")), next
}

func field(line []byte, prefix string) ([]byte, bool) {
	if len(line) < len(prefix) || string(line[:len(prefix)]) != prefix {
		return nil, false
	}
	return bytes.TrimPrefix(line[len(prefix):], []byte(" ")), true
}
