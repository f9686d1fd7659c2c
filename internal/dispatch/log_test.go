package dispatch_test

import (
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/dispatch"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/router"
)

func TestALogThatIsNotReadHoldsUpNoRequest(t *testing.T) {
	cfg, err := config.Parse("sluice.yaml", []byte("models: {big: {backends: [http://127.0.0.1:1]}}"), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		unread, log := io.Pipe()
		defer unread.Close()
		d := dispatch.New(dispatch.Options{Clock: clock.System, Log: slog.New(slog.NewTextHandler(log, nil)), Audit: func(audit.Entry) {}})
		topology := d.Configure(cfg)
		topology.Replicas[0].ReportHealth(dispatch.Health{Result: router.ProbeAlive})
		m := topology.Models["big"]
		assigned, err := d.Admit(t.Context(), &dispatch.Request{
			Class: cfg.Classes[config.UsualClass], Weight: 1, Arrival: time.Now(), Asked: m, Form: dispatch.Form{Model: m}, Prompt: new(cache.Fingerprint),
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for range 5 { // enough to open the breaker; if its warning blocked, the bubble would deadlock
			assigned.Failed(wire.Chat, wire.BlameUnreachable)
		}
		if n, _ := unread.Read(make([]byte, 4096)); n == 0 {
			t.Error("the breaker's change was not logged")
		}
	})
}
