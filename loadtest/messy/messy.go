// Package messy measures how much of the hit rate that untidy agents lose is
// won back by standardising, through the real program from a cold start.
package messy

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const (
	model = "sim"
	key   = "sk-messy-benchmark"
)

const config = `teams:
  agents: {keys: [%q]}
models:
  %s:
    standardize: {mode: %q}
    backends: [%s]
`

// Options describe the benchmark.
type Options struct {
	Sluice   string // the program
	Agents   workload.Agents
	Seeds    []uint64
	Modes    []string // of standardising, for the messy traffic
	Replicas int
	Speed    float64 // of the engines and the traffic
	Terms    result.Terms
	Progress func(requests int)
}

// arm is one way to write the traffic and to treat it.
type arm struct {
	tidy bool
	mode string
}

func (a arm) String() string {
	if a.tidy {
		return "tidy"
	}
	return "messy, " + a.mode
}

func (o Options) arms() []arm {
	arms := []arm{{tidy: true, mode: "off"}}
	for _, mode := range o.Modes {
		arms = append(arms, arm{mode: mode})
	}
	return arms
}

// Requests returns how many requests the benchmark sends.
func (o Options) Requests() int {
	n := 0
	for _, seed := range o.Seeds {
		n += len(o.arms()) * o.Agents.Workload(seed).Requests()
	}
	return n
}

// Run sends each seed's traffic tidy, and messy under each mode. Every run has
// new engines and a new gateway.
func Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Simulated: true, Target: target}
	for _, a := range o.arms() {
		var row modeRow
		var all []result.Observation
		for _, seed := range o.Seeds {
			observations, lines, err := o.run(ctx, a, seed)
			if err != nil {
				return nil, fmt.Errorf("%v, seed %d: %w", a, seed, err)
			}
			all = append(all, observations...)
			row.Seeds = append(row.Seeds, result.Summarize(a.String(), observations, o.Terms))
			row.Lines.add(lines)
		}
		row.Summary = result.Summarize(a.String(), all, o.Terms)
		report.add(row, a)
	}
	return report, nil
}

func (o Options) run(ctx context.Context, a arm, seed uint64) ([]result.Observation, systemLines, error) {
	agents := o.Agents
	agents.Tidy = false
	checker := newLineChecker(agents.Workload(seed)) // tidy traffic must say all that messy traffic does
	agents.Tidy = a.tidy

	var servers rig.Rig
	defer servers.Close()
	engines, err := servers.Engines(ctx, o.Replicas, engine.Config{Model: model, Speed: o.Speed}, rig.WatchChats(checker.watch))
	if err != nil {
		return nil, systemLines{}, err
	}
	gateway, err := servers.Sluice(ctx, o.Sluice, fmt.Sprintf(config, key, model, a.mode, `"`+strings.Join(engines, `", "`)+`"`))
	if err != nil {
		return nil, systemLines{}, err
	}
	observations, err := replay.Run(ctx, replay.Options{Speed: o.Speed, Progress: o.Progress},
		replay.Source{Workload: agents.Workload(seed), URLs: []string{gateway.URL}, Model: model, Key: key})
	if err != nil {
		return nil, systemLines{}, err
	}
	return observations[0], checker.lines(), nil
}
