// Package gatewaytest runs a whole gateway, and backends for it, inside a test.
package gatewaytest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/server"
	"github.com/sluice-gateway/sluice/internal/server/source"
	"github.com/sluice-gateway/sluice/meter"
)

// patience bounds a wait for something that should happen at once. It is long,
// so that a busy machine fails no test.
const patience = 20 * time.Second

// Clock is the one that gateways run on unless a test gives another. It starts in the
// middle of a day, a week and a month, so no test sees a budget start again by chance.
var Clock = clock.StartingAt(time.Date(2027, time.January, 13, 12, 5, 0, 0, time.UTC))

// Gateway is a running gateway on free loopback ports.
type Gateway struct {
	*server.Server
	ConfigFile, DataDir string
	Client              *http.Client
	Clock               clock.Clock

	t        testing.TB
	log      *lockedBuffer
	stopOnce sync.Once
}

// Start runs a gateway until the test ends. Its configuration is YAML, formatted with args.
func Start(t testing.TB, yaml string, args ...any) *Gateway {
	t.Helper()
	return StartAt(t, Clock, yaml, args...)
}

// StartAt is like Start, but the gateway runs on the given clock.
func StartAt(t testing.TB, c clock.Clock, yaml string, args ...any) *Gateway {
	t.Helper()
	dir := t.TempDir()
	g := &Gateway{ConfigFile: filepath.Join(dir, "sluice.yaml"), DataDir: filepath.Join(dir, "data"), Clock: c, t: t, log: new(lockedBuffer)}
	g.WriteConfig(yaml, args...)
	g.start()
	return g
}

// StartOn runs a gateway on files that are already there.
func StartOn(t testing.TB, configFile, dataDir string) *Gateway {
	t.Helper()
	return StartOnAt(t, Clock, configFile, dataDir)
}

// StartOnAt is like StartOn, but the gateway runs on the given clock.
func StartOnAt(t testing.TB, c clock.Clock, configFile, dataDir string) *Gateway {
	t.Helper()
	g := &Gateway{ConfigFile: configFile, DataDir: dataDir, Clock: c, t: t, log: new(lockedBuffer)}
	g.start()
	return g
}

func (g *Gateway) start() {
	g.t.Helper()
	from := &source.File{Path: g.ConfigFile, Overrides: config.Overrides{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", DataDir: g.DataDir}}
	var err error
	if g.Server, err = server.Start(server.Options{Source: from, Log: g.log, Clock: g.Clock}); err != nil {
		g.t.Fatal(err)
	}
	g.Client = &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256}, Timeout: 3 * patience}
	g.t.Cleanup(func() {
		cut, cancel := context.WithCancel(context.Background())
		cancel()
		g.Shutdown(cut)
		if panics := g.Status().Panics; len(panics) > 0 && !g.log.hasSprung() {
			g.t.Errorf("background tasks panicked: %+v", panics)
		}
		if g.t.Failed() {
			g.t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
}

// Shutdown stops the gateway as SIGTERM does. The end of ctx cuts the drain short.
func (g *Gateway) Shutdown(ctx context.Context) {
	g.stopOnce.Do(func() {
		g.Client.CloseIdleConnections()
		if err := g.Stop(ctx); err != nil {
			g.t.Errorf("stop the gateway: %v", err)
		}
	})
}

// Restart stops the gateway, and returns a new one on the same files and clock.
func (g *Gateway) Restart() *Gateway {
	g.t.Helper()
	g.Shutdown(context.Background())
	return StartOnAt(g.t, g.Clock, g.ConfigFile, g.DataDir)
}

// Reload puts the configuration file into force, in the name of "test".
func (g *Gateway) Reload() error { return g.Server.Reload("test") }

// WriteConfig replaces the configuration file.
func (g *Gateway) WriteConfig(yaml string, args ...any) {
	g.t.Helper()
	if err := os.WriteFile(g.ConfigFile, fmt.Appendf(nil, yaml, args...), 0o600); err != nil {
		g.t.Fatal(err)
	}
}

// Log returns all that the gateway has logged.
func (g *Gateway) Log() string { return g.log.String() }

// PanicAt makes the gateway panic wherever it logs a line with this text.
func (g *Gateway) PanicAt(text string) {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	g.log.trap = text
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// ID returns the id of the request's record.
func (r Reply) ID() string { return r.Header.Get("X-Request-Id") }

// Post sends a body to the application port. Headers are given as name, value, name, value.
func (g *Gateway) Post(path, body string, headers ...string) Reply {
	g.t.Helper()
	return g.Do(http.MethodPost, g.URL+path, body, headers...)
}

// Do sends any request. It reports a failure to get a reply without ending the
// test, so other goroutines may call it too.
func (g *Gateway) Do(method, url, body string, headers ...string) Reply {
	g.t.Helper()
	response, err := g.Open(context.Background(), method, url, body, headers...)
	if err != nil {
		g.t.Errorf("%s %s: %v", method, url, err)
		return Reply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		g.t.Errorf("%s %s: read the reply: %v", method, url, err)
	}
	return Reply{response.StatusCode, response.Header, string(text)}
}

// Open sends a request and leaves its reply to be read.
func (g *Gateway) Open(ctx context.Context, method, url, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host // net/http ignores the header
	}
	return g.Client.Do(request)
}

// Records waits until the ledger has at least n records, and returns them all,
// oldest first. The gateway must have no admin tokens.
func (g *Gateway) Records(n int) []meter.Record {
	g.t.Helper()
	var records []meter.Record
	Eventually(g.t, fmt.Sprintf("the ledger has %d records", n), func() bool {
		records = nil
		settled := g.Status().Ledger.Backlog == 0
		for cursor := ""; ; {
			var page struct {
				Data []meter.Record
				Next string
			}
			reply := g.Do(http.MethodGet, g.AdminURL+"/api/v1/records?limit=1000&cursor="+cursor, "")
			if err := json.Unmarshal([]byte(reply.Body), &page); err != nil || reply.Status != http.StatusOK {
				g.t.Fatalf("read the records: %d %s (%v)", reply.Status, reply.Body, err)
			}
			if records, cursor = append(records, page.Data...), page.Next; cursor == "" {
				return settled && len(records) >= n
			}
		}
	})
	slices.Reverse(records)
	return records
}

// Record waits for the record with this id.
func (g *Gateway) Record(id string) (record meter.Record) {
	g.t.Helper()
	Eventually(g.t, "the ledger has the record "+id, func() bool {
		reply := g.Do(http.MethodGet, g.AdminURL+"/api/v1/records/"+id, "")
		return reply.Status == http.StatusOK && json.Unmarshal([]byte(reply.Body), &record) == nil
	})
	return record
}

// Eventually waits until something is so, and fails the test if it never is.
func Eventually(t testing.TB, what string, isSo func() bool) {
	t.Helper()
	for start := time.Now(); !isSo(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	text   bytes.Buffer
	trap   string
	sprung bool
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.trap != "" && bytes.Contains(p, []byte(b.trap)) {
		b.sprung = true
		panic("a trapped line was logged")
	}
	return b.text.Write(p)
}

func (b *lockedBuffer) hasSprung() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sprung
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
