// Package habits measures how much of the hit rate learned templates win back
// on prompts that are built as real applications build them, through the real
// program from a cold start.
//
// The traffic has a tidy twin, which says the same with each value placed by
// how long it lasts. The package shares no code with the gateway's learner, and
// no habit may be shaped to suit it.
package habits

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
	"github.com/sluice-gateway/sluice/loadtest/replay"
	"github.com/sluice-gateway/sluice/loadtest/result"
)

const (
	model = "sim"
	key   = "sk-habits-benchmark"
)

const config = `teams:
  applications: {keys: [%q]}
models:
  %s:
    standardize: {mode: %q}
    backends: [%s]
`

// ChatTemplate says where the engines render the tools, and a later system message.
type ChatTemplate string

// The tools come after the system text, or before it. Hoisting has them last, and moves
// a later system message to the top, so that only a user's turn can take moved text.
const (
	ToolsLast  ChatTemplate = "tools-last"
	ToolsFirst ChatTemplate = "tools-first"
	Hoisting   ChatTemplate = "hoisting"
)

// Options describe the benchmark.
type Options struct {
	Sluice        string // the program
	Traffic       Traffic
	ChatTemplates []ChatTemplate
	Replicas      int
	Speed         float64 // of the engines and the traffic
	Progress      func(requests int)
}

// arm is one way to write the traffic and to treat it.
type arm int

const (
	tidyArm arm = iota
	offArm
	autoArm
	arms
)

func (a arm) String() string { return [...]string{"tidy", "off", "auto"}[a] }

func (a arm) mode() string {
	if a == autoArm {
		return "auto"
	}
	return "off"
}

// outcome is what came of one arm.
type outcome struct {
	observations [][]result.Observation // of each application
	delivery     delivery
}

// Requests returns how many requests the benchmark sends.
func (o Options) Requests() int {
	n := 0
	for _, chats := range o.Traffic.chats() {
		n += workloadOf(chats, false).Requests()
	}
	return n * int(arms) * len(o.ChatTemplates)
}

// Run sends the tidy twin, and the traffic under off and auto, with each chat
// template. Every run has new engines and a new gateway.
func Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Simulated: true, Seed: o.Traffic.Seed, Target: target, HabitTarget: habitTarget}
	chats := o.Traffic.chats()
	for _, template := range o.ChatTemplates {
		var outcomes [arms]outcome
		for a := range arms {
			var err error
			if outcomes[a], err = o.run(ctx, chats, template, a); err != nil {
				return nil, fmt.Errorf("%s, %v: %w", template, a, err)
			}
		}
		report.Comparisons = append(report.Comparisons, compare(template, chats, outcomes))
	}
	return report, nil
}

func (o Options) run(ctx context.Context, chats [][]*chat, template ChatTemplate, a arm) (outcome, error) {
	var servers rig.Rig
	defer servers.Close()
	checker := newChecker(chats)
	replica := engine.Config{Model: model, Speed: o.Speed, ToolsFirst: template == ToolsFirst}
	if template == Hoisting {
		replica.LaterSystem = engine.SystemHoisted
	}
	engines, err := servers.Engines(ctx, o.Replicas, replica, rig.WatchChats(checker.watch))
	if err != nil {
		return outcome{}, err
	}
	gateway, err := servers.Sluice(ctx, o.Sluice, fmt.Sprintf(config, key, model, a.mode(), `"`+strings.Join(engines, `", "`)+`"`))
	if err != nil {
		return outcome{}, err
	}
	sources := make([]replay.Source, len(chats))
	for i := range sources {
		// Streaming changes no hit, and would take most of the machine's time.
		sources[i] = replay.Source{Workload: workloadOf(chats[i], a == tidyArm), URLs: []string{gateway.URL}, Model: model, Key: key, Unstreamed: 1}
	}
	observations, err := replay.Run(ctx, replay.Options{Speed: o.Speed, Progress: o.Progress}, sources...)
	for _, ofApplication := range observations {
		for i := range ofApplication {
			ofApplication[i].CacheReported = true // the engines always count, but leave out a count of 0
		}
	}
	return outcome{observations, checker.total()}, err
}
