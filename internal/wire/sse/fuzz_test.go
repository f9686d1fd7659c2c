package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// seen is an event that outlasts the Reader's next call.
type seen struct{ raw, name, data string }

// eventsByLines is the plain way to read a stream that has all arrived. Its last event is the rest.
func eventsByLines(stream string) (events []seen) {
	var event seen
	var data []string
	end := func() {
		if event.data = strings.Join(data, " "); len(data) > 1 {
			event.raw = "" // is rewritten
		}
		events, event, data = append(events, event), seen{}, nil
	}
	for line := range strings.Lines(stream) {
		event.raw += line
		name, value, isField := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "\n" || line == "\r\n":
			end()
		case isField && name == "data":
			data = append(data, value)
		case isField && name == "event":
			event.name = value
		}
	}
	end()
	return events
}

func eventsFrom(t *testing.T, src io.Reader) (events []seen) {
	take := func(e Event) {
		if !bytes.HasPrefix(e.Raw[e.DataAt:], e.Data) {
			t.Fatalf("%q is not at %d in %q", e.Data, e.DataAt, e.Raw)
		}
		events = append(events, seen{string(e.Raw), string(e.Name), string(e.Data)})
	}
	for r := NewReader(src); ; {
		if event, ok := r.Next(); ok {
			take(event)
		} else if err := r.Fill(); errors.Is(err, io.EOF) {
			take(r.Rest())
			return events
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add("data: a\n\n: ping\r\n\r\nevent: e\ndata:{}\n\ndata: cut", []byte{7, 1, 0, 9})
	f.Add("data: a\r\nid: 1\ndata:\nevent:x\n\n\n\r", []byte{8})
	f.Add("data: a\n\ndata: "+strings.Repeat("b", firstBuffer)+"\n\n", []byte{255, 3})
	f.Fuzz(func(t *testing.T, stream string, sizes []byte) {
		whole, want := eventsFrom(t, strings.NewReader(stream)), eventsByLines(stream)
		if !slices.EqualFunc(whole, want, func(got, want seen) bool {
			// Joining lines of data may take a stray CR for part of a line end.
			if want.raw == "" && strings.Contains(want.name+want.data, "\r") {
				return true
			}
			return got.name == want.name && got.data == want.data && (got.raw == want.raw || want.raw == "")
		}) {
			t.Fatalf("got %q, want %q", whole, want)
		}
		var pieces []io.Reader
		rest := stream
		for _, size := range sizes {
			n := min(int(size), len(rest))
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		for _, src := range []io.Reader{
			io.MultiReader(append(pieces, strings.NewReader(rest))...),
			iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(stream))),
		} {
			if split := eventsFrom(t, src); !slices.Equal(split, whole) {
				t.Fatalf("in pieces %q, whole %q", split, whole)
			}
		}
	})
}
