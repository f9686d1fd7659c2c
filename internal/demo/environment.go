package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"text/template"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// The models' names.
const big, small = "big", "small"

// answerTokens is where an answer ends by itself. A task whose answer is cut off sooner does not count as qualified.
const answerTokens = 40

// engines has each model's speed, for the live traffic and for the history.
var engines = map[string]engine.Config{
	big:   {Model: "simulated-32b", OutputTokens: answerTokens, PrefillRate: 12_000, StepTime: 40 * time.Millisecond},
	small: {Model: "simulated-8b", OutputTokens: answerTokens, PrefillRate: 24_000, StepTime: 25 * time.Millisecond},
}

// environment holds the simulated engines and the teams, and is the source of the gateway's configuration.
type environment struct {
	Big, Small []string // the engines' URLs
	Teams      []*team
	Token      string
	Generated  bool // the ledger has a generated history

	overrides config.Overrides
	stops     []func()
}

func (e *environment) startEngines() error {
	for _, pool := range []struct {
		model    string
		urls     *[]string
		replicas int
	}{{big, &e.Big, 3}, {small, &e.Small, 1}} {
		for range pool.replicas {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return fmt.Errorf("start a simulated engine: %w", err)
			}
			simulated := engine.New(engines[pool.model])
			server := &http.Server{Handler: simulated, ReadHeaderTimeout: time.Minute}
			go server.Serve(listener) //nolint:errcheck // it returns when it is closed
			e.stops = append(e.stops, simulated.Close, func() { server.Close() })
			*pool.urls = append(*pool.urls, "http://"+listener.Addr().String())
		}
	}
	return nil
}

func (e *environment) stopEngines() {
	for _, stop := range e.stops {
		stop()
	}
}

// A low max_concurrency lets a few dozen requests make a flood, which keeps the demo light.
var configuration = template.Must(template.New("").Parse(`
name: demo
log: {level: warn}
admin:
  notice: "This is a demo. The engines are simulated, {{if .Generated}}the history is generated, {{end}}and the teams and prices are made up."
  {{- with .Token}}
  tokens: [{name: demo, role: operator, token: {{.}}}]
  {{- end}}
models:
  big:
    backends:
    {{- range $i, $url := .Big}}
      - name: sim-big-{{$i}}
        url: "{{$url}}"
        max_concurrency: 5
        gpu:
          type: L40S
          dcgm: "{{$url}}/dcgm/metrics"
          usd_per_hour: {{if $i}}1.00{{else}}0.60{{end}}
          purchase: {{if $i}}on-demand{{else}}committed{{end}}
    {{- end}}
    price: {input: 3.00, cached_input: 0.30, output: 15.00}
    trim: {set: {reasoning_effort: low}}
    degrade_to: [small]
  small:
    backends:
    {{- range $i, $url := .Small}}
      - name: sim-small-{{$i}}
        url: "{{$url}}"
        max_concurrency: 24
        gpu: {type: L40S, count: 0.5, indexes: [0], usd_per_hour: 0.60, purchase: committed, dcgm: "{{$url}}/dcgm/metrics"}
    {{- end}}
    price: {input: 0.80, cached_input: 0.08, output: 4.00}
teams:
{{- range .Teams}}
  {{.Name}}:
    org: {{.Org}}
    product: {{.Product}}
    keys: [{name: {{.KeyName}}, key: {{.Key}}}]
    classes: [{{.Class}}{{if .Floods}}, standard{{end}}]
    limits: {requests_per_minute: 600}
    {{- if and .ChangingLine (not .ChangingLine.Waits)}}
    standardize: {mode: auto, holdout: {{.Holdout}}}
    {{- end}}
    {{- with .Budget}}
    budget: {usd: {{.}}, per: month, when_spent: downshift, alerts: [100%]}
    {{- end}}
{{- end}}
fleet:
  budget: {usd: 900, per: month}
  usd_per_hour: {network: 0.04, storage: 0.03, shared: 0.08}
  committed_rate: 0.60
  on_demand_rate: 1.00
  scorecard:
    busy_fraction: {threshold: 60%, action: Move batch work into the idle hours, owner: Platform lead}
    cost_per_task_usd: {threshold: 0.25, action: Fix the dearest cache misses, owner: Product lead}
    slo_attainment: {threshold: 97%, action: Add a replica at the peak, owner: On-call lead}
    commit_coverage: {threshold: 60%, action: Review the commitment advice, owner: FinOps lead}
    lead_time_p90_days: {threshold: 14, action: Automate the evaluation before a release, owner: ML platform lead}
    spend_to_budget: {threshold: 105%, action: Hold new capacity, owner: FinOps lead}
`))

// Load implements server.Source.
func (e *environment) Load() (*config.Config, error) {
	var text strings.Builder
	if err := configuration.Execute(&text, e); err != nil {
		return nil, err
	}
	return config.Parse("demo", []byte(text.String()), e.overrides)
}

// Changed implements server.Source. The demo's configuration never changes.
func (*environment) Changed(context.Context) bool { return false }
