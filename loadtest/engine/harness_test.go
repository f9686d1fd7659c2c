package engine_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath = "/v1/chat/completions"
	// endless asks for more tokens than any test waits for.
	endless = `"max_tokens":100000`
)

var longText = strings.Repeat("Keep the gate shut until the lock is full. ", 20)

// replica is an engine behind a real HTTP server.
type replica struct {
	*engine.Engine

	t      *testing.T
	server *httptest.Server
}

// start runs an engine, very fast unless the configuration gives a speed.
func start(t *testing.T, cfg engine.Config) replica {
	t.Helper()
	if cfg.Speed == 0 {
		cfg.Speed = 1000
	}
	e := engine.New(cfg)
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	t.Cleanup(e.Close)
	return replica{e, t, server}
}

// chat returns a request with a long prompt and the given extra fields.
func chat(fields ...string) string {
	messages := fmt.Sprintf(`"messages":[{"role":"user","content":%q}]`, longText)
	return "{" + strings.Join(append([]string{`"model":"sim"`, messages}, fields...), ",") + "}"
}

type result struct {
	status int
	body   string
	err    error // of the transport
}

func (r result) get(path string) gjson.Result { return gjson.Get(r.body, path) }

// events returns the data of each server-sent event.
func (r result) events() []gjson.Result {
	var events []gjson.Result
	for line := range strings.Lines(r.body) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			events = append(events, gjson.Parse(data))
		}
	}
	return events
}

// join concatenates a field over all events.
func (r result) join(path, separator string) string {
	var values []string
	for _, event := range r.events() {
		if value := event.Get(path); value.Type != gjson.Null {
			values = append(values, value.String())
		}
	}
	return strings.Join(values, separator)
}

func (r replica) send(method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.server.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return r.server.Client().Do(request)
}

func (r replica) do(method, path, body string) result {
	response, err := r.send(method, path, body)
	if err != nil {
		return result{err: err}
	}
	defer response.Body.Close()
	all, err := io.ReadAll(response.Body)
	return result{response.StatusCode, string(all), err}
}

// post sends a request that must succeed.
func (r replica) post(path, body string) result {
	r.t.Helper()
	got := r.do(http.MethodPost, path, body)
	if got.err != nil || got.status != http.StatusOK {
		r.t.Fatalf("POST %s: %+v", path, got)
	}
	return got
}

type stream struct {
	*bufio.Reader
	io.Closer
}

// open starts a chat stream and returns once its headers have come.
func (r replica) open(fields ...string) stream {
	r.t.Helper()
	response, err := r.send(http.MethodPost, chatPath, chat(append(fields, `"stream":true`)...))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { response.Body.Close() })
	return stream{bufio.NewReader(response.Body), response.Body}
}

func (r replica) inject(f engine.Fault) {
	r.t.Helper()
	if err := r.Inject(f); err != nil {
		r.t.Fatal(err)
	}
}

// await polls the counters. A condition that never holds ends in the test's timeout.
func (r replica) await(condition func(engine.Stats) bool) {
	for !condition(r.Stats()) {
		time.Sleep(time.Millisecond)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is missing from %q", want, text)
	}
}
