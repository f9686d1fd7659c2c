package server_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/server"
	"github.com/sluice-gateway/sluice/internal/server/source"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const (
	oneModel = "models: {%s: {backends: [{url: %q}]}}\n"
	anyPort  = "127.0.0.1:0"
)

func start(t *testing.T) (g *gatewaytest.Gateway, backendURL string, simulated *engine.Engine) {
	t.Parallel()
	backend, simulated := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	return gatewaytest.Start(t, oneModel, "old", backend.URL), backend.URL, simulated
}

func modelOf(g *gatewaytest.Gateway) string { return g.Status().Models[0].Name }

func TestStartSaysWhatIsTaken(t *testing.T) {
	g, _, _ := start(t)
	for says, overrides := range map[string]config.Overrides{
		"--listen":       {Listen: strings.TrimPrefix(g.URL, "http://"), AdminListen: anyPort, DataDir: t.TempDir()},
		"--admin-listen": {Listen: anyPort, AdminListen: strings.TrimPrefix(g.AdminURL, "http://"), DataDir: t.TempDir()},
		"--data-dir":     {Listen: anyPort, AdminListen: anyPort, DataDir: g.DataDir},
	} {
		if _, err := server.Start(server.Options{Source: &source.File{Path: g.ConfigFile, Overrides: overrides}, Log: t.Output()}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error about %s", err, says)
		}
	}
}

func TestReloadIsWholeOrNotAtAll(t *testing.T) {
	g, backend, _ := start(t)
	g.WriteConfig(oneModel+"log: {format: json}", "new", backend)
	if err := g.Reload(); err == nil || !strings.Contains(g.Status().ReloadError, "log.format can't change") || modelOf(g) != "old" {
		t.Errorf("the reload gave %v, and the status is %+v", err, g.Status())
	}
}

func TestFileReplacedByRename(t *testing.T) {
	g, backend, _ := start(t)
	path := g.ConfigFile
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	gatewaytest.Eventually(t, "the missing file is noticed", func() bool { return g.Status().ReloadError != "" })

	g.ConfigFile += ".new"
	g.WriteConfig(oneModel, "new", backend)
	if err := os.Rename(g.ConfigFile, path); err != nil {
		t.Fatal(err)
	}
	gatewaytest.Eventually(t, "the new file is in force", func() bool { return modelOf(g) == "new" && g.Status().ReloadError == "" })
}

func TestNamedFileArrivesLateAndChanges(t *testing.T) {
	g, backend, _ := start(t)
	g.WriteConfig("price_file: prices.json\nmodels: {new: {backends: [{url: %q}], price: listed}}", backend)
	gatewaytest.Eventually(t, "the missing file is noticed", func() bool { return strings.Contains(g.Status().ReloadError, "prices.json") })

	for _, price := range []string{"0.5", "0.25"} {
		prices := `{"listed": {"input_cost_per_token": 0, "output_cost_per_token": ` + price + `}}`
		if err := os.WriteFile(filepath.Join(filepath.Dir(g.ConfigFile), "prices.json"), []byte(prices), 0o600); err != nil {
			t.Fatal(err)
		}
		gatewaytest.Eventually(t, "a token costs $"+price, func() bool {
			reply := g.Post("/v1/completions", `{"model":"new","prompt":"Hi","max_tokens":1}`)
			return reply.Header.Get("X-Sluice-Cost-Usd") == price
		})
	}
}

func TestReloadDuringTheDrain(t *testing.T) {
	g, _, simulated := start(t)
	if err := simulated.Inject(engine.Fault{Kind: engine.FaultStall, After: 2}); err != nil {
		t.Fatal(err)
	}
	stream, err := g.Open(t.Context(), http.MethodPost, g.URL+"/v1/completions", `{"model":"old","prompt":"Hi","stream":true}`)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	go g.Shutdown(t.Context()) // the cleanup waits for it
	gatewaytest.Eventually(t, "the drain has begun", func() bool { return g.State() == status.Draining })

	if reply := g.Do(http.MethodPost, g.AdminURL+"/api/v1/reload", ""); reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "draining") {
		t.Errorf("the reload gave %d %s", reply.Status, reply.Body)
	}
}

func TestBackendJoinsLateAndKeepsItsModels(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	simulated := engine.New(engine.Config{Speed: 100})
	defer simulated.Close()
	backend := gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		simulated.ServeHTTP(w, r)
	}))
	url, err := config.ParseURL(backend.URL)
	if err != nil {
		t.Fatal(err)
	}
	from := &source.Backends{URLs: []config.URL{url}, Overrides: config.Overrides{Listen: anyPort, AdminListen: anyPort, DataDir: t.TempDir()}}
	s, err := server.Start(server.Options{Source: from, Log: t.Output()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(context.Background()); err != nil {
			t.Error(err)
		}
	})
	if cfg := s.Config(); len(cfg.Models) > 0 || !strings.Contains(strings.Join(cfg.Warnings, "\n"), "joins when it does") {
		t.Errorf("with no backend up, the models are %v and the warnings %q", cfg.Models, cfg.Warnings)
	}

	up.Store(true)
	gatewaytest.Eventually(t, "the backend has joined", func() bool {
		models := s.Status().Models
		return len(models) == 1 && models[0].Backends[0].Healthy
	})
	up.Store(false)
	if err := s.Reload("test"); err != nil || len(s.Status().Models) != 1 {
		t.Errorf("with the backend down, a reload gave %v and the models %+v", err, s.Status().Models)
	}
}
