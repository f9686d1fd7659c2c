//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

var (
	client    = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience}
	freePorts = []string{"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	readyLine = regexp.MustCompile(`msg=ready listen=(\S+) admin=(\S+) `)
)

// site is a configuration file and a data directory, which outlast a gateway.
type site struct {
	t               *testing.T
	config, dataDir string
}

// newSite formats the YAML with args.
func newSite(t *testing.T, yaml string, args ...any) site {
	dir := t.TempDir()
	s := site{t, filepath.Join(dir, "sluice.yaml"), filepath.Join(dir, "data")}
	s.configure(yaml, args...)
	return s
}

// simulatedSite has one model, "sim", on two simulated engines.
func simulatedSite(t *testing.T) site {
	a, _ := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	b, _ := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	return newSite(t, "models: {sim: {backends: [{url: %q}, {url: %q}], price: {input: 1, output: 2}}}", a.URL, b.URL)
}

func (s site) configure(yaml string, args ...any) {
	s.t.Helper()
	text := fmt.Sprintf(yaml, args...)
	if !strings.Contains(text, "timezone:") {
		text += "\ntimezone: " + middayZone().String() + "\n"
	}
	if err := os.WriteFile(s.config, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// middayZone is a zone other than UTC in which it is about noon. The built program runs
// on the system's clock, and in this zone no test meets the end of a day or a month.
var middayZone = sync.OnceValue(func() *time.Location {
	behind := time.Now().UTC().Hour() - 12
	if behind == 0 {
		behind = 1
	}
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", behind))
	if err != nil {
		panic(err)
	}
	return zone
})

func (s site) serve() *gateway {
	s.t.Helper()
	return serve(s.t, "--config", s.config, "--data-dir", s.dataDir)
}

// records reads the data directory.
func (s site) records() []meter.Record {
	s.t.Helper()
	return records(s.t, "--data-dir", s.dataDir)
}

func records(t *testing.T, flags ...string) (all []meter.Record) {
	t.Helper()
	for line := range strings.Lines(sluice(t, append([]string{"records"}, flags...)...)) {
		var record meter.Record
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		all = append(all, record)
	}
	return all
}

// wantAnswered checks that each id has exactly one record, of an answer.
func wantAnswered(t *testing.T, records []meter.Record, ids []string) {
	t.Helper()
	results := map[string][]meter.Result{}
	for _, record := range records {
		results[record.ID] = append(results[record.ID], record.Result)
	}
	for _, id := range ids {
		if got := results[id]; len(got) != 1 || got[0] != meter.Answered {
			t.Errorf("the answer %s has the records %v, want one that says answered", id, got)
		}
	}
}

// gateway is a running sluice serve.
type gateway struct {
	*process
	url, adminURL string
}

// serve starts a gateway on free ports, and waits until it is ready.
func serve(t *testing.T, flags ...string) *gateway {
	t.Helper()
	return awaitReady(t, launch(t, flags...))
}

func launch(t *testing.T, flags ...string) *process {
	t.Helper()
	return start(t, command(t, binary, append(append([]string{"serve"}, freePorts...), flags...)...))
}

func awaitReady(t *testing.T, p *process) *gateway {
	t.Helper()
	var ready []string
	eventually(t, "the gateway is ready", func() bool {
		ready = readyLine.FindStringSubmatch(p.log.String())
		return ready != nil || !p.running()
	})
	if ready == nil {
		t.Fatal("the gateway did not start")
	}
	return &gateway{p, ready[1], ready[2]}
}

func (g *gateway) stop() {
	g.t.Helper()
	g.signal(syscall.SIGTERM)
	g.succeed()
}

func (g *gateway) waitForLog(text string) {
	g.t.Helper()
	eventually(g.t, "the log says "+text, func() bool { return strings.Contains(g.log.String(), text) })
}

// status returns what sluice status prints.
func (g *gateway) status() string {
	g.t.Helper()
	return sluice(g.t, "status", "--admin", g.adminURL)
}

func (g *gateway) state() (state status.Status) {
	g.t.Helper()
	if _, body := get(g.adminURL + "/api/v1/status"); json.Unmarshal([]byte(body), &state) != nil {
		g.t.Fatalf("the status is %s", body)
	}
	return state
}

func (g *gateway) waitForStatus(what string, isSo func(status.Status) bool) {
	g.t.Helper()
	eventually(g.t, what, func() bool { return isSo(g.state()) })
}

// get returns status 0 if there is no reply.
func get(url string) (status int, body string) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// open sends a chat request, and leaves its reply to be read.
func (g *gateway) open(model string, stream bool, tokens int) (*http.Response, error) {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"Hello"}],"stream":%t,"max_tokens":%d}`, model, stream, tokens)
	return client.Post(g.url+"/v1/chat/completions", "application/json", strings.NewReader(body))
}

// finish returns the id of an answer that the client saw finish. An SDK trusts
// the last event or a whole JSON body, even if the connection then breaks.
func finish(response *http.Response) (id string, err error) {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	whole := json.Valid(body) || bytes.Contains(body, []byte("data: [DONE]"))
	if response.StatusCode != http.StatusOK || !whole {
		return "", errors.Join(fmt.Errorf("%s: %s", response.Status, body), err)
	}
	return response.Header.Get("X-Request-Id"), nil
}

func (g *gateway) ask(model string, stream bool) (id string, err error) {
	response, err := g.open(model, stream, 8)
	if err != nil {
		return "", err
	}
	return finish(response)
}

// answers makes n requests, streamed and not, that must all succeed.
func (g *gateway) answers(model string, n int) (ids []string) {
	g.t.Helper()
	for i := range n {
		id, err := g.ask(model, i%2 == 0)
		if err != nil {
			g.t.Fatal(err)
		}
		ids = append(ids, id)
	}
	return ids
}
