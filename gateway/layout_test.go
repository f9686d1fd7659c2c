package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const (
	oneLayoutReplica  = "models: {sim: {standardize: {mode: auto}, backends: [{url: %q}]}}"
	twoLayoutReplicas = "models: {sim: {standardize: {mode: auto}, backends: [{url: %q}, {url: %q}]}}"
)

// swappableEngine is a simulated engine that a test can stop, and start again with another template.
type swappableEngine struct {
	*gatewaytest.Backend
	t       *testing.T
	running atomic.Pointer[engine.Engine]
	// coy has it answer probes of its template with 503.
	coy atomic.Bool
}

func newSwappableEngine(t *testing.T, cfg engine.Config) *swappableEngine {
	e := &swappableEngine{t: t}
	e.Backend = gatewaytest.ServeEngine(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if running := e.running.Load(); running == nil || e.coy.Load() && r.URL.Path == "/tokenize" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			running.ServeHTTP(w, r)
		}
	}))
	e.start(cfg)
	return e
}

func (e *swappableEngine) start(cfg engine.Config) {
	cfg.Speed = 1000
	simulated := engine.New(cfg)
	e.t.Cleanup(simulated.Close)
	e.running.Store(simulated)
}

func (e *swappableEngine) stop() { e.running.Store(nil) }

// clockedApp has a clock in the middle of its system text, and conversations of three turns.
type clockedApp struct {
	g    rig
	sent int
}

// ask sends the next turn, and returns its clock.
func (a *clockedApp) ask() (clock string) {
	a.g.t.Helper()
	conversation, turn := a.sent/3, a.sent%3
	a.sent++
	clock = time.Date(2027, 1, 13, 9, 0, 4001*a.sent, 0, time.UTC).Format(time.RFC3339)
	system := "You work in a shop.\nKeep to the subject of the shop and its goods, and be brief unless the customer asks for more. It is now " + clock +
		", so mind the opening hours when you give advice about deliveries, returns or collections from the counter."
	for i := range 30 {
		system += fmt.Sprintf("\nRule %d is to look in aisle %d before you tell a customer that something is sold out.", i, 7*i)
	}
	messages := []map[string]string{{"role": "system", "content": system}}
	for i := range 2*turn + 1 {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": fmt.Sprintf("Remark %d of visit %d.", i, conversation)})
	}
	body, _ := json.Marshal(map[string]any{"model": "sim", "max_tokens": 1, "messages": messages})
	answered(a.g.t, a.g.Post(chatPath, string(body)))
	return clock
}

// roleOfClock sends a conversation, and returns the role in which its last clock reached the backend. It is "" unless that was after the history.
func (a *clockedApp) roleOfClock(backend *swappableEngine) string {
	a.g.t.Helper()
	a.ask()
	a.ask()
	clock, seen := a.ask(), backend.Requests()
	const opening = 5 // the system message, and two questions with their answers
	for _, m := range gjson.Get(seen[len(seen)-1].Body, "messages").Array()[opening:] {
		if strings.Contains(m.Get("content").Raw, clock) {
			return m.Get("role").String()
		}
	}
	return ""
}

// teach sends conversations until the gateway moves the clock past the history, in some role.
func teach(g rig, backend *swappableEngine, role string) *clockedApp {
	g.t.Helper()
	app := &clockedApp{g: g}
	g.await("the clock is moved in the role "+role, func() bool { return app.roleOfClock(backend) == role })
	return app
}

func (g rig) layout() status.Layout { return g.Status().Models[0].Layout }

