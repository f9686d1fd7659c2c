package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/policy"
)

func TestAPanicInAdmissionLeavesNeitherTheLockNorTheTicket(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, `models: {big: {backends: [{url: "http://a", engine: vllm, max_concurrency: 1}], trim: {max_tokens: 1}}}`,
			map[string]engine.Config{"big": {}})
		defer w.finish()
		f, class := w.fronts[0], w.config.Classes["standard"]
		admit := func(waited time.Duration) (seat, error) {
			return f.admit(t.Context(), &ticket{
				place: policy.Place{Class: class.Name, Priority: class.Priority, Weight: 1, Arrival: time.Now().Add(-waited)},
				class: class, asked: f.models["big"], form: form{model: f.models["big"]}, prompt: new(cache.Fingerprint),
			})
		}
		only, err := admit(0)
		if err != nil {
			t.Fatal(err)
		}
		usual := f.audit
		f.audit = func(audit.Entry) { panic("on purpose") }
		func() {
			defer func() {
				if recover() == nil {
					t.Error("nothing panicked, so the test proves nothing")
				}
			}()
			_, _ = admit(class.SLO.TTFT) // it queues, and raises the level
		}()
		if f.audit = usual; !f.mu.TryLock() {
			t.Error("the dispatcher is still locked")
		}
		f.mu.Unlock()
		f.release(&only, ending{})
	})
}
