// Package several measures what spreading a trace over several gateways costs in
// cache hits and in latency, through the real program.
package several

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	model = "sim"
	// target is the least that gateways joined by Redis should reach of one gateway's figures.
	target = 0.97
)

// Options describe the benchmark.
type Options struct {
	Sluice             string // the program
	Workload           workload.Workload
	Gateways, Replicas int
	Speed              float64 // of the engines and the traffic
	Terms              result.Terms
	Progress           func(requests int)
}

type arm struct {
	name     string
	gateways int
	joined   bool
}

func (o Options) arms() []arm {
	return []arm{
		{"one gateway", 1, false},
		{fmt.Sprintf("%d with Redis", o.Gateways), o.Gateways, true},
		{fmt.Sprintf("%d apart", o.Gateways), o.Gateways, false},
	}
}

// Requests returns how many requests the benchmark sends.
func (o Options) Requests() int { return len(o.arms()) * o.Workload.Requests() }

// Report has a row for one gateway, one for several with Redis, and one for several that share nothing.
type Report struct {
	Simulated bool             `json:"simulated"`
	Rows      []result.Summary `json:"data"`
}

// Run plays the workload three times, each on new engines and new gateways.
func Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Simulated: true}
	for _, a := range o.arms() {
		observations, err := o.run(ctx, a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.name, err)
		}
		report.Rows = append(report.Rows, result.Summarize(a.name, observations, o.Terms))
	}
	return report, nil
}

func (o Options) run(ctx context.Context, a arm) ([]result.Observation, error) {
	var servers rig.Rig
	defer servers.Close()
	engines, err := servers.Engines(ctx, o.Replicas, engine.Config{Model: model, Speed: o.Speed}, nil)
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`models: {%s: {backends: ["%s"]}}`, model, strings.Join(engines, `", "`))
	gateways, err := servers.Sluices(ctx, o.Sluice, config, a.gateways, a.joined)
	if err != nil {
		return nil, err
	}
	observations, err := replay.Run(ctx, replay.Options{Speed: o.Speed, Progress: o.Progress},
		replay.Source{Workload: o.Workload, URLs: gateways.URLs(), AtRandom: true, Model: model})
	if err != nil {
		return nil, err
	}
	return observations[0], nil
}

// WriteTable prints the rows, and how the second compares with the first.
func (r *Report) WriteTable(w io.Writer) error {
	if err := result.WriteTable(w, r.Rows); err != nil {
		return err
	}
	one, joined := r.Rows[0], r.Rows[1]
	of := func(got, want *float64) string {
		if got == nil || want == nil || *want == 0 {
			return result.Percent(nil)
		}
		return result.Percent(new(*got / *want))
	}
	_, err := fmt.Fprintf(w, "With Redis the hit rate is %s of one gateway's, and the share in SLO %s; the target is %s. The engines are simulated.\n",
		of(joined.HitRate, one.HitRate), of(&joined.InSLO, &one.InSLO), result.Percent(new(target)))
	return err
}
