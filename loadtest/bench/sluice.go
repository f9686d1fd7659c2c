package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"text/template"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/internal/child"
)

// sluiceConfig has everything on, with limits that the load can't reach.
var sluiceConfig = template.Must(template.New("").Parse(`listen: "{{.Listen}}"
admin:
  listen: "{{.Admin}}"
data_dir: {{printf "%q" .DataDir}}
{{with .Redis}}redis: {{printf "%q" .}}{{end}}
{{with .Ledger}}ledger: {{printf "%q" .}}{{end}}
limits: {queue: 20000}
{{if .Concurrency}}classes: {standard: {max_wait: 1h, slo: {ttft: 1h}}}{{end}}
teams:
{{- range $i, $key := .Keys}}
  team-{{$i}}:
    keys: [{{$key}}]
    limits: {requests_per_minute: 100000000, tokens_per_minute: 2000000000000, concurrency: 100000}
    budget: {usd: 1000000, per: month}
{{- end}}
models:
  ` + model + `:
    price: {input: 0.27, cached_input: 0.07, output: 1.10}
    {{if .ApplyTemplates}}standardize: auto{{end}}
    backends:
{{- range .Backends}}
      - url: http://{{.}}
        {{with $.Concurrency}}max_concurrency: {{.}}{{end}}
{{- end}}
`))

func startSluice(ctx context.Context, o Options, at proxySetup) (*proxy, error) {
	addresses, release, err := child.ReserveAddresses(2)
	if err != nil {
		return nil, err
	}
	defer release()
	p := &proxy{name: "sluice", address: addresses[0], admin: &admin{url: "http://" + addresses[1], patience: ledgerPatience}}

	settings := struct {
		Listen, Admin, DataDir, Redis, Ledger string
		Keys, Backends                        []string
		Concurrency                           int
		ApplyTemplates                        bool
	}{p.address, addresses[1], filepath.Join(at.dir, "sluice-data"), o.Redis, o.Ledger, nil, at.backends, at.concurrency, at.applyTemplates}
	for team := range max(at.teams, 1) {
		settings.Keys = append(settings.Keys, apiKey(team))
	}
	var config bytes.Buffer
	file := filepath.Join(at.dir, "sluice.yaml")
	if err := errors.Join(sluiceConfig.Execute(&config, settings), os.WriteFile(file, config.Bytes(), 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(o.Sluice, "serve", "--config", file)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	if err := p.start(ctx, cmd, at, p.admin.url+"/readyz"); err != nil {
		return nil, err
	}
	if p.admin.sent, err = p.admin.recorded(ctx); err != nil { // a ledger that was given may have some
		p.Stop()
		return nil, p.Explain(err)
	}
	return p, nil
}

const (
	// ledgerPoll is long because answering costs the CPU time that is being measured.
	ledgerPoll     = 500 * time.Millisecond
	ledgerPatience = time.Minute
)

// admin is a client of Sluice's admin port.
type admin struct {
	url      string
	patience time.Duration // for the ledger to catch up
	sent     int
}

// awaitRecords waits until the ledger has a record for each of n more requests.
// Writing them is part of what those requests cost.
func (a *admin) awaitRecords(ctx context.Context, n int) error {
	a.sent += n
	giveUp := time.Now().Add(a.patience)
	for {
		if !clock.Sleep(ctx, ledgerPoll) {
			return ctx.Err()
		}
		switch recorded, err := a.recorded(ctx); {
		case err != nil:
			return fmt.Errorf("read the usage report: %w", err)
		case recorded == a.sent:
			return nil
		case recorded > a.sent || time.Now().After(giveUp):
			return fmt.Errorf("the ledger has %d records for %d requests", recorded, a.sent)
		}
	}
}

func (a *admin) recorded(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	body, err := child.Get(ctx, a.url+"/api/v1/reports/usage")
	if err != nil {
		return 0, err
	}
	var report struct {
		Total struct {
			Requests int `json:"requests"`
		} `json:"total"`
	}
	err = json.Unmarshal(body, &report)
	return report.Total.Requests, err
}

func (a *admin) saveProfile(ctx context.Context, file string, length time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, length+replyTimeout)
	defer cancel()
	profile, err := child.Get(ctx, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", a.url, math.Ceil(length.Seconds())))
	if err != nil {
		return fmt.Errorf("take a profile: %w", err)
	}
	return os.WriteFile(file, profile, 0o600)
}
