//go:build unix

package e2e

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	var finished []string
	// Each gateway starts on what the last one left, and dies at another point.
	for _, after := range []int{300, 20, 150} {
		finished = append(finished, killUnderLoad(s.serve(), after)...)
	}

	g := s.serve()
	g.waitForStatus("the journal is in the ledger", func(s status.Status) bool { return s.Ledger.Backlog == 0 })
	kept := records(t, "--admin", g.adminURL)
	wantAnswered(t, kept, finished)

	var usage struct{ Total struct{ Requests int } }
	report := sluice(t, "report", "usage", "--format", "json", "--admin", g.adminURL)
	if err := json.Unmarshal([]byte(report), &usage); err != nil || usage.Total.Requests != len(kept) {
		t.Errorf("there are %d records, and the report is %s", len(kept), report)
	}
	g.stop()
}

func TestKilledAndNotRestarted(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t)
	finished := killUnderLoad(s.serve(), 50)
	wantAnswered(t, s.records(), finished)
}

// killUnderLoad kills a gateway once its clients have seen n answers finish, and
// returns the ids of all that did.
func killUnderLoad(g *gateway, n int) (finished []string) {
	g.t.Helper()
	var mu sync.Mutex
	var clients sync.WaitGroup
	for i := range 16 {
		clients.Go(func() {
			for range n {
				id, err := g.ask("sim", i%2 == 0)
				mu.Lock()
				if err == nil {
					finished = append(finished, id)
					if len(finished) == n {
						g.kill()
					}
				} else if len(finished) < n {
					g.t.Errorf("a request failed before the kill: %v", err)
				}
				mu.Unlock()
				if err != nil {
					return
				}
			}
		})
	}
	clients.Wait()
	return finished
}

// stalledSite has one model, "sim", on an engine that a test can hold up.
func stalledSite(t *testing.T, more string) (site, *engine.Engine) {
	backend, simulated := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	return newSite(t, "models: {sim: {backends: [{url: %q}]}}\n%s", backend.URL, more), simulated
}

// stalledStream opens a stream that stops part way, until the engine's faults are cleared.
func stalledStream(g *gateway, simulated *engine.Engine) (finishIt func() (id string, err error)) {
	g.t.Helper()
	if err := simulated.Inject(engine.Fault{Kind: engine.FaultStall, After: 2, Requests: 1}); err != nil {
		g.t.Fatal(err)
	}
	response, err := g.open("sim", true, 8) //nolint:bodyclose // finish closes it
	if err != nil {
		g.t.Fatal(err)
	}
	return func() (string, error) { return finish(response) }
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	s, simulated := stalledSite(t, "")
	g := s.serve()
	if code, _ := get(g.adminURL + "/readyz"); code != http.StatusOK {
		t.Errorf("/readyz is %d before the signal", code)
	}
	ids := g.answers("sim", 4)
	var streams []func() (string, error)
	for range 4 {
		streams = append(streams, stalledStream(g, simulated))
	}

	g.signal(syscall.SIGTERM)
	eventually(t, "readiness fails", func() bool {
		code, _ := get(g.adminURL + "/readyz")
		return code == http.StatusServiceUnavailable
	})
	eventually(t, "the application port is closed", func() bool {
		code, _ := get(g.url + "/v1/models")
		return code == 0
	})
	if code, _ := get(g.adminURL + "/healthz"); code != http.StatusOK {
		t.Errorf("/healthz is %d during the drain", code)
	}
	wantText(t, g.status(), "is draining")

	simulated.ClearFaults()
	for _, finishIt := range streams {
		id, err := finishIt()
		if err != nil {
			t.Fatalf("a stream was cut: %v", err)
		}
		ids = append(ids, id)
	}
	g.succeed()
	wantEmpty(t, filepath.Join(s.dataDir, "journal"))
	wantAnswered(t, s.records(), ids)
}

func TestDrainCutShort(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, yaml string
		again      bool
	}{
		{"by its timeout", "timeouts: {drain: 100ms}", false},
		{"by a second signal", "timeouts: {drain: 1h, idle: 1h}", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, simulated := stalledSite(t, c.yaml)
			g := s.serve()
			finishIt := stalledStream(g, simulated)
			g.signal(syscall.SIGTERM)
			if c.again {
				g.waitForLog("msg=draining")
				g.signal(syscall.SIGINT)
			}
			_, err := finishIt()
			if err == nil {
				t.Fatal("the cut stream looks complete")
			}
			wantText(t, err.Error(), "shutting_down")
			g.succeed()
			if kept := s.records(); len(kept) != 1 || kept[0].Result != meter.Failed || kept[0].Error != "shutting_down" {
				t.Errorf("want one record of the failure, got %+v", kept)
			}
		})
	}
}
