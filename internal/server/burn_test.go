package server

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

func TestAnAlertIsRaisedOnceAndResolvedOnce(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.ForBackends(nil, config.Overrides{})
	must(err)
	dir, quiet, noon := t.TempDir(), slog.New(slog.DiscardHandler), time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	at := func(minute int) time.Time { return noon.Add(time.Duration(minute) * time.Minute) }

	var heard []string
	var watch *burnWatch
	restart := func() {
		if watch != nil {
			must(watch.store.Close(t.Context()))
		}
		store, err := ledger.Open(dir, quiet)
		must(err)
		watch = &burnWatch{store: store, log: quiet, config: func() *config.Config { return cfg }, record: func(e audit.Entry) {
			heard = append(heard, fmt.Sprint(e.Time.Sub(noon).Minutes(), " ", e.Class, " ", e.Burn.Objective, " ", e.Alert))
		}}
	}
	restart()
	defer func() { must(watch.store.Close(t.Context())) }()

	// The calls hang for longer than the short windows before they fail.
	for minute, n := range map[int]int{0: 9, 3: 1, 36: 1, 100: 10} {
		for i := range n {
			watch.store.Append(&meter.Record{
				ID: fmt.Sprint(minute, "/", i), Time: at(minute - 40), Total: 40*time.Minute + time.Second, Class: "batch", Team: "a", Result: meter.Failed,
			})
		}
	}
	restart()
	for minute := range 110 {
		if minute == 10 || minute == 80 {
			restart()
		}
		must(watch.check(t.Context(), at(minute).Add(30*time.Second)))
		if active := watch.active(); minute == 20 && (len(active) != 1 || !active[0].Since.Equal(at(3).Add(30*time.Second))) {
			t.Errorf("after a restart, the alerts are %+v", active)
		}
		if minute == 20 {
			rates := *watch.rates.Load()
			i := slices.IndexFunc(rates, func(r slo.Rate) bool { return r.Class == "batch" && r.Objective == slo.Availability })
			if burns := rates[i].Burns; burns[slo.FiveMinutes] != 0 || math.Round(burns[slo.Hour]) != 1000 {
				t.Errorf("with every call of the hour failed, and none in 5 minutes, the burn rates are %v", burns)
			}
		}
	}
	// The lull from minute 34 is too short to count. The last rule holds until 30 minutes after minute 36.
	want := []string{"3.5 batch availability raised", "71.5 batch availability resolved", "100.5 batch availability raised"}
	if !slices.Equal(heard, want) {
		t.Errorf("got %q, want %q", heard, want)
	}
}
