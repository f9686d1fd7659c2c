package answers

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
)

const config = `models:
  sim:
    standardize: auto
    backends: [%q]
`

// warmUps is how many conversations a gateway sees before the tasks.
const warmUps = 32

// rewrite returns the tasks' prompts as the real program sends them to an engine with some chat template.
// That engine is simulated, so learning costs the model no time.
func (o Options) rewrite(ctx context.Context, m move, tasks []task, laterSystem engine.LaterSystem) ([]prompt, error) {
	var servers rig.Rig
	defer servers.Close()
	var arrived atomic.Pointer[[]byte]
	watch := rig.WatchChats(func(body []byte) { arrived.Store(&body) })
	engines, err := servers.Engines(ctx, 1, engine.Config{Speed: 1000, LaterSystem: laterSystem}, watch)
	if err != nil {
		return nil, err
	}
	started, err := servers.Sluice(ctx, o.Sluice, fmt.Sprintf(config, engines[0]))
	if err != nil {
		return nil, err
	}
	gateway := endpoint{url: started.URL, model: "sim"}
	converse := func(t task) (rewritten prompt, err error) {
		var bodies [][]byte
		for _, turn := range append([]prompt{t.before, t.sent}, t.after...) {
			if _, err := gateway.ask(ctx, turn, 1); err != nil {
				return prompt{}, err
			}
			bodies = append(bodies, *arrived.Load())
		}
		err = json.Unmarshal(bodies[1], &rewritten)
		return rewritten, err
	}

	for _, t := range m.tasks(^o.Seed, warmUps) {
		if _, err := converse(t); err != nil {
			return nil, err
		}
		clock.Sleep(ctx, 25*time.Millisecond) // the gateway learns, and probes the engine, in the background
	}
	prompts := make([]prompt, len(tasks))
	for i, t := range tasks {
		if prompts[i], err = converse(t); err != nil {
			return nil, err
		}
	}
	return prompts, nil
}