func TestAValueGoesWhereTheChatTemplateAllows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		engine engine.Config
		layout status.Layout
		role   string
		says   string
	}{
		"in place":     {engine.Config{}, status.Layout{SystemInPlace: true}, "system", "after the system text, and keeps"},
		"tools first":  {engine.Config{ToolsFirst: true}, status.Layout{ToolsFirst: true, SystemInPlace: true}, "system", "before the system text"},
		"hoisted":      {engine.Config{LaterSystem: engine.SystemHoisted}, status.Layout{}, "user", "hoists"},
		"refused":      {engine.Config{ToolsFirst: true, LaterSystem: engine.SystemRefused}, status.Layout{ToolsFirst: true}, "user", "refuses"},
		"dropped":      {engine.Config{LaterSystem: engine.SystemDropped}, status.Layout{}, "user", "drops"},
		"TensorRT-LLM": {engine.Config{TensorRT: true}, status.Layout{}, "user", "is not known"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := newSwappableEngine(t, c.engine)
			g := start(t, oneLayoutReplica, backend.URL)
			g.await("it is probed", func() bool { return g.replica().ChatTemplate != nil })
			equal(t, "the layout", g.layout(), c.layout)
			contains(t, "the status", g.replica().ChatTemplate.Summary, c.says)
			equal(t, "requests that generated", backend.running.Load().Stats().Requests, 0)
			teach(g, backend, c.role)
			for _, seen := range backend.Requests() {
				if n := strings.Count(seen.Body, `"system"`); n > 1 && !c.layout.SystemInPlace {
					t.Fatalf("the engine was sent %d system messages: %s", n, seen.Body)
				}
			}
		})
	}
}

func TestALayoutOutlastsARestartButIsNotTrustedUntilProbed(t *testing.T) {
	t.Parallel()
	backend := newSwappableEngine(t, engine.Config{})
	g := start(t, oneLayoutReplica, backend.URL)
	app := teach(g, backend, "system")
	restart := func(cfg engine.Config) {
		backend.stop()
		g.await("it is down", func() bool { return !g.replica().Healthy })
		equal(t, "the layout while it is down", g.layout(), status.Layout{SystemInPlace: true})
		backend.start(cfg)
		g.await("it is up", func() bool { return g.replica().Healthy })
	}

	backend.coy.Store(true)
	restart(engine.Config{LaterSystem: engine.SystemDropped})
	equal(t, "the clock's role before a probe has answered", app.roleOfClock(backend), "user")

	backend.coy.Store(false)
	restart(engine.Config{ToolsFirst: true, LaterSystem: engine.SystemRefused})
	g.await("it is probed again", func() bool { return g.layout() == status.Layout{ToolsFirst: true} })
	equal(t, "the clock's role", app.roleOfClock(backend), "user")
}

func TestAReplicaThatJoinsWithAnotherTemplate(t *testing.T) {
	t.Parallel()
	first, second := newSwappableEngine(t, engine.Config{ToolsFirst: true}), newSwappableEngine(t, engine.Config{})
	g := start(t, oneLayoutReplica, first.URL)
	app, own := teach(g, first, "system"), status.Layout{ToolsFirst: true, SystemInPlace: true}

	second.stop()
	g.reload(twoLayoutReplicas, first.URL, second.URL)
	equal(t, "the layout while the new replica loads", g.layout(), own)
	second.start(engine.Config{ToolsFirst: true, LaterSystem: engine.SystemRefused})
	g.await("the layout is what both have", func() bool { return g.layout() == status.Layout{ToolsFirst: true} })

	g.reload(oneLayoutReplica, first.URL)
	equal(t, "the layout once it has left", g.layout(), own)
	equal(t, "the clock's role", app.roleOfClock(first), "system")
}

func TestAHostedProviderIsNotAskedForItsTemplate(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"named as one": "engine: openai", "an engine with a key and no metrics": "api_key: k"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			provider := gatewaytest.ServeEngine(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method != http.MethodGet:
					t.Errorf("it was sent %s %s", r.Method, r.URL)
				case r.URL.Path == "/v1/models":
					fmt.Fprint(w, `{"data":[{"id":"sim","owned_by":"vllm"}]}`)
				default:
					http.NotFound(w, r)
				}
			}))
			own := newSwappableEngine(t, engine.Config{ToolsFirst: true})
			g := start(t, "models: {sim: {backends: [{url: %q, %s}, {url: %q}]}}", provider.URL, settings, own.URL)
			g.await("it is passed over", func() bool { return g.replica().ChatTemplate != nil })
			equal(t, "the layout", g.layout(), status.Layout{})
		})
	}
}
