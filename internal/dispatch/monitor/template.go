package monitor

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/dispatch"
)

// firstProbeWait is how long a new replica is held back for the probe of its chat template.
// A prompt that is rewritten before then may be rewritten in another way afterwards.
const firstProbeWait = 2 * time.Second

// probeSchedule says when one model's chat template is next probed. The zero value says now.
type probeSchedule struct {
	pause     time.Duration
	notBefore time.Time
}

// probeTemplates finds out the chat template of each model that the replica serves, and does so again after each
// restart, until ctx ends. It looks whenever templatesDue receives, and signals probed when it is done.
func (w *watcher) probeTemplates(ctx context.Context, probed chan<- struct{}) {
	var (
		generation uint64
		schedules  map[string]probeSchedule
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.templatesDue:
		}
		state := w.replica.Engine()
		if state.Generation != generation {
			generation, schedules = state.Generation, nil
		}
		if state.Up {
			next := map[string]probeSchedule{}
			for _, model := range w.replica.ServedModels() {
				next[model] = w.probeTemplate(ctx, &state, model, schedules[model])
			}
			schedules = next
		}
		notify(probed)
	}
}

// probeTemplate probes one model's template if that is due, and returns when it is next due.
func (w *watcher) probeTemplate(ctx context.Context, state *dispatch.EngineState, model string, due probeSchedule) probeSchedule {
	if time.Now().Before(due.notBefore) {
		return due
	}
	backend := w.replica.Settings()
	kind := engine.KindOf(backend.Engine, state.Catalog)
	if len(kind.Renderers) > 0 && mayBeProvider(backend, state) {
		w.replica.ReportChatTemplate(model, engine.ChatTemplate{}, engine.ErrMayBeProvider, state.Generation)
		return due // its next metrics may show that it is not
	}
	probe := engine.TemplateProbe{Client: w.replica.Client, APIKey: backend.APIKey, Kind: kind, Model: model}
	found, err := probe.Run(ctx)
	w.replica.ReportChatTemplate(model, found, err, state.Generation)

	// Even a clear answer is checked now and then, since a quick restart can go unseen.
	pause := longestTrialPause
	if err != nil || found.Unknown != "" {
		pause = min(max(2*due.pause, shortestTrialPause), longestTrialPause)
	}
	return probeSchedule{pause, time.Now().Add(pause)}
}
