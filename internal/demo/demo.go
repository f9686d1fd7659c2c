// Package demo runs the real gateway in front of simulated engines, with
// traffic, so that it can be seen at work on a machine with no GPU.
package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/server"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// drainWait is how long a visitor's own open requests may hold up the end.
const drainWait = 2 * time.Second

// answerTokens is where an answer ends by itself. One that is cut off sooner makes no qualified task.
const answerTokens = 40

// Run runs the demo until ctx ends. Without a data directory of its own, it
// uses a temporary one, so that made-up traffic never enters a real ledger.
func Run(ctx context.Context, overrides config.Overrides, out, log io.Writer) (err error) {
	if overrides.DataDir == "" {
		if overrides.DataDir, err = os.MkdirTemp("", "sluice-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(overrides.DataDir)
	}
	overrides.Listen = chooseAddress(overrides.Listen, "127.0.0.1:4100")
	overrides.AdminListen = chooseAddress(overrides.AdminListen, "127.0.0.1:4101")

	stage := &stage{overrides: overrides, Teams: newTeams()}
	defer stage.stopEngines()
	if err := stage.startEngines(); err != nil {
		return err
	}
	// An admin port that others can reach needs a token.
	if !config.IsLoopback(overrides.AdminListen) {
		stage.Token = newSecret("admin")
	}
	gateway, err := server.Start(stage, log)
	if err != nil {
		return err
	}
	defer func() {
		drain, cancel := context.WithTimeout(context.Background(), drainWait)
		defer cancel()
		err = errors.Join(err, gateway.Stop(drain))
	}()

	screen := newScreen(out, gateway, stage)
	defer screen.close()
	screen.welcome()
	ctx, stopTraffic := context.WithCancel(ctx)
	var traffic sync.WaitGroup
	for _, team := range stage.Teams {
		traffic.Go(func() { team.send(ctx, gateway.URL) })
	}
	err = screen.showMeters(ctx)
	stopTraffic()
	traffic.Wait()
	return cmp.Or(err, screen.showLastMeters())
}

// chooseAddress returns the given address, else the usual one, else any free port.
func chooseAddress(given, usual string) string {
	if given != "" {
		return given
	}
	listener, err := net.Listen("tcp", usual)
	if err != nil {
		return "127.0.0.1:0"
	}
	listener.Close()
	return usual
}

func newSecret(name string) string { return "demo-" + name + "-" + strings.ToLower(rand.Text()[:12]) }

// stage is what stands around the gateway, and the source of its configuration.
type stage struct {
	Big, Small []string // the engines' URLs
	Teams      []*team
	Token      string

	overrides config.Overrides
	stops     []func()
}

func (s *stage) startEngines() error {
	for _, fleet := range []struct {
		urls     *[]string
		replicas int
		config   engine.Config
	}{
		{&s.Big, 3, engine.Config{Model: "simulated-70b", GPUs: 2, OutputTokens: answerTokens, PrefillRate: 8_000, StepTime: 20 * time.Millisecond}},
		{&s.Small, 2, engine.Config{Model: "simulated-8b", OutputTokens: answerTokens, PrefillRate: 32_000, StepTime: 8 * time.Millisecond}},
	} {
		for range fleet.replicas {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return fmt.Errorf("start a simulated engine: %w", err)
			}
			simulated := engine.New(fleet.config)
			server := &http.Server{Handler: simulated, ReadHeaderTimeout: time.Minute}
			go server.Serve(listener) //nolint:errcheck // it returns when it is closed
			s.stops = append(s.stops, simulated.Close, func() { server.Close() })
			*fleet.urls = append(*fleet.urls, "http://"+listener.Addr().String())
		}
	}
	return nil
}

func (s *stage) stopEngines() {
	for _, stop := range s.stops {
		stop()
	}
}

var configuration = template.Must(template.New("").Parse(`
name: demo
log: {level: warn}
{{- with .Token}}
admin: {tokens: [{name: demo, role: operator, token: {{.}}}]}
{{- end}}
models:
  big:
    backends:
    {{- range $i, $url := .Big}}
      - name: sim-big-{{$i}}
        url: "{{$url}}"
        max_concurrency: 32
        gpu: {type: H100-SXM, count: 2, usd_per_hour: 2.00, purchase: committed, dcgm: "{{$url}}/dcgm/metrics"}
    {{- end}}
    price: {input: 0.27, cached_input: 0.07, output: 1.10}
    degrade_to: [small]
  small:
    backends:
    {{- range $i, $url := .Small}}
      - name: sim-small-{{$i}}
        url: "{{$url}}"
        gpu: {type: H100-SXM, count: 1, usd_per_hour: 3.30, purchase: on-demand, dcgm: "{{$url}}/dcgm/metrics"}
    {{- end}}
    price: {input: 0.05, cached_input: 0.01, output: 0.08}
teams:
{{- range .Teams}}
  {{.Name}}: {keys: [{{.Key}}], classes: [{{.Class}}]}
{{- end}}
`))

// Load implements server.Source.
func (s *stage) Load() (*config.Config, error) {
	var text strings.Builder
	if err := configuration.Execute(&text, s); err != nil {
		return nil, err
	}
	return config.Parse("demo", []byte(text.String()), s.overrides)
}

// Changed implements server.Source. The demo's configuration never changes.
func (*stage) Changed(context.Context) bool { return false }
