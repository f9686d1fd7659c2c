//go:build unix

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const oneModel = "models:\n  %s:\n    backends: [{url: %q}]\n"

func (g *gateway) waitForModel(name string) {
	g.t.Helper()
	g.waitForStatus("the only model is "+name, func(s status.Status) bool {
		return len(s.Models) == 1 && s.Models[0].Name == name && s.ReloadError == ""
	})
}

func TestChangedFileReloads(t *testing.T) {
	t.Parallel()
	backend, simulated := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	s := newSite(t, oneModel, "sim", backend.URL)
	g := s.serve()
	finishIt := stalledStream(g, simulated)

	s.configure(oneModel, "renamed", backend.URL)
	g.waitForModel("renamed")
	ids := g.answers("renamed", 2)
	if _, err := g.ask("sim", false); err == nil || !strings.Contains(err.Error(), "model_not_found") {
		t.Errorf("the old name gave %v", err)
	}

	simulated.ClearFaults()
	id, err := finishIt()
	if err != nil {
		t.Fatalf("the reload cut a stream: %v", err)
	}
	g.stop()
	wantAnswered(t, s.records(), append(ids, id))
}

func TestSIGHUPReloads(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	s := newSite(t, oneModel, "one", backend.URL)
	g := s.serve()

	// With its size and time unchanged, only the signal shows that the file is new.
	before, err := os.Stat(s.config)
	if err != nil {
		t.Fatal(err)
	}
	s.configure(oneModel, "two", backend.URL)
	if err := os.Chtimes(s.config, before.ModTime(), before.ModTime()); err != nil {
		t.Fatal(err)
	}
	g.signal(syscall.SIGHUP)
	g.waitForModel("two")
	g.answers("two", 2)
	g.stop()
}

func TestWrongFileLeavesTheOldOneRunning(t *testing.T) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 10})
	s := newSite(t, oneModel, "sim", backend.URL)
	g := s.serve()

	s.configure(oneModel+"    prise: {input: 1, output: 2}\n", "renamed", backend.URL)
	g.signal(syscall.SIGHUP)
	g.waitForLog(`level=ERROR msg="reload refused`)
	wantText(t, g.status(), "THE LAST RELOAD WAS REFUSED", "sluice.yaml:4", `"price"`)
	g.answers("sim", 2)

	s.configure(oneModel, "renamed", backend.URL)
	g.waitForModel("renamed")
	g.stop()
}
