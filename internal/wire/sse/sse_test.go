package sse

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll returns each event as "name|data", and all their raw bytes.
func readAll(t *testing.T, src io.Reader) (events []string, raw string, err error) {
	t.Helper()
	r := NewReader(src)
	for {
		event, ok := r.Next()
		if !ok {
			if err := r.Fill(); err != nil {
				return events, raw + string(r.Rest().Raw), err
			}
			continue
		}
		raw += string(event.Raw)
		if event.Data != nil {
			events = append(events, string(event.Name)+"|"+string(event.Data))
			if !strings.HasPrefix(string(event.Raw[event.DataAt:]), string(event.Data)) {
				t.Errorf("DataAt %d does not point at the data of %q", event.DataAt, event.Raw)
			}
		}
	}
}

func TestSplitsTheSameWhereverReadsEnd(t *testing.T) {
	long := strings.Repeat("x", 3*firstBuffer)
	stream := ": ping\n\ndata: one\n\nevent: e\r\ndata:two\r\n\r\n\nid: 7\ndata: " + long + "\n\ndata: cut"
	want := []string{"|one", "e|two", "|" + long}
	sources := []io.Reader{iotest.OneByteReader(strings.NewReader(stream)), iotest.DataErrReader(strings.NewReader(stream))}
	for at := range 60 {
		sources = append(sources, io.MultiReader(strings.NewReader(stream[:at]), strings.NewReader(stream[at:])))
	}
	for i, src := range sources {
		events, raw, err := readAll(t, src)
		if !slices.Equal(events, want) || raw != stream || !errors.Is(err, io.EOF) {
			t.Fatalf("source %d: got %.60q, error %v, raw bytes kept: %v", i, events, err, raw == stream)
		}
	}
}

func TestJoinsDataLines(t *testing.T) {
	events, _, _ := readAll(t, strings.NewReader("event: e\ndata: {\"a\":\ndata: 1}\n\n"))
	if want := []string{`e|{"a": 1}`}; !slices.Equal(events, want) {
		t.Errorf("got %q, want %q", events, want)
	}
}

func TestRefusesAnEndlessEvent(t *testing.T) {
	r := NewReader(strings.NewReader(strings.Repeat("x", 2*maxEvent)))
	var err error
	for err == nil {
		err = r.Fill()
	}
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
