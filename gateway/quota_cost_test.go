package gateway

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/inbound/bodymem"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/prompt"
	"github.com/sluice-gateway/sluice/internal/quota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// quotaSteps returns all that a request does for its team's limits and budget.
func quotaSteps(t testing.TB, settings string) func() {
	cfg, err := config.Parse("f", []byte("models: {m: {backends: [h:1], price: {input: 1, output: 1}}}\nteams: {a: {keys: [k], "+settings+"}}"), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	store, err := ledger.Open(t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close(context.Background()) })
	quotas := quota.New(quota.Options{Clock: clock.System, Ledger: store, Log: log})
	t.Cleanup(quotas.Close)
	team, accounts := cfg.Teams[0], quotas.Configure(cfg)
	m := &model{Model: cfg.Models[0], pool: new(pool)}
	x := &exchange{
		g: new(Gateway), cfg: &snapshot{Config: cfg, accounts: accounts}, http: new(fasthttp.RequestCtx),
		api: wire.Chat, caller: &policy.Caller{Team: team}, class: cfg.Classes["standard"], asked: m, model: m, ticket: ticket{form: form{model: m}},
		record: meter.Record{ID: "req", Time: time.Now()}, exchangeRoom: new(exchangeRoom),
	}
	x.body.Memory = new(bodymem.Pool).Allocation("a", 1<<20)
	x.request = prompt.NewService(nil).NewRequest("a", &x.body.Memory, &x.prompt)
	if err := x.request.Parse(wire.Chat, []byte(`{"model":"m","messages":[{"role":"user","content":"hi"}]}`)); err != nil {
		t.Fatal(err)
	}
	return func() {
		x.http.Response.Header.Reset()
		x.hold = quota.Hold{}
		x.hold.Begin(x.cfg.accounts[team.Name])
		if err := x.holdQuota(); err != nil {
			t.Fatal(err.Message)
		}
		x.hold.Settle(&x.record, &x.reply, quota.Attempts{})
		quotas.NoteRecord(&x.record)
		x.hold.Publish()
		x.hold.SetHeaders(&x.http.Response.Header)
	}
}

var quotaSettings = map[string]string{
	"none": "org: x",
	"all":  "limits: {requests_per_minute: 600, tokens_per_minute: 2000000, concurrency: 50}, budget: {usd: 5000, per: month}",
}

func TestQuotasAllocateNothing(t *testing.T) {
	for name, settings := range quotaSettings {
		if n := testing.AllocsPerRun(100, quotaSteps(t, settings)); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkQuotas(b *testing.B) {
	for name, settings := range quotaSettings {
		b.Run(name, func(b *testing.B) {
			steps := quotaSteps(b, settings)
			for b.Loop() {
				steps()
			}
		})
	}
}
