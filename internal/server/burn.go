package server

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

const burnCheckEvery = 5 * time.Second

// burnWatch raises and resolves burn alerts from what the ledger holds.
type burnWatch struct {
	clock  clock.Clock
	store  *ledger.Store
	config func() *config.Config
	record audit.Recorder
	log    *slog.Logger

	alerts *slo.Alerts // nil until those of the last run have been read
	shown  atomic.Pointer[[]slo.Alert]
	rates  atomic.Pointer[[]slo.Rate]
}

// active returns the alerts that are raised now. It may be called from any goroutine.
func (w *burnWatch) active() []slo.Alert {
	if shown := w.shown.Load(); shown != nil {
		return *shown
	}
	return []slo.Alert{}
}

func (w *burnWatch) run(ctx context.Context) {
	var failing bool
	for running := true; running; running = clock.Sleep(ctx, burnCheckEvery) {
		err := w.check(ctx, w.clock.Now().UTC())
		if err != nil && !failing && ctx.Err() == nil {
			w.log.Error("can't check the error budgets, so no burn alert is raised", "error", err)
		}
		failing = err != nil
	}
}

func (w *burnWatch) check(ctx context.Context, now time.Time) error {
	if w.alerts == nil {
		stored, err := ledger.ActiveAlerts.All(ctx, w.store.Reader().DB())
		if err != nil {
			return err
		}
		w.alerts = slo.NewAlerts(slices.Collect(maps.Values(stored)), now)
	}
	defer func() { w.shown.Store(new(w.alerts.Active())) }()
	histories, err := w.store.Reader().Histories(ctx, now, slo.LongestAlertWindow)
	if err != nil {
		return err
	}
	w.rates.Store(new(slo.Rates(w.config().Targets(), histories)))
	for _, alert := range w.alerts.Raise(w.config().Targets(), histories, now) {
		ledger.ActiveAlerts.Put(w.store.KV(), alert.ID(), alert)
		w.announce(alert, audit.Raised, now,
			fmt.Sprintf("Class %s is burning its %s error budget: %s.", alert.Class, alert.Objective, alert.Burn))
	}
	if w.store.Stuck() {
		return nil // records are not reaching the ledger, so a quiet window proves nothing
	}
	for _, alert := range w.alerts.Resolve(now) {
		ledger.ActiveAlerts.Delete(w.store.KV(), alert.ID())
		w.announce(alert, audit.Resolved, now,
			fmt.Sprintf("Class %s is no longer burning its %s error budget, after %s.", alert.Class, alert.Objective, now.Sub(alert.Since).Round(time.Second)))
	}
	return nil
}

func (w *burnWatch) announce(alert slo.Alert, state audit.AlertState, now time.Time, text string) {
	w.record(audit.Entry{Time: now, Kind: audit.Burn, By: audit.Automatic, Text: text, Class: alert.Class, Alert: state, Burn: &alert.Burn, Once: alert.ID()})
}
