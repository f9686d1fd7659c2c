package observe

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/policy"
)

// lingering is how long the sums of something that has gone are kept, so that their last steps are collected.
const lingering = 5 * time.Minute

// keepForgetting has a clock of its own, since discovery changes the backends whether or not anything scrapes.
func (o *Observer) keepForgetting() (stop func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	go supervise.Run(ctx, o.log, "metrics upkeep", func() {
		for tick := time.Tick(time.Minute); ; {
			select {
			case now := <-tick:
				o.forget(now.Add(-lingering))
			case <-ctx.Done():
				return
			}
		}
	})
	return func(context.Context) error {
		cancel()
		return nil
	}
}

// forget drops the idle series of backends, models, teams and classes that are no more.
func (o *Observer) forget(idleSince time.Time) {
	cfg := o.process.Config()
	// A request that names no known model or class is counted without that label.
	teams, models, backends := map[string]bool{policy.DefaultTeam: len(cfg.Teams) == 0}, map[string]bool{"": true}, map[backendLabels]bool{}
	isClass := func(name string) bool { return name == "" || cfg.Classes[name] != nil }
	for _, team := range cfg.Teams {
		teams[team.Name] = true
	}
	for _, model := range o.process.Status().Models {
		models[model.Name] = true
		for _, backend := range model.Backends {
			backends[backendLabels{model.Name, backend.Name}] = true
		}
	}
	t := &o.traffic
	t.timings.forget(idleSince, func(l timingLabels) bool { return models[l.asked] && models[l.model] && isClass(l.class) })
	t.queues.forget(idleSince, func(l queueLabels) bool { return models[l.model] && isClass(l.class) })
	t.usage.forget(idleSince, func(l usageLabels) bool { return teams[l.team] && models[l.model] && isClass(l.class) })
	t.misses.forget(idleSince, func(l missLabels) bool { return teams[l.team] && models[l.model] })
	t.attempts.forget(idleSince, func(l backendLabels) bool { return backends[l] })
}
