package admin

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func panicking(http.ResponseWriter, *http.Request) { panic("out of order") }

func TestAPanicGetsAReplyAndALogLine(t *testing.T) {
	var log strings.Builder
	reply := httptest.NewRecorder()
	Guard(http.HandlerFunc(panicking), time.Minute, slog.New(slog.NewTextHandler(&log, nil))).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	if reply.Code != 500 || !strings.Contains(reply.Body.String(), "internal_error") || !strings.Contains(log.String(), "out of order") {
		t.Errorf("got %d %s, and the log %s", reply.Code, reply.Body, &log)
	}
}

func TestAPanicBreaksOffAReplyThatHasBegun(t *testing.T) {
	server := httptest.NewServer(Guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/csv")
		w.(http.Flusher).Flush()
		panicking(w, r)
	}), time.Minute, slog.New(slog.DiscardHandler)))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("the reply looks whole")
	}
}

func TestAPanicBehindTheConsoleIsAnError(t *testing.T) {
	response, err := inProcess{http.HandlerFunc(panicking)}.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); err == nil || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v", err)
	}
}

func TestATrickledUploadIsEnded(t *testing.T) {
	ended := make(chan error, 1)
	server := httptest.NewServer(Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		ended <- err
	}), 100*time.Millisecond, slog.New(slog.DiscardHandler)))
	defer server.Close()
	if response, err := server.Client().Post(server.URL, "text/csv", io.LimitReader(trickle{}, 2000)); err == nil {
		response.Body.Close()
	}
	if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the upload ended with %v", err)
	}
}

type trickle struct{}

func (trickle) Read(p []byte) (int, error) {
	time.Sleep(5 * time.Millisecond)
	return copy(p, "a"), nil
}
